"""Signs that a run has gone wrong, in words that name the likely setting."""

from typing import Any

import numpy as np

from mfng.energy.finite import refuse_infinite_z
from mfng.errors import UserError
from mfng.graph.lock import exclusive
from mfng.model import Arrays, visible_layers
from mfng.training.settings import TrainerSettings

RUNAWAY = 1e3  # far past the size at which a weight fixes a binary unit
STUCK_SHARE = 0.9


class Diverged(UserError):
    """Training blew up."""


def _remedy(trainer: TrainerSettings) -> str:
    remedy = f"Lower learning_rate (now {trainer.learning_rate:g})"
    if (damping := getattr(trainer.direction, "damping", None)) is not None:
        remedy += f", or raise direction.damping (now {damping:g})"
    if any(layer.units.value_kind == "real" for layer in visible_layers(trainer.model)):
        remedy += ", and set the dataset's standardize to true"
    return remedy + "."


def largest_values(trainer: TrainerSettings) -> dict[str, float]:
    return {
        name: float(np.abs(np.asarray(parameter.get_value(borrow=True))).max())
        for name, parameter in trainer.model.params.items()
    }


def check_parameters(trainer: TrainerSettings, at_start: dict[str, float], update: int) -> None:
    for name, largest in largest_values(trainer).items():
        if not largest <= RUNAWAY + 10 * at_start[name]:
            symptom = f"has run away to {largest:.3g}" if np.isfinite(largest) else "is not finite"
            raise diverged(trainer, update, f"{name} {symptom}")


def check_result(trainer: TrainerSettings, update: int) -> None:
    try:
        with exclusive():
            refuse_infinite_z(trainer.model)
    except UserError as error:
        raise diverged(trainer, update, str(error).removesuffix(".")) from None


def diverged(trainer: TrainerSettings, update: int, symptom: str) -> Diverged:
    return Diverged(f"Training diverged by update {update}: {symptom}. {_remedy(trainer)}")


def warnings(
    trainer: TrainerSettings, chains: Arrays, line: dict[str, Any]
) -> dict[str, str | None]:
    """By kind, for a line of metrics."""
    tolerance = getattr(getattr(trainer.direction, "solver", None), "rtol", 1)
    unsolved = (
        f"No solve converged in the updates up to {line['update']}: the mean residual is "
        f"{line.get('solver_residual', 0):.2g}. Raise the solver's max_iterations or rtol, "
        "or the damping."
    )
    is_unsolved = line.get("solver_unconverged") == 1 and tolerance  # 0 asks for a fixed count
    return {"chains": _saturation(trainer, chains), "solver": unsolved if is_unsolved else None}


def _saturation(trainer: TrainerSettings, chains: Arrays) -> str | None:
    """A hidden layer whose units are the same in every chain carries no information."""
    for layer in trainer.model.layers:
        states = chains.get(layer.name)
        if layer.visible or states is None or len(states) < 16:
            continue
        stuck = float((states == states[0]).all(axis=0).mean())
        if stuck >= STUCK_SHARE:
            return (
                f"Layer '{layer.name}' is saturated: {stuck:.0%} of its units are the same in "
                f"every chain. {_remedy(trainer)} More negative_phase.steps may help too."
            )
    return None

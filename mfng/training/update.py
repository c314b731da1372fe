"""A trainer's settings as a compiled update."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor

from mfng.coding.rows import Rows
from mfng.energy.centering import find_biases
from mfng.graph.function import Function
from mfng.model import Arrays, arrays_of
from mfng.sampling.base_model import fit_base
from mfng.storage.archive import strip_prefix
from mfng.training.algorithm import iteration
from mfng.training.context import Context, registry
from mfng.training.feed import Feed
from mfng.training.phases import AllRows
from mfng.training.rules import (
    Averaging,
    Clipping,
    KLBound,
    Momentum,
    Multipliers,
    Penalties,
    Recentering,
    UpdateRule,
    strengths,
)
from mfng.training.settings import TrainerSettings


def _rules(settings: TrainerSettings) -> list[UpdateRule]:
    moves = settings.centering in ("moving", None) and find_biases(settings.model).absorb_offsets
    moves &= not isinstance(settings.positive_phase, AllRows)  # they are the data's means already
    return [
        Penalties(settings.l1, settings.l2, settings.decoupled_penalties),
        *([Momentum(settings.momentum)] if settings.momentum else []),
        Multipliers(settings.rate_multipliers),
        *([KLBound(settings.max_kl)] if settings.max_kl else []),
        Clipping(settings.clip_min, settings.clip_max),
        *settings.update_rules,
        *([Recentering(settings.centering_rate)] if moves else []),
        *([Averaging(settings.averaging)] if settings.averaging else []),
    ]


class Update:
    def __init__(self, settings: TrainerSettings, rows: Rows, rows_may_change: bool) -> None:
        self.model = model = settings.model
        self.feed = feed = Feed(rows, settings.batch_size, settings.seed, rows_may_change)
        self.has_gaps = rows.missing
        context = Context(
            model, feed.data, rows.missing, settings.seed, fit_base(model, rows.moments)
        )
        registry(context).rows = None if rows_may_change else rows
        # Noting where each variable was made would take a fifth of the time.
        with pytensor.config.change_flags(floatX=model.dtype, traceback__limit=0):
            phases = settings.positive_phase, settings.negative_phase
            iteration(context, *phases, settings.direction, _rules(settings))
            for name, value in model.monitors(context.positive, context.negative).items():
                context.log(name, value)
        asked = registry(context)
        self.variables, self._penalties = asked.variables, asked.penalties
        self.function = Function([context.rate, *feed.inputs], asked.logged, asked.updates)
        self.function.warm_up((0.0, *feed.arguments(0)), feed.updates_a_call)

    def run(self, rates: Sequence[float], first: int) -> dict[str, Any]:
        """Updates from number ``first``, one a rate. Returns the sums of what they log."""
        calls = [(rate, *self.feed.arguments(update)) for update, rate in enumerate(rates, first)]
        return self.function.repeat(calls, self.feed.updates_a_call)

    def penalize(self, kind: str, setting: float | Mapping[str, float]) -> None:
        """Change "l1" or "l2" for parameters that had one, without building anything."""
        for name, strength in strengths(setting, self.model.params).items():
            self._penalties[f"{kind}/{name}"].set_value(np.asarray(strength, self.model.dtype))

    def state(self, prefix: str = "") -> Arrays:
        return {n: np.array(x.get_value()) for n, x in strip_prefix(self.variables, prefix).items()}

    def restore(self, state: Arrays) -> None:
        """What the checkpoint lacks, as one from an earlier release may, keeps its start."""
        for name in self.variables.keys() & state.keys():
            self.variables[name].set_value(state[name])

    def published(self) -> Arrays:
        """The values that stand for the model: the average, if one is kept."""
        return (
            self.state("average/") if "average_count" in self.variables else arrays_of(self.model)
        )

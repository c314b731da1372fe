"""Tests of a user's energy, at random parameters, for what the samplers assume."""

import contextlib
from collections.abc import Iterator

import numpy as np
from pytensor.graph.traversal import ancestors

from mfng.energy.finite import check_tails, refuse_infinite_z
from mfng.energy.graph import energy_graph, notice_changes
from mfng.energy.probe import Probe, agree
from mfng.energy.real_states import bends, check_real_states, not_independent, not_linear
from mfng.energy.unit_checks import check_units
from mfng.errors import UserError
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Layer, Model, once_a_model
from mfng.progress import log
from mfng.units import column_owners, has_precision

_TRIALS = 256
_TRAINER_KEYS = ("update", "epoch", "train_seconds", "learning_rate", "phase")


@exclusive()
def check_model(model: Model) -> None:
    """Raise a `UserError` that explains what is wrong with the model's energy, if anything is.

    Training, evaluating and sampling call this themselves.

    Args:
        model: It is left as it is: the tests run on a copy, at random parameters.

    Example:
        >>> import mfng
        >>> mfng.check_model(mfng.DBM([6, 4]))
    """
    with _blaming(model):
        notice_changes(model)
        _check_once(model)
        refuse_infinite_z(model)
    check_on_data(model, None)


@exclusive()
def check_on_data(model: Model, data: Arrays | None) -> None:
    """An energy that bends may do so only at the model's own values, or only at some rows."""
    with _blaming(model):
        if bends(graph := energy_graph(model)) or (data and graph.inputs):
            check_real_states(Probe(model, at_random=False), data)


@once_a_model
def _check_once(model: Model) -> None:
    _check(Probe(model))


@contextlib.contextmanager
def _blaming(model: Model) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{type(model).__name__}: {error}") from None
    except (ValueError, TypeError, LookupError, AssertionError) as error:
        raise UserError(
            f"{type(model).__name__}: its energy, penalty or monitors fail on random rows, with "
            f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}. Check "
            "the shapes, the parameters' names, and that the state is read by layer name: "
            f"{', '.join(model.offsets)}."
        ) from error


def _check(probe: Probe) -> None:
    if not probe.model.params:
        raise UserError("there is nothing to train. Call self.add_parameter in __init__.")
    used = set(ancestors([probe.graph.raw_energy]))
    for name, parameter in probe.model.params.items():
        if parameter not in used:
            raise UserError(
                f"the energy does not use the parameter '{name}'. Use it, or remove it."
            )
    state = probe.random_state(rows=3)
    energy = probe.energy(state)
    if energy.shape != (3,):
        raise UserError(f"the energy of 3 rows has shape {energy.shape}. Sum over axis=1 only.")
    if not np.isfinite(energy).all():
        raise UserError(
            "the energy is not finite at random parameters. Look for a log, a root or a division."
        )
    with np.errstate(all="ignore"):
        at_zero = probe.energy(state | {name: 0 * state[name] for name in probe.graph.layers})
    if not np.isfinite(at_zero).all():
        raise UserError(
            "the energy is not finite where all states are 0, and likelihoods are measured from "
            "there, for one-hot units too. Write v @ w for log(v @ exp(w)), or add a small number."
        )
    if not agree(probe.energy({name: x[:2] for name, x in state.items()}), energy[:2]):
        raise UserError("one row's energy depends on the other rows. Sum over axis=1 only.")
    for layer in probe.graph.layers.values():
        check_units(layer)
        (_check_quadratic if has_precision(layer.units) else _check_linear)(probe, layer, state)
    check_tails(probe)
    check_real_states(probe, None)
    for name in probe.graph.nonlinear:
        if probe.graph.potential(name) is None:
            log.warning(
                "%s: the energy is not linear in each unit of layer '%s', so part of it is "
                "computed anew for every unit, which is slow. For couplings, use mfng.symmetric.",
                type(probe.model).__name__, name,
            )  # fmt: skip
    _check_extras(probe)


def _check_extras(probe: Probe) -> None:
    state = probe.graph.state
    penalty = probe.model.penalty(dict(state))
    if penalty is not None and getattr(penalty, "ndim", None) != 0:
        raise UserError("penalty must return a PyTensor scalar. Sum it.")
    for name, value in probe.model.monitors(dict(state), dict(state)).items():
        if name in _TRAINER_KEYS:
            raise UserError(f"the monitor '{name}' has a name that the trainer logs. Rename it.")
        if getattr(value, "ndim", None) != 0:
            raise UserError(f"the monitor '{name}' must be a PyTensor scalar. Take its mean.")


def _move_single_units(probe: Probe, layer: Layer) -> tuple[Arrays, Arrays, np.ndarray]:
    """Two states that differ in one unit a row, and the columns in which they do."""
    units = np.resize(probe.generator.permutation(layer.size), _TRIALS)
    moved = column_owners(layer.units, layer.size) == units[:, None]
    before = probe.random_state(len(units))
    other = probe.random_state(len(units))[layer.name]
    return before, before | {layer.name: np.where(moved, other, before[layer.name])}, moved


def _check_linear(probe: Probe, layer: Layer, state: Arrays) -> None:
    name = layer.name
    before, after, moved = _move_single_units(probe, layer)
    slope = probe.slopes(before)[name]
    change = (slope * (after[name] - before[name])).sum(axis=1)
    is_affine = agree(probe.slopes(after)[name][moved], slope[moved])
    if not is_affine or not agree(probe.energy(before, name) - probe.energy(after, name), change):
        raise not_linear(layer)
    elsewhere = state | {name: probe.random_state(3)[name]}
    is_apart = agree(probe.slopes(elsewhere)[name], probe.slopes(state)[name])
    if not is_apart and not probe.graph.in_turn(name):
        raise not_independent(layer)


def _check_quadratic(probe: Probe, layer: Layer, state: Arrays) -> None:
    name, values, kind = layer.name, state[layer.name], type(layer.units).__name__

    def slope(at: np.ndarray) -> np.ndarray:
        return probe.slopes(state | {name: at})[name]

    field = slope(np.zeros_like(values))
    precision = field - slope(np.ones_like(values))
    wide = 4 * values
    gain = probe.energy(state | {name: 0 * values}) - probe.energy(state | {name: wide})
    is_quadratic = agree(slope(wide), field - precision * wide) and agree(
        gain, ((field - precision * wide / 2) * wide).sum(axis=1)
    )
    if layer.lateral or not is_quadratic:
        raise UserError(
            f"the energy of the {kind} layer '{name}' is not a diagonal quadratic. Write it as "
            "precision * x**2 / 2 - field * x, with no products among its units and no "
            "lateral=True."
        )
    if not (precision > 0).all():
        raise UserError(
            f"the {kind} layer '{name}' has no finite variance. Add a positive term such as "
            "(x**2 * exp(-log_variance) / 2).sum(axis=1) to the energy."
        )

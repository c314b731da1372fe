"""A user's kind of unit against itself: its sum, its mean and its draws must agree."""

import numpy as np
import pytensor.tensor as pt
from scipy.special import logsumexp

from mfng.errors import UserError
from mfng.graph.function import compute, constant
from mfng.model import Layer
from mfng.units import has_precision, noise_for, unit_widths

_DRAWS = 4000
_RENAMED = {"_draw": "draw_state", "_log_partition": "log_partition", "_log_weight": "log_weight"}


def check_units(layer: Layer) -> None:
    units, levels = layer.units, layer.units.count_levels(layer.size)
    if type(units).__module__.startswith("mfng."):
        return
    kind = f"{type(units).__name__}, in layer '{layer.name}',"
    for old in (name for name in _RENAMED if hasattr(units, name)):
        raise UserError(
            f"{kind} defines {old}, which nothing calls. See {_RENAMED[old]} in help(mfng.Units)."
        )
    mean = 0.8 * units.neutral_mean(layer.width) + 0.1 * units.state_range[1]
    natural = tuple(constant(x, "float64")[None] for x in units.match_moments(mean, 0 * mean + 0.7))
    like, first = (
        constant(np.zeros((_DRAWS, layer.width)), "float64"),
        slice(unit_widths(units, layer.size)[0]),
    )
    drawn = compute({"": units.draw_state(natural, noise_for(units, constant(1, "uint64"), like))})[
        ""
    ]
    drawn = drawn[:, first].astype(float)
    if levels:  # of the first unit, or a grid over its draws
        codes, cell = np.arange(levels[0], dtype=float), 1.0
    elif units.value_kind == "count":
        codes, cell = np.arange(4 * drawn.max() + 30), 1.0
    else:
        codes, cell = np.linspace(drawn.min(), drawn.max(), 2000, retstep=True)
    states = units.encode_values(np.tile(codes[:, None], layer.size))
    parts = {
        "weights": units.log_weight(natural, constant(states, "float64")),
        "mean": units.mean_state(natural),
    }
    parts["sum"] = units.log_partition(natural)
    parts["measure"] = units.log_base_measure(constant(states, "float64"))
    weights, mean, total, measure = (
        x[:, first] for x in compute({n: pt.as_tensor(x) for n, x in parts.items()}).values()
    )
    plain = weights.sum(axis=1) - total.sum() + np.log(cell)
    log_p, tolerance = plain + measure.sum(axis=1), 0.02 if units.value_kind == "real" else 1e-6
    fields = np.column_stack(
        [np.ones(len(codes)), states[:, first], states[:, first] ** 2 * has_precision(units)]
    )
    is_plain = np.allclose(fields @ np.linalg.lstsq(fields, plain)[0], plain, atol=1e-6)
    if not is_plain or not abs(logsumexp(log_p)) < tolerance:
        raise UserError(
            f"{kind} has a log_partition that is not the log of the sum of exp(field * state) over "
            "its states. A base measure, such as a binomial's, belongs in log_base_measure."
        )
    exact, error = np.exp(log_p) @ states[:, first], 5 * drawn.std(axis=0) / _DRAWS**0.5 + 0.002
    if (
        not (abs(mean[0] - exact) <= 3 * tolerance).all()
        or (abs(drawn.mean(axis=0) - exact) > error + 3 * tolerance).any()
    ):
        raise UserError(
            f"{kind} has a mean_state or a draw_state that its log_partition contradicts."
        )

"""A user's kind of unit against itself: its sum, its mean and its draws must agree."""

import numpy as np
import pytensor.tensor as pt
from scipy.special import logsumexp

from mfng.errors import UserError
from mfng.graph.function import compute, constant
from mfng.model import Layer
from mfng.units import Bernoulli, Categorical, Gaussian, Spin, noise_for

_DRAWS = 4000
_RENAMED = {"_draw": "draw_state", "_log_partition": "log_partition", "_log_weight": "log_weight"}


def check_units(layer: Layer) -> None:
    units, levels = layer.units, layer.units.count_levels(layer.size)
    if type(units) in (Bernoulli, Spin, Categorical, Gaussian):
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
        slice(units.columns_per_unit),
    )
    drawn = compute({"": units.draw_state(natural, noise_for(units, constant(1, "uint64"), like))})[
        ""
    ]
    drawn = drawn[:, first].astype(float)
    if levels:  # of the first unit, or a grid over its draws
        codes, cell = np.arange(levels[0], dtype=float), 1.0
    else:
        codes, cell = np.linspace(drawn.min(), drawn.max(), 2000, retstep=True)
    states = units.encode_values(np.tile(codes[:, None], layer.size))
    parts = {
        "weights": units.log_weight(natural, constant(states, "float64")),
        "mean": units.mean_state(natural),
    }
    parts["sum"] = units.log_partition(natural)
    weights, mean, total = (
        x[:, first] for x in compute({n: pt.as_tensor(x) for n, x in parts.items()}).values()
    )
    log_p, tolerance = weights.sum(axis=1) - total.sum() + np.log(cell), 1e-6 if levels else 0.02
    fields = np.column_stack(
        [np.ones(len(codes)), states[:, first], states[:, first] ** 2 * (not levels)]
    )
    is_plain = np.allclose(fields @ np.linalg.lstsq(fields, log_p)[0], log_p, atol=1e-6)
    if not is_plain or not abs(logsumexp(log_p)) < tolerance:
        raise UserError(
            f"{kind} has a log_partition that is not the log of the sum of exp(field * state) over "
            "its states. A base measure, such as a binomial's, is not supported."
        )
    exact, error = np.exp(log_p) @ states[:, first], 5 * drawn.std(axis=0) / _DRAWS**0.5 + 0.002
    if (
        not (abs(mean[0] - exact) <= 3 * tolerance).all()
        or (abs(drawn.mean(axis=0) - exact) > error + 3 * tolerance).any()
    ):
        raise UserError(
            f"{kind} has a mean_state or a draw_state that its log_partition contradicts."
        )

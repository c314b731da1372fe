"""Standard errors of couplings and fields, from the inverse of the undamped metric.

For a fully visible model the metric is the Fisher information. All of its inverse's diagonal is
wanted, so it is built and inverted, not solved a column at a time.
"""

from collections.abc import Iterable

import numpy as np

from mfng.coding.rows import Rows
from mfng.energy.pairwise import Pairwise
from mfng.errors import UserError
from mfng.graph.lock import exclusive
from mfng.model import Model, arrays_of, copy_model
from mfng.progress import log
from mfng.sampling.draw import decode, draw_states
from mfng.tables.table import are_counts

MOST_ENTRIES = 6000
_SAMPLES_AN_ENTRY, _SAMPLES_A_ROW, _LEAST_SAMPLES, _MOST_CELLS = 50, 10, 50_000, 10**8
_THIN, _CHUNK, _NUDGE = 10, 2000, 1e-6
_RARE = 5  # rows, in any of a pair's four states
_FAR = 1.0  # standard errors between the model and the maximum of the likelihood

Entries = tuple[np.ndarray, np.ndarray]  # of the upper triangle, with the fields on its diagonal


def _free_directions(model: Model, seed: int) -> tuple[Entries, np.ndarray | None]:
    """The entries that the parameters can move, and a basis for how, unless they move freely."""
    twin, generator = copy_model(model, "float64"), np.random.default_rng(seed)
    pairwise, values = Pairwise(twin), arrays_of(twin)

    def nudged(size: float) -> np.ndarray:
        for name, parameter in twin.params.items():
            value = values[f"params/{name}"]
            parameter.set_value(np.asarray(value + size * generator.standard_normal(value.shape)))
        matrix, fields = pairwise()
        return np.triu(matrix) + np.diag(fields)

    still = nudged(0)
    first, second = np.nonzero(abs(nudged(_NUDGE) - still) > 1e-7 * _NUDGE)
    if len(first) > MOST_ENTRIES:
        raise UserError(
            f"Standard errors are limited to {MOST_ENTRIES:,} couplings and fields, and this model "
            f"has {len(first):,}. Use fewer columns, or a mask."
        )
    count = min(len(first), sum(x.size for x in values.values()))
    moves = np.array([(nudged(_NUDGE) - still)[first, second] for _ in range(count * 5 // 4 + 8)])
    sizes, axes = np.linalg.eigh(moves.T @ moves)
    is_free = sizes > 1e-9 * sizes[-1]
    return (first, second), None if is_free.all() else axes[:, is_free]


def _statistics(codes: np.ndarray, entries: Entries) -> Iterable[np.ndarray]:
    for part in np.array_split(codes.astype(np.float32, copy=False), len(codes) // _CHUNK + 1):
        yield part.T[entries[0]] * part.T[entries[1]]


def _pair_counts(rows: Rows) -> tuple[np.ndarray, float]:
    """How many rows have each pair on, and how many there are."""
    weights = rows.table.row_weights
    if rows.missing or not (weights is None or are_counts(weights)):
        raise UserError(
            f"{rows.table.source} has {'empty cells' if rows.missing else 'fractional weights'}, "
            "so these standard errors would be too small. Use complete rows, or a bootstrap."
        )
    weights = np.ones(len(rows)) if weights is None else weights
    parts = ((rows.codes(x, dtype="float64"), weights[x]) for x in rows.table.chunks())
    return sum(codes.T * share @ codes for codes, share in parts), float(weights.sum())  # type: ignore[return-value]


def _is_rare(both: np.ndarray, count: float) -> np.ndarray:
    on = both.diagonal()
    cells = [both, on - both, on[:, None] - both, count - on - on[:, None] + both]
    return np.where(np.eye(len(on)), np.minimum(on, count - on), np.min(cells, axis=0)) < _RARE


@exclusive()
def standard_errors(
    model: Model, rows: Rows, spins: bool, samples: int | None, seed: int
) -> np.ndarray:
    """Of the couplings, with those of the fields on the diagonal."""
    pairwise = Pairwise(model)
    if pairwise.graph.inputs or not pairwise.is_binary.all():
        raise UserError(
            "Standard errors need a model of binary columns alone, with no inputs. For others, fit "
            "again to resampled rows."
        )
    (both, count), (entries, basis) = _pair_counts(rows), _free_directions(model, seed)
    size, width = len(entries[0]), len(both)
    wanted = max(_SAMPLES_AN_ENTRY * size, _SAMPLES_A_ROW * count, _LEAST_SAMPLES)
    samples = samples or int(min(wanted, _MOST_CELLS // width))
    if samples < _SAMPLES_AN_ENTRY * size // 2:
        raise UserError(
            f"{size:,} couplings and fields need {_SAMPLES_AN_ENTRY * size // 2:,} samples."
        )
    log.info("Drawing %s samples", f"{samples:,}")
    codes = decode(model, draw_states(model, samples, seed=seed, thin=_THIN))
    # Alternate samples come from different chains, so these two are independent.
    halves = [(x.T.astype(float) @ x)[entries] / len(x) for x in (codes[::2], codes[1::2])]
    mean, fisher = np.mean(halves, axis=0), np.eye(size) / 2  # half a count, for unseen pairs
    for part in _statistics(codes, entries):
        fisher += part @ part.T
    fisher = fisher / samples - np.outer(mean, mean)
    inverse = (
        np.linalg.inv(fisher)
        if basis is None
        else basis @ np.linalg.solve(basis.T @ fisher @ basis, basis.T)
    )
    variances = np.zeros((width, width))
    variances[entries] = variances.T[entries] = inverse.diagonal() / count
    is_rare = _is_rare(both, count) & (variances > 0) & (basis is None)

    one, other = (inverse @ (both[entries] / count - x) for x in halves)  # Newton's steps
    squares = (one * other / variances[entries])[~is_rare[entries]]
    distance = max(squares.mean(), 0) ** 0.5 if len(squares) else 0
    if distance > _FAR:
        raise UserError(
            f"The couplings lie about {distance:.1f} standard errors from those that fit "
            f"{rows.table.source} best, so intervals around them would mislead. Train on these "
            "rows with l1 and l2 at 0, and for longer."
        )
    if spins:
        touched = sum(x == np.arange(width)[:, None] for x in entries) / 4
        variances /= 16
        np.fill_diagonal(variances, (touched @ inverse * touched).sum(axis=1) / count)
    if is_rare.any():
        log.warning(
            "%d couplings or fields rest on fewer than %d rows, and get no standard error.",
            np.triu(is_rare).sum(), _RARE,
        )  # fmt: skip
    return np.where(is_rare, np.nan, np.sqrt(np.maximum(variances, 0) * (1 + distance**2)))

"""Arrays into the layout of the sweeps' kernel, and back."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mfng.graph.native.draws import Form, Layer, Packed, Potential, Ragged, Sparse
from mfng.graph.native.panels import PANEL, Entries, aligned, pack, unpack
from mfng.graph.native.sweeps import GROUP, Lists, Weights, sweeps
from mfng.graph.native.threads import share_out

_MAX_DENSITY = 0.04  # of couplings that are cheaper to add one at a time
_MIN_SPARSE_SIZE = 10_000


def _is_sparse(matrix: np.ndarray) -> bool:
    seen = matrix[:: len(matrix) // 8 + 1] != 0
    return matrix.size > _MIN_SPARSE_SIZE and 0 < int(seen.sum()) < _MAX_DENSITY * seen.size


def pack_couplings(matrix: np.ndarray, *, columns: int) -> list[Any]:
    """With a row for each unit of the source, and `columns` of the target in a panel."""
    if not _is_sparse(matrix):
        return [pack(matrix, columns)]
    sources, targets = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    places = (targets // columns * PANEL + targets % columns).astype(np.int32)
    starts = np.searchsorted(sources, np.arange(len(matrix) + 1)).astype(np.int64)
    return [Sparse(starts, Entries(places, matrix[sources, targets]))]


def _layer(form: Form, given: Iterator[Any], is_tempered: bool) -> Layer:
    def packed(matrix: np.ndarray) -> Packed:
        if len(matrix) not in (1, rows) or matrix.shape[1] != width:
            raise ValueError(f"The shape {matrix.shape} does not fit a state of {rows} by {width}")
        return Packed(pack(matrix.astype(np.float32, copy=False), form.columns), len(matrix))

    start = next(given)
    rows, width = start.shape
    state, bias = packed(start), packed(next(given))
    base = packed(next(given)) if is_tempered else None
    known = packed(next(given)) if form.has_known else None
    field = Packed(aligned(*state.cells.shape), rows)
    tally = packed(np.zeros_like(start)) if form.is_tallied else None
    couplings, ragged, potential = [next(given) for _ in form.sources], None, None
    if form.is_ragged:
        ends = np.cumsum(next(given), dtype=np.int64)
        firsts = np.searchsorted(ends, PANEL * np.arange(len(state.cells) + 1), side="right")
        ragged = Ragged(np.append(0, ends), firsts.astype(np.int64))
    if form.has_potential:
        rises = np.pad(np.diff(next(given)) / (1 - form.off), 1).astype(np.float32)
        potential = Potential(rises, (start > (1 + form.off) / 2).sum(axis=1, dtype=np.int64))
    return Layer(width, state, field, bias, base, known, tally, couplings, ragged, potential)


def run_sweeps(
    key: Any, steps: Any, tally_from: Any, betas: np.ndarray, gains: np.ndarray, *given: Any,
    forms: tuple[Form, ...], tempering: str | None,
) -> list[np.ndarray]:  # fmt: skip
    """``given`` holds, for each layer, its state, its bias, its base if there is ``tempering``
    ("by chain" or "by step"), its known cells if it has any, its packed couplings, its units'
    widths if they are ragged, and if it has a potential, the log weight of each count.

    Returns the states, the tallies of their means, and for "by step" the log weights.
    """
    arrays = iter(given)
    layers = [_layer(form, arrays, tempering is not None) for form in forms]
    rows, by_step = layers[0].state.rows, tempering == "by step"
    if any(layer.state.rows != rows for layer in layers):
        raise ValueError("The layers' states differ in their numbers of rows")
    weights = Weights(np.zeros(rows), gains.astype(float)) if by_step else None
    variant = tempering, *(isinstance(x, Sparse) for layer in layers for x in layer.couplings)
    settings = (
        np.ascontiguousarray(betas, np.float32),
        by_step,
        np.array(key),
        int(steps),
        int(tally_from),
    )

    def chains(first: int, last: int) -> None:
        marks = (np.empty(3 * GROUP * (len(x.state.cells) + 1), np.int64) for x in layers)
        lists = [Lists(Entries.empty(3 * GROUP * x.width), next(marks)) for x in layers]
        sweeps(layers, lists, weights, *settings, first, last, forms=forms, variant=variant)

    share_out(chains, rows, 3 * rows * int(steps) * sum(layer.width for layer in layers))
    pairs = list(zip(layers, forms, strict=True))
    results = [unpack(x.state.cells, x.width, form.columns) for x, form in pairs]
    results += [unpack(x.tally.cells, x.width, form.columns) for x, form in pairs if x.tally]
    return results + ([weights.totals] if weights else [])

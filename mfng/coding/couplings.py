"""How strongly a pairwise model ties each pair of columns."""

import numpy as np

from mfng.coding.columns import column_labels, column_layers, file_order, model_columns
from mfng.energy.pairwise import Pairwise, to_spins
from mfng.errors import UserError
from mfng.graph.lock import exclusive
from mfng.model import Layer, Model
from mfng.units import one_hot_sizes, unit_widths


def block_norms(
    matrix: np.ndarray, shares: np.ndarray, widths: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    """Between units, in the gauge where a block's rows and columns average to zero under `shares`.
    Each column's square counts `kept` times.
    """
    starts, norms = widths.cumsum() - widths, []
    for start, width in zip(starts, widths, strict=True):
        own = slice(start, start + width)
        rows = matrix[own] - shares[own] @ matrix[own]
        rows -= np.add.reduceat(rows * shares, starts, axis=1).repeat(widths, axis=1)
        norms.append(np.add.reduceat(kept[own] @ rows**2 * kept, starts))
    return np.sqrt(norms)


def _by_unit(matrix: np.ndarray, layers: list[Layer]) -> np.ndarray:
    widths = np.hstack([unit_widths(x.units, x.size) for x in layers])
    if (widths == 1).all():
        return matrix
    is_wide = widths.repeat(widths) > 1
    shares = is_wide * np.hstack([x.units.neutral_mean(x.width) for x in layers])
    # As two categories, a binary unit would have half of its coupling in each.
    halves = np.hstack([[0.5 if x.units.value_kind == "binary" else 1] * x.width for x in layers])
    norms, plain = (
        block_norms(matrix, shares, widths, np.where(is_wide, shares > 0, halves)),
        widths == 1,
    )
    norms[np.ix_(plain, plain)] = matrix[np.ix_(~is_wide, ~is_wide)]
    return norms


def in_file_order(model: Model, matrix: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A matrix over the units that are not inputs, and its labels."""
    pairs = zip(model_columns(model), column_layers(model), strict=True)
    columns = [column for column, layer in pairs if not layer.given]
    order = file_order(columns)
    return matrix[np.ix_(order, order)], column_labels([columns[x] for x in order])


@exclusive()
def column_couplings(
    model: Model, spins: bool = False, fields: bool = False
) -> tuple[np.ndarray, list[str]]:
    pairwise = Pairwise(model)
    if any(one_hot_sizes(x.units) is not None for x in pairwise.layers):
        raise UserError("These couplings join groups of columns. Read them from model.params.")
    matrix, own = to_spins(*pairwise(), pairwise.is_binary) if spins else pairwise()
    if not fields:
        return in_file_order(model, _by_unit(matrix, pairwise.layers))
    if pairwise.graph.inputs or any(x.width > x.size for x in pairwise.layers):
        raise UserError(
            "With categories or inputs, a column has more than one field. Leave fields out, and "
            "read them from model.params."
        )
    return in_file_order(model, matrix + np.diag(own))

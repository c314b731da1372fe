"""Couplings within a layer."""

import pytensor.tensor as pt

from mfng.graph.tree import Tensor
from mfng.units import Units, column_owners, ragged_widths


def symmetric(matrix: Tensor, units: Units | None = None) -> Tensor:
    """(J + J') / 2 with a zero diagonal: the couplings within a lateral layer.

    Args:
        matrix: A square parameter, or an expression.
        units: The layer's kind. Categorical units span several columns each, so for them whole
            blocks are zero.

    Example:
        >>> import mfng, pytensor.tensor as pt
        >>> J = mfng.symmetric(pt.as_tensor([[5.0, 1.0], [3.0, 5.0]]))
        >>> J.eval(mode="FAST_COMPILE").tolist()
        [[0.0, 2.0], [2.0, 0.0]]
    """
    if units is None or units.columns_per_unit == 1:
        return (matrix + matrix.T) / 2 * (1 - pt.eye(matrix.shape[0], dtype=matrix.dtype))
    owner = pt.arange(matrix.shape[0]) // units.columns_per_unit
    if (widths := ragged_widths(units)) is not None:
        owner = pt.as_tensor(column_owners(units, len(widths)))
    return pt.where(pt.eq(owner[:, None], owner), 0, matrix + matrix.T) / 2

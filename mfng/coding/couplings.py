"""How strongly a pairwise model ties each pair of columns."""

import numpy as np

from mfng.coding.columns import column_labels, file_order, model_columns
from mfng.errors import UserError
from mfng.graph.function import compute
from mfng.graph.lock import exclusive
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine, coupling_matrix
from mfng.units import Spin


def _by_unit(model: Model) -> np.ndarray:
    """Between pairs of visible units. For binary ones J in 0/1 coding, as it is exported. For
    categorical ones the Frobenius norm of their block, in the gauge where its rows and columns
    sum to zero.
    """
    if not isinstance(model, BoltzmannMachine) or len(model.layers) > 1:
        raise UserError("Only a pairwise model has couplings. Fit one with --hidden none.")
    matrix = compute({"J": coupling_matrix(model, "J")})["J"].astype(float)
    size, units = model.layers[0].size, model.layers[0].units
    if units.value_kind == "binary":
        return 4 * matrix if isinstance(units, Spin) else matrix
    shares = units.neutral_mean(len(matrix)).reshape(size, -1)
    blocks = matrix.reshape(*shares.shape, *shares.shape)
    blocks = blocks - np.einsum("iajb,jb->iaj", blocks, shares)[..., None]
    blocks = blocks - np.einsum("iajb,ia->ijb", blocks, shares)[:, None]
    return np.sqrt(np.einsum("iajb,ia,jb->ij", blocks**2, shares > 0, shares > 0))


@exclusive()
def column_couplings(model: Model) -> tuple[np.ndarray, list[str]]:
    """In the order of the training data, with its labels."""
    columns = model_columns(model)
    order = file_order(columns)
    return _by_unit(model)[np.ix_(order, order)], column_labels([columns[x] for x in order])

"""How strongly a pairwise model ties each pair of columns."""

import numpy as np

from mfng.errors import UserError
from mfng.graph.backend import use_backend
from mfng.graph.function import Function
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.units import Spin


def couplings(model: Model) -> np.ndarray:
    """Between pairs of visible units. For binary ones J in 0/1 coding, as it is exported. For
    categorical ones the Frobenius norm of their block, in the gauge where its rows and columns
    sum to zero.
    """
    if not isinstance(model, BoltzmannMachine) or len(model.layers) > 1:
        raise UserError("Only a pairwise model has couplings. Fit one with --hidden none.")
    with use_backend("python"):
        matrix = Function([], {"J": model._couplings("J")})()["J"].astype(float)
    size, units = model.layers[0].size, model.layers[0].units
    if units._kind == "binary":
        return 4 * matrix if isinstance(units, Spin) else matrix
    shares = units._neutral(len(matrix)).reshape(size, -1)
    blocks = matrix.reshape(*shares.shape, *shares.shape)
    blocks = blocks - np.einsum("iajb,jb->iaj", blocks, shares)[..., None]
    blocks = blocks - np.einsum("iajb,ia->ijb", blocks, shares)[:, None]
    return np.sqrt(np.einsum("iajb,ia,jb->ij", blocks**2, shares > 0, shares > 0))

"""The couplings and fields of any energy that is pairwise, however it was written."""

import numpy as np
import pytensor.tensor as pt

from mfng.energy.checks import check_model
from mfng.energy.graph import energy_graph
from mfng.errors import UserError
from mfng.graph.backend import use_backend
from mfng.graph.function import Function
from mfng.model import Model, arrays_of, copy_model, set_arrays

_TRIALS = 64


class Pairwise:
    """log p* = x'Jx/2 + h'x, over the columns of all layers but the inputs. Binary units count as 0
    or 1 here. Calling it reads the model's current values.
    """

    def __init__(self, model: Model) -> None:
        check_model(model)
        self._source = model
        if energy_graph(model).nonlinear:  # differences of energies need the precision
            model = copy_model(model, "float64")
        self._model, self.graph = model, energy_graph(model)
        graph = self.graph
        self.layers, self._name = list(graph.layers.values()), type(model).__name__
        if not all(layer.visible for layer in self.layers):
            raise UserError("Only a pairwise model has couplings. Fit one with --hidden none.")
        self.is_binary = np.hstack(
            [[x.units.value_kind == "binary"] * x.width for x in self.layers]
        )
        self._low, high = (
            np.where(
                self.is_binary,
                np.hstack([[x.units.state_range[end]] * x.width for x in self.layers]),
                end,
            )
            for end in (0, 1)
        )
        self._span = high - self._low
        rows = pt.matrix(dtype=graph.dtype)
        ends = np.cumsum([0, *(x.width for x in self.layers)])
        state = {x.name: rows[:, ends[i] : ends[i + 1]] for i, x in enumerate(self.layers)}
        state |= {
            n: pt.ones((rows.shape[0], x.width), graph.dtype) for n, x in graph.inputs.items()
        }
        if graph.nonlinear:
            if graph.inputs or not self.is_binary.all():
                raise self._not_pairwise()
            outputs = {"log_weights": graph.log_weight(state)}
        else:
            blocks = [[graph.coupling(a, b) for b in graph.layers] for a in graph.layers]
            if any(x is None for row in blocks for x in row):
                raise self._not_pairwise()
            slopes = pt.concatenate(graph.at(list(graph.slopes.values()), state), axis=1)
            outputs = {
                "J": pt.concatenate([pt.concatenate(x, axis=1) for x in blocks]),
                "h": slopes,
            }
        with use_backend("python"):
            self._function = Function([rows], outputs)

    def _not_pairwise(self) -> UserError:
        return UserError(
            f"Only a pairwise model has couplings, and {self._name}'s energy has terms of a higher "
            "order, or units that multiply themselves (mfng.symmetric or a mask removes those). "
            "Read its parameters from model.params."
        )

    def _by_differences(self) -> tuple[np.ndarray, np.ndarray]:
        """For an energy in which units multiply themselves."""

        def at(codes: np.ndarray) -> np.ndarray:
            states = self._low + self._span * np.vstack([0 * codes[0], codes])
            weights = self._function(states)["log_weights"].astype(float)
            return np.asarray(weights[1:] - weights[0])

        set_arrays(self._model, arrays_of(self._source))
        singles = np.eye(len(self._low))
        fields = at(singles)
        matrix = np.array([at(np.maximum(singles, x)) for x in singles]) - fields - fields[:, None]
        np.fill_diagonal(matrix, 0)
        shares = np.linspace(0, 1, _TRIALS)[:, None]
        codes = 1.0 * (np.random.default_rng(0).random((_TRIALS, len(fields))) < shares)
        expected = (codes @ matrix * codes).sum(axis=1) / 2 + codes @ fields
        if not np.allclose(at(codes), expected, rtol=0, atol=1e-6 * (1 + abs(expected).max())):
            raise self._not_pairwise()
        return matrix, fields

    def __call__(self) -> tuple[np.ndarray, np.ndarray]:
        if self.graph.nonlinear:
            return self._by_differences()
        matrix, [slopes] = (x.astype(float) for x in self._function(self._low[None]).values())
        np.fill_diagonal(matrix, 0)  # a precision is no coupling
        matrix *= self._span
        matrix *= self._span[:, None]
        return matrix, slopes * self._span


def to_spins(
    matrix: np.ndarray, fields: np.ndarray, is_binary: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From binary units that are 0 or 1 to ones that are -1 or 1."""
    half = np.where(is_binary, 0.5, 1)
    return matrix * half * half[:, None], half * (fields + matrix @ (is_binary / 2))

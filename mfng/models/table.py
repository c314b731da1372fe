"""The model that `fit` makes of a table, where a DBM is not enough."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mfng.component import Count, NonNegative
from mfng.errors import SettingError
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.model import DType, Layer, Model, visible_layers
from mfng.units import column_owners


class TableMachine(Model):
    """E = -f'Jf/2 - f'W1 h1 - h1'W2 h2 - ... - biases, where f are features of the columns.

    Every level of a column has its own bias, so any histogram can be matched. But the weights see
    only its features, and if these are smooth, neighbouring levels share what is learned. With J
    this is a semi-restricted Boltzmann machine (Osindero and Hinton 2008).

    Args:
        visible: Layers of `Bernoulli` or `Categorical` units.
        hidden: The number of units in each hidden layer.
        couplings: Whether there is a J, which joins the features of different visible units.
        features: For some layers, by name, a matrix with a row for each column of the state and a
            column for each feature of one unit. The other layers' features are their states.
        dtype: "float32" or "float64".
        weight_scale: The deviation that the weights start with. J starts at 0.

    Example:
        >>> import mfng
        >>> layers = [mfng.Layer("rating", 2, mfng.Categorical(3))]
        >>> trends = [[-1, 0], [0, 0], [1, 0], [0, -1], [0, 0], [0, 1]]
        >>> model = mfng.TableMachine(layers, [4], features={"rating": trends})
        >>> model.params["J"].get_value().shape, model.params["W1"].get_value().shape
        ((2, 2), (2, 4))
    """

    def __init__(
        self,
        visible: Sequence[Layer],
        hidden: Sequence[Count],
        couplings: bool = True,
        features: Mapping[str, Any] | None = None,
        dtype: DType = "float32",
        weight_scale: NonNegative = 0.01,
    ) -> None:
        if any(x.given or x.units.value_kind not in ("binary", "categorical") for x in visible):
            raise SettingError("visible", "TableMachine takes Bernoulli and Categorical layers.")
        bottom = [replace(x, visible=True, lateral=couplings and x.size > 1) for x in visible]
        self._upper = [Layer(f"h{depth}", size) for depth, size in enumerate(hidden, 1)]
        super().__init__(bottom + self._upper, dtype)
        self._features = {name: np.asarray(x, float) for name, x in (features or {}).items()}
        for name in self._features.keys() - {layer.name for layer in bottom}:
            raise SettingError("features", f"TableMachine has no visible layer '{name}'.")
        firsts = np.cumsum([0, *(layer.size for layer in bottom)])
        owners = np.hstack(
            [first + self._owners(x) for first, x in zip(firsts, bottom, strict=False)]
        )
        if couplings:
            self._apart = owners[:, None] != owners
            self.add_parameter("J", self._apart.shape)
        for depth, shape in enumerate(zip([len(owners), *hidden], hidden, strict=False), 1):
            self.add_parameter(f"W{depth}", shape, scale=weight_scale)
        for layer in self.layers:
            self.add_parameter(f"bias_{layer.name}", layer.width, mean=-1.0 * (not layer.visible))

    def _owners(self, layer: Layer) -> np.ndarray:
        """For each feature, its unit."""
        units, matrix = column_owners(layer.units, layer.size), self._features.get(layer.name)
        if matrix is None:
            return units
        if matrix.ndim == 2 and len(matrix) == layer.width:
            owners = units[np.abs(matrix).argmax(axis=0)]
            if not matrix[units[:, None] != owners].any():
                return owners
        raise SettingError(
            "features",
            f"The features of '{layer.name}' should be a matrix of {layer.width} rows, in which "
            "each column is zero outside one unit.",
        )

    def energy(self, state: Tree) -> Tensor:
        centered = self.centered(state)
        terms = [(x * self.params[f"bias_{name}"]).sum(axis=1) for name, x in centered.items()]
        parts = [
            centered[x.name] @ constant(self._features[x.name], self.dtype)
            if x.name in self._features
            else centered[x.name]
            for x in visible_layers(self)
        ]
        below = pt.concatenate(parts, axis=1) if parts[1:] else parts[0]
        if (couplings := self.params.get("J")) is not None:
            couplings = (couplings + couplings.T) * constant(self._apart / 4, self.dtype)
            terms.append((below @ couplings * below).sum(axis=1))
        for depth, layer in enumerate(self._upper, 1):
            terms.append((below @ self.params[f"W{depth}"] * centered[layer.name]).sum(axis=1))
            below = centered[layer.name]
        return -pt.add(*terms)

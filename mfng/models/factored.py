"""The factored third-order Boltzmann machine, in which hidden units gate a pair of layers."""

from collections.abc import Sequence
from typing import Literal

from mfng.component import Count, NonNegative
from mfng.errors import SettingError
from mfng.graph.tree import Tensor, Tree
from mfng.model import DType, Layer, Model


class FactoredThirdOrder(Model):
    """E = -sum over factors of (x Wx)(y Wy)(h Wh + gain) - biases, over centered states.

    Its offsets stay fixed in training, because no bias can absorb a move.

    Args:
        layer_sizes: The sizes of x, y and h.
        factors: The number of factors.
        visible_layers: With 2, x and y are the first and the last columns of the data. With 1,
            y is hidden too.
        dtype: "float32" or "float64".
        weight_scale: The deviation that the weights start with.

    Example:
        >>> import mfng
        >>> mfng.FactoredThirdOrder([8, 8, 4], factors=16).params["Wh"].get_value().shape
        (4, 16)
    """

    def __init__(
        self,
        layer_sizes: Sequence[Count],
        factors: Count,
        visible_layers: Literal[1, 2] = 2,
        dtype: DType = "float32",
        weight_scale: NonNegative = 0.05,
    ) -> None:
        if len(layer_sizes) != 3:
            raise SettingError(
                "layer_sizes", "FactoredThirdOrder: 'layer_sizes' needs three sizes."
            )
        named = enumerate(zip("xyh", layer_sizes, strict=True))
        super().__init__(
            [Layer(name, size, visible=i < visible_layers) for i, (name, size) in named], dtype
        )
        for index, layer in enumerate(self.layers):
            self.add_parameter(f"W{layer.name}", (layer.size, factors), scale=weight_scale)
            self.add_parameter(f"bias{index}", layer.size)
        self.add_parameter("gain", factors, mean=1.0)

    def energy(self, state: Tree) -> Tensor:
        centered = self.centered(state)
        x, y, h = (centered[name] @ self.params[f"W{name}"] for name in "xyh")
        energy = -(x * y * (h + self.params["gain"])).sum(axis=1)
        for index, states in enumerate(centered.values()):
            energy -= (states * self.params[f"bias{index}"]).sum(axis=1)
        return energy

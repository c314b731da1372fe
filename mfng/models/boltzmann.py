"""The general Boltzmann machine of both papers: any unit may be coupled to any other."""

from typing import Any

import numpy as np

from mfng.component import Count, Natural, NonNegative, Real
from mfng.errors import SettingError
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.model import DType, Layer, Model
from mfng.models.symmetric import symmetric
from mfng.units import Bernoulli, Binomial, Categorical, Spin, unit_widths


class BoltzmannMachine(Model):
    """E = -v'Jv/2 - v'W1 h - h'J1 h/2 - biases, over centered states.

    With no hidden units this is the Ising model, or with categorical units the Potts model.

    Args:
        visible: The number of visible units.
        hidden: The number of hidden units.
        units: `Bernoulli` by default, `Categorical`, `Binomial`, or `Spin`, which makes all units
            ±1.
        mask: A symmetric 0/1 matrix over all units, visible first, with 1 where two are coupled.
        dtype: "float32" or "float64".
        weight_scale: The deviation that `W1` starts with. `J` and `J1` start at 0.
        hidden_bias: What `bias1` starts at.

    Example:
        >>> import mfng
        >>> sorted(mfng.BoltzmannMachine(10).params)
        ['J', 'bias0']
    """

    def __init__(
        self,
        visible: Count,
        hidden: Natural = 0,
        units: Bernoulli | Spin | Categorical | Binomial | None = None,
        mask: Any = None,
        dtype: DType = "float32",
        weight_scale: NonNegative = 0.01,
        hidden_bias: Real = 0.0,
    ) -> None:
        layers = [Layer("v", visible, units or Bernoulli(), visible=True, lateral=True)]
        if hidden:
            layers.append(
                Layer("h", hidden, Spin() if isinstance(units, Spin) else Bernoulli(), lateral=True)
            )
        super().__init__(layers, dtype)
        width = layers[0].width
        self.add_parameter("J", (width, width))
        self.add_parameter("bias0", width)
        self._masks = self._split_mask(mask)
        if hidden:
            self.add_parameter("W1", (width, hidden), scale=weight_scale * self._masks.get("W1", 1))
            self.add_parameter("J1", (hidden, hidden))
            self.add_parameter("bias1", hidden, mean=hidden_bias)

    def _split_mask(self, mask: Any) -> dict[str, np.ndarray]:
        """By parameter, over the states' columns."""
        count, visible = sum(layer.size for layer in self.layers), self.layers[0]
        if mask is None and visible.width == visible.size:
            return {}
        try:
            mask = np.ones((count, count)) if mask is None else np.asarray(mask, float)
        except (TypeError, ValueError):
            raise SettingError(
                "mask", "'mask' should be a matrix: nested lists, or !pkl: and a .npy file."
            ) from None
        if (
            mask.shape != (count, count)
            or not np.isin(mask, (0, 1)).all()
            or (mask != mask.T).any()
        ):
            raise SettingError(
                "mask",
                f"'mask' should be a symmetric {count} by {count} matrix of 0 and 1, over the "
                f"visible and then the hidden units. It has shape {mask.shape}.",
            )
        owner = np.arange(count).repeat(
            np.hstack([unit_widths(x.units, x.size) for x in self.layers])
        )
        wide, edge = (mask * (1 - np.eye(count)) > 0)[np.ix_(owner, owner)], visible.width
        return {"J": wide[:edge, :edge], "W1": wide[:edge, edge:], "J1": wide[edge:, edge:]}

    def energy(self, state: Tree) -> Tensor:
        centered = self.centered(state)
        v = centered["v"]
        energy = -((v @ coupling_matrix(self, "J") / 2 + self.params["bias0"]) * v).sum(axis=1)
        if "h" in centered:
            h = centered["h"]
            field = (
                v @ coupling_matrix(self, "W1")
                + h @ coupling_matrix(self, "J1") / 2
                + self.params["bias1"]
            )
            energy -= (field * h).sum(axis=1)
        return energy


def coupling_matrix(model: BoltzmannMachine, name: str) -> Tensor:
    """J, W1 or J1 as the energy uses it."""
    weights = model.params[name] if name == "W1" else symmetric(model.params[name])
    return weights * constant(model._masks[name], model.dtype) if model._masks else weights

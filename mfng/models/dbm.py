"""The centered deep Boltzmann machine (Montavon and Müller 2012, section 2.2)."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from scipy.special import expit

from mfng.component import Count, Fraction, NonNegative, Real
from mfng.errors import SettingError
from mfng.graph.tree import Tensor, Tree
from mfng.model import Arrays, DType, Layer, Model, visible_layers
from mfng.units import Bernoulli, Gaussian, Units


def _by_depth(name: str, setting: float | Sequence[float], depth: int) -> list[float]:
    if isinstance(setting, Sequence) and len(setting) != depth:
        raise SettingError(
            name, f"DBM: '{name}' should be one number, or one for each of {depth} hidden layers."
        )
    return list(np.broadcast_to(setting, depth).tolist())


class DBM(Model):
    """A chain of layers, visible first. With two layers it is an RBM.

    Args:
        layer_sizes: The number of units in each layer, visible first.
        dtype: "float32" or "float64".
        weight_scale: The deviation that the weights start with: one number, or a list by depth.
        hidden_bias: What the hidden biases start at: one number, or a list by depth.
        hidden_offset: What the hidden offsets start at, if not at the units' means.
        visible: The kind of the visible units, or several layers that share them out. Each such
            layer's name is then added to its parameters' names, as in W1_age.
        visible_bias: What the visible biases start at, if not at values that match the data.
        hidden: The kind of the hidden units, if not `Bernoulli`.

    Example:
        >>> import mfng
        >>> model = mfng.DBM([784, 400, 100])
        >>> model.params["W2"].get_value().shape
        (400, 100)
    """

    def __init__(
        self,
        layer_sizes: Sequence[Count],
        dtype: DType = "float32",
        weight_scale: NonNegative | Sequence[NonNegative] = 0.01,
        hidden_bias: Real | Sequence[Real] = -1.0,
        hidden_offset: Fraction | None = None,
        visible: Units | Sequence[Layer] | None = None,
        visible_bias: Real | None = None,
        hidden: Units | None = None,
    ) -> None:
        if len(layer_sizes) < 2:
            raise SettingError(
                "layer_sizes", "DBM: 'layer_sizes' needs a hidden layer too, as in [784, 400]."
            )
        if visible is None or isinstance(visible, Units):
            visible = [Layer("v", layer_sizes[0], visible or Bernoulli())]
        if (total := sum(layer.size for layer in visible)) != layer_sizes[0]:
            raise SettingError(
                "visible",
                f"DBM: the visible layers have {total} units, but 'layer_sizes' says "
                f"{layer_sizes[0]}.",
            )
        bottom = [Layer(x.name, x.size, x.units, visible=True, given=x.given) for x in visible]
        upper = [
            Layer(f"h{depth}", size, hidden or Bernoulli())
            for depth, size in enumerate(layer_sizes[1:], 1)
        ]
        scales = _by_depth("weight_scale", weight_scale, len(upper))
        biases = [visible_bias or 0.0, *_by_depth("hidden_bias", hidden_bias, len(upper))]
        super().__init__(bottom + upper, dtype)
        self._suffixes = {
            layer.name: f"_{layer.name}" if len(bottom) > 1 else "" for layer in bottom
        }
        self._tiers = [bottom, *([layer] for layer in upper)]
        for depth, above in enumerate(upper, 1):
            for below in self._tiers[depth - 1]:
                self.add_parameter(
                    self._name(f"W{depth}", below),
                    (below.width, above.width),
                    scale=scales[depth - 1],
                )
        for depth, tier in enumerate(self._tiers):
            for layer in (x for x in tier if not x.given):
                self.add_parameter(
                    self._name(f"bias{depth}", layer),
                    layer.width,
                    mean=biases[depth],
                )
                if isinstance(layer.units, Gaussian):
                    self.add_parameter(self._variance_name(layer), layer.width)
        self._start_offsets: dict[str, float] = {}
        if visible_bias is not None:
            if not all(isinstance(layer.units, Bernoulli) for layer in bottom):
                raise SettingError(
                    "visible_bias", "DBM: 'visible_bias' is for 0/1 units. Remove it."
                )
            self._start_offsets = {layer.name: float(expit(visible_bias)) for layer in bottom}
        if hidden_offset is not None:
            self._start_offsets |= {layer.name: hidden_offset for layer in upper}

    def _name(self, parameter: str, layer: Layer) -> str:
        return parameter + self._suffixes.get(layer.name, "")

    def _variance_name(self, layer: Layer) -> str:
        return self._name("log_variance", layer) if layer.visible else f"log_variance_{layer.name}"

    def energy(self, state: Tree) -> Tensor:
        centered, terms = self.centered(state), []
        for depth, tier in enumerate(self._tiers):
            for layer in (x for x in tier if not x.given):
                own, field = centered[layer.name], self.params[self._name(f"bias{depth}", layer)]
                for below in self._tiers[depth - 1] if depth else []:
                    field += centered[below.name] @ self.params[self._name(f"W{depth}", below)]
                if isinstance(layer.units, Gaussian):
                    field -= own * pt.exp(-self.params[self._variance_name(layer)]) / 2
                terms.append((field * own).sum(axis=1))
        return -pt.add(*terms)


def chosen_offsets(model: Model) -> dict[str, float]:
    """For the layers whose offsets are not to start at their means."""
    return model._start_offsets if isinstance(model, DBM) else {}


def match_variances(model: Model, variances: Arrays) -> None:
    """Start a DBM's Gaussian layers from the variance of their data."""
    for layer in visible_layers(model):
        if isinstance(model, DBM) and isinstance(layer.units, Gaussian) and not layer.given:
            variance = np.where(variances[layer.name] > 0, variances[layer.name], 1)
            parameter = model.params[model._variance_name(layer)]
            parameter.set_value(np.log(variance).astype(model.dtype))

"""A pairwise model's couplings as a heat map."""

import numpy as np
from matplotlib.figure import Figure

from mfng.coding.couplings import column_couplings
from mfng.model import Model, random_layers
from mfng.plots.style import MOST_TICKS, name_ticks


def couplings(model: Model) -> Figure:
    """A heat map of `mfng.couplings`.

    Args:
        model: A pairwise one.

    Example:
        >>> import mfng.plots
        >>> figure = mfng.plots.couplings(mfng.BoltzmannMachine(8))
    """
    return draw_couplings(model, *column_couplings(model), spins=False)


def draw_couplings(model: Model, matrix: np.ndarray, labels: list[str], spins: bool) -> Figure:
    kinds = {layer.units.value_kind for layer in random_layers(model)}
    signed, meaning = kinds != {"categorical"}, "coupling"
    if kinds == {"binary"}:
        meaning = "coupling of ±1 spins" if spins else "log odds ratio, given the other columns"
    side = max(5.0, 2.5 + 0.14 * min(len(labels), MOST_TICKS))
    figure = Figure(figsize=(side + 1, side), layout="constrained", dpi=120)
    panel, limit = figure.subplots(), np.abs(matrix).max() or 1
    image = panel.imshow(
        matrix,
        cmap="RdBu_r" if signed else "Reds",
        vmin=-limit * signed,
        vmax=limit,
        interpolation="nearest",
    )
    name_ticks(panel.xaxis, labels, rotation=90)
    name_ticks(panel.yaxis, labels)
    panel.set_title("Couplings")
    figure.colorbar(image, ax=panel, label=meaning if signed else "norm of the block", shrink=0.8)
    return figure

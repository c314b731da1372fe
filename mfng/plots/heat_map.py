"""A pairwise model's couplings as a heat map."""

import numpy as np
from matplotlib.figure import Figure

from mfng.coding.couplings import column_couplings
from mfng.model import Model
from mfng.plots.style import literal

_MAX_LABELS = 60


def couplings(model: Model) -> Figure:
    """A heat map of `mfng.couplings`.

    Args:
        model: A pairwise one.

    Example:
        >>> import mfng.plots
        >>> figure = mfng.plots.couplings(mfng.BoltzmannMachine(8))
    """
    matrix, labels = column_couplings(model)
    signed = model.layers[0].units.value_kind == "binary"
    shown = range(0, len(labels), -(-len(labels) // _MAX_LABELS))
    side = max(5.0, 2.5 + 0.14 * len(shown))
    figure = Figure(figsize=(side + 1, side), layout="constrained", dpi=120)
    panel, limit = figure.subplots(), np.abs(matrix).max() or 1
    image = panel.imshow(
        matrix,
        cmap="RdBu_r" if signed else "Reds",
        vmin=-limit * signed,
        vmax=limit,
        interpolation="nearest",
    )
    texts = [literal(labels[i] if len(labels[i]) <= 24 else labels[i][:23] + "…") for i in shown]
    panel.set_xticks(shown, texts, rotation=90, fontsize=8)
    panel.set_yticks(shown, texts, fontsize=8)
    panel.set_title("Couplings")
    meaning = "log odds ratio, given the other columns" if signed else "norm of the block"
    figure.colorbar(image, ax=panel, label=meaning, shrink=0.8)
    return figure

"""What the layers do with data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mfng.coding.rows import Rows
from mfng.datasets.sources import as_dataset
from mfng.energy.checks import check_model
from mfng.evaluation.kernel_pca import LayerAnalysis
from mfng.model import Model, copy_model
from mfng.plots.style import literal, panels
from mfng.sampling.bounds import MeanFieldBound
from mfng.tables.table import table_of


def activity(model: Model, data: Any, rows: int = 1000) -> Figure:
    """Each unit's mean activation and its deviation over the rows. Dead units lie on the floor.

    Args:
        model: It is left as it is.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset.
        rows: How many of its rows to use.

    Example:
        >>> import mfng.plots, numpy as np
        >>> figure = mfng.plots.activity(mfng.DBM([4, 2]), np.eye(4))
    """
    check_model(model)
    table = table_of(as_dataset(data))
    subset = Rows(table.subset(table.spread(rows)), model)
    infer = MeanFieldBound(copy_model(model, "float32"), True, subset.missing)
    means, _ = infer(subset.states(slice(None)))
    layers = [layer for layer in model.layers if not layer.visible] or model.layers
    figure, axes = panels(len(layers))
    for panel, layer in zip(axes, layers, strict=True):
        panel.scatter(means[layer.name].mean(axis=0), means[layer.name].std(axis=0), s=8, alpha=0.6)
        panel.set(
            title=f"Units of {literal(layer.name)}",
            xlabel="mean activation",
            ylabel="standard deviation",
        )
        panel.update_datalim([(0, 0), (1, 0.5)])
    return figure


def draw_projection(panel: Any, analysis: LayerAnalysis) -> list[Any]:
    panel.set(xticks=[], yticks=[])
    return [
        panel.scatter(*analysis.projection[analysis.labels == label].T, s=7, color=f"C{index % 10}")
        for index, label in enumerate(np.unique(analysis.labels))
    ]


def kernel_pca(analyses: Mapping[str, LayerAnalysis]) -> Figure:
    """The rows in each layer's two leading kernel components, coloured by label.

    Args:
        analyses: What `mfng.analyze_layers` returns.

    Example:
        >>> import mfng.plots, numpy as np
        >>> analyses = mfng.analyze_layers(mfng.DBM([4, 2]), np.eye(4), labels=[0, 0, 1, 1])
        >>> figure = mfng.plots.kernel_pca(analyses)
    """
    figure, axes = panels(len(analyses), width=3.8, height=3.8)
    for panel, (name, analysis) in zip(axes, analyses.items(), strict=True):
        dots = draw_projection(panel, analysis)
        panel.set_title(f"{literal(name)}: error {analysis.error:.3f}")
    labels = [literal(label) for label in np.unique(analysis.labels)]
    if len(labels) <= 10:
        figure.legend(dots, labels, loc="outside right center", frameon=False, markerscale=2)
    return figure

"""What `mfng.check` found, as one figure."""

import functools
import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mfng.evaluation.check import Check
from mfng.evaluation.neighbours import Neighbours
from mfng.evaluation.statistics import Comparison
from mfng.plots.style import short

_DATA, _MODEL = "0.25", "C1"
_MOST_POINTS, _MOST_NAMED, _MOST_HISTOGRAMS = 20_000, 30, 9
_TITLES = {"means": "Means", "pairs": "Pair covariances", "triplets": "Triplet moments"}


def _title(panel: Any, text: str, found: Comparison) -> None:
    panel.set_title(f"{text}: misfit {found.misfit:.1f}", fontsize=11)


def _scatter(panel: Any, title: str, found: Comparison) -> None:
    shown = np.random.default_rng(0).permutation(len(found.data))[:_MOST_POINTS]
    ends = np.array(
        [min(found.data.min(), found.model.min()), max(found.data.max(), found.model.max())]
    )
    band = 2 * np.sqrt((found.noise**2).mean())
    panel.fill_between(ends, ends - band, ends + band, color="0.88", lw=0, label="twice the noise")
    size = 14 if len(shown) < 300 else 2
    panel.scatter(found.data[shown], found.model[shown], s=size, color=_MODEL, lw=0, alpha=0.7)
    for index in found.worst(1):
        text = textwrap.fill(
            "worst: " + " & ".join(map(short, found.label(index).split(" & "))), 30
        )
        panel.scatter(found.data[index], found.model[index], s=50, fc="none", ec=_DATA, label=text)
    panel.set(xlabel="data", ylabel="model")
    panel.locator_params(nbins=5)
    panel.legend(frameon=False, fontsize=7, loc="upper left")
    _title(panel, title, found)


def _by_name(panel: Any, found: Comparison) -> None:
    places = np.arange(len(found.data))
    panel.errorbar(found.data, places, xerr=2 * found.noise, fmt="|", color=_DATA, lw=1)
    panel.plot(found.model, places, "o", color=_MODEL, ms=4)
    panel.set_yticks(places, [short(found.label(x)) for x in places.tolist()], fontsize=7)
    panel.invert_yaxis()
    _title(panel, "Means", found)


def _shares(panel: Any, title: str, edges: np.ndarray, found: Comparison) -> None:
    low, high = np.maximum(found.data - 2 * found.noise, 0), found.data + 2 * found.noise
    panel.stairs(high, edges, baseline=low, fill=True, color="0.88", lw=0)
    panel.stairs(found.data, edges, color=_DATA)
    panel.stairs(found.model, edges, color=_MODEL, lw=1.5)
    panel.set(ylabel="share of rows", ylim=(0, None))
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=edges[0] == -0.5))
    panel.ticklabel_format(axis="x", scilimits=(-3, 4))
    _title(panel, title, found)


def _nearest(panel: Any, found: Neighbours) -> None:
    panel.ecdf(found.data, color=_DATA, label="data")
    panel.ecdf(found.samples, color=_MODEL, label="model")
    panel.set(xlabel="distance, in cells", ylabel="share of rows within it")
    panel.set_title("The nearest row of the data", fontsize=11)


def check(result: Check) -> Figure:
    """Samples against the data. Grey bands and bars span twice the sampling noise.

    Args:
        result: What `mfng.check` returns. Of many real columns, the nine that fit worst are shown.

    Example:
        >>> import mfng.plots, numpy as np
        >>> figure = mfng.plots.check(mfng.check(mfng.DBM([4, 2]), np.eye(4), 100, steps=2))
    """
    drawers, found, partial = [], result.comparisons, functools.partial
    for name in (name for name in _TITLES if name in found):
        if name == "means" and len(found[name].data) <= _MOST_NAMED:
            drawers.append(partial(_by_name, found=found[name]))
        else:
            drawers.append(partial(_scatter, title=_TITLES[name], found=found[name]))
    if "active" in found:
        edges = np.arange(len(found["active"].data) + 1) - 0.5
        drawers.append(partial(_shares, title="Active units", edges=edges, found=found["active"]))
    worst = sorted(result.histograms.items(), key=lambda item: -item[1][1].misfit)
    for name, (edges, shares) in worst[:_MOST_HISTOGRAMS]:
        drawers.append(partial(_shares, title=short(name), edges=edges, found=shares))
    drawers.append(partial(_nearest, found=result.nearest))
    down = math.ceil(len(drawers) / 3)
    figure = Figure(figsize=(11.4, 3.3 * down + 0.3), layout="constrained", dpi=100)
    for index, draw in enumerate(drawers, 1):
        panel = figure.add_subplot(down, 3, index)
        panel.spines[["top", "right"]].set_visible(False)
        draw(panel)
    entries = panel.get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    return figure

"""mfng.check: a model's samples against the data."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pydantic

from mfng.coding.columns import measure, measured
from mfng.coding.indicators import Indicators, standard_units
from mfng.coding.rows import Rows
from mfng.component import Count, Natural, checked
from mfng.datasets.sources import as_dataset
from mfng.evaluation import statistics
from mfng.evaluation.neighbours import Neighbours, neighbours
from mfng.evaluation.statistics import Comparison, Side
from mfng.model import Model
from mfng.progress import log
from mfng.sampling.draw import draw_like
from mfng.tables.table import table_of

_SAMPLED_UNITS, _SAMPLE_RANGE = 4e6, (2000, 10_000)
_WORST, _INPUT_ROWS = 3, 10_000
_STEPS_A_UNIT, _STEP_RANGE = 3, (600, 2000)


@dataclass(frozen=True)
class Check:
    """`comparisons` has "means", "pairs", "triplets", "active" and "histograms", as far as the
    table has them. `histograms` has each real column's edges and shares.
    """

    rows: int
    samples: int
    comparisons: dict[str, Comparison] = field(repr=False)
    histograms: dict[str, tuple[np.ndarray, Comparison]] = field(repr=False)
    nearest: Neighbours = field(repr=False)

    def _pearson(self, name: str) -> float:
        return self.comparisons[name].pearson if name in self.comparisons else math.nan

    @property
    def pearson_means(self) -> float:
        return self._pearson("means")

    @property
    def pearson_pairs(self) -> float:
        return self._pearson("pairs")

    @property
    def pearson_triplets(self) -> float:
        return self._pearson("triplets")

    def summary(self) -> dict[str, Any]:
        """Plain values, as `mfng check --json` prints them. None stands for an undefined one."""
        found: dict[str, Any] = {"rows": self.rows, "samples": self.samples}
        for name in ("means", "pairs", "triplets"):
            found[f"pearson_{name}"] = None if math.isnan(x := self._pearson(name)) else x
        found["misfit"] = {name: x.misfit for name, x in self.comparisons.items()}
        found["worst"] = [
            {"statistic": name, "of": x.label(i)}
            | {key: float(getattr(x, key)[i]) for key in ("data", "model", "noise")}
            for name, x in self.comparisons.items()
            for i in x.worst(_WORST)
        ]
        if active := self.comparisons.get("active"):
            found["active"] = {"data": active.data.tolist(), "model": active.model.tolist()}
        found["nearest"] = {
            name: {"median": float(f"{np.median(x):.3g}"), "copies": float((x == 0).mean())}
            for name, x in [("samples", self.nearest.samples), ("data", self.nearest.data)]
        }
        return found | {"far_mode_share": self.nearest.far_share}

    def __str__(self) -> str:
        found = self.summary()
        lines = [
            f"{self.samples:,} samples against {self.rows:,} rows. A misfit is the error in units "
            "of sampling noise: about 1 if the model fits.",
            "",
            f"{'':12}{'misfit':>7}{'Pearson':>9}",
        ]
        for name, misfit in found["misfit"].items():
            pearson = found.get(f"pearson_{name}")
            lines.append(f"{name:12}{misfit:7.1f}" + ("" if pearson is None else f"{pearson:9.3f}"))
        if found["worst"]:
            lines += ["", f"{'worst':12}{'data':>9}{'model':>9}{'noise':>9}"]
        lines += [
            "{statistic:12}{data:9.4f}{model:9.4f}{noise:9.4f}  {of}".format(**x)
            for x in found["worst"]
        ]
        lines += ["", f"{'nearest row':12}{'median distance':>16}{'copies':>9}"]
        lines += [
            f"{name:12}{x['median']:16g}{x['copies']:9.1%}" for name, x in found["nearest"].items()
        ]
        warning = self.nearest.warning()
        return "\n".join([*lines, *(["", warning] if warning else [])])


def _all_bins(parts: list[Comparison]) -> Comparison:
    labels = [x.label(index) for x in parts for index in range(len(x.data))]
    data, model, noise = np.hstack([(x.data, x.model, x.noise) for x in parts])
    return Comparison(data, model, noise, labels.__getitem__)


def compare(rows: Rows, drawn: np.ndarray) -> Check:
    """``drawn`` holds the codes of samples."""
    names, drawn = Indicators(measured(rows.columns)), measure(rows.columns, drawn, 0)
    data, model = statistics.side_of(rows, names), Side(names(drawn), np.ones(len(drawn)))
    nearest, real = neighbours(names, data, drawn), names.of_kind("real")
    histograms: dict[str, tuple[np.ndarray, Comparison]] = {}
    for index in np.flatnonzero(real).tolist():
        column, name = names.columns[names.units[index]], names.labels[index]
        edges, shares = statistics.histogram(index, data, model, name, column)
        histograms |= {name: (edges, shares)} if shares else {}
    mean, deviation = standard_units(data.cells[:, real])
    for side in (data, model):  # so that no column outweighs the others by its units
        side.cells[:, real] = (side.cells[:, real] - mean) / deviation
    found = {
        "means": statistics.means(names, data, model),
        "pairs": statistics.pairs(names, data, model),
        "triplets": statistics.triplets(names, data, model),
        "active": statistics.active_units(names, data, model),
        "histograms": _all_bins([x for _, x in histograms.values()]) if histograms else None,
    }
    comparisons = {name: x for name, x in found.items() if x}
    return Check(len(data.cells), len(drawn), comparisons, histograms, nearest)


def default_effort(model: Model) -> tuple[int, int]:
    """Samples, and sweeps for each. Larger models cost more, and mix more slowly."""
    width = sum(layer.width for layer in model.layers)
    samples = np.clip(round(_SAMPLED_UNITS / width, -3), *_SAMPLE_RANGE)
    return int(samples), int(np.clip(_STEPS_A_UNIT * width, *_STEP_RANGE))


@checked
def check(
    model: Model,
    data: Any,
    samples: Annotated[Count, pydantic.Field(ge=10, le=10**6)] | None = None,
    steps: Count | None = None,
    seed: Natural = 0,
) -> Check:
    """Compare a model's samples with the data, and measure each gap against sampling noise.

    Print the result to read it, or draw it with `mfng.plots.check`. It has `pearson_means`,
    `pearson_pairs` and `pearson_triplets`, and its `summary()` is a dictionary of all figures.

    Args:
        model: It is left as it is.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset.
        samples: How many to draw: by default 10,000, or down to 2,000 for a large model.
        steps: Sweeps for each: by default 600, or up to 2,000 for a large model.
        seed: Decides all draws.

    Example:
        >>> import mfng
        >>> twins = [[0, 0, 1], [1, 1, 0]] * 100
        >>> result = mfng.check(mfng.BoltzmannMachine(3), twins, samples=500, steps=2)
        >>> result.summary()["misfit"]["pairs"] > 10  # an untrained model has no correlations
        True
    """
    rows, usual = Rows(table_of(as_dataset(data)), model), default_effort(model)
    samples, steps = samples or usual[0], steps or usual[1]
    log.info("Drawing %s samples", f"{samples:,}")
    return compare(
        rows, draw_like(model, rows.typical(min(samples, _INPUT_ROWS)), samples, steps, seed)
    )

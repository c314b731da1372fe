"""Filters, samples and chains: as images where the rows are square images, else as rasters."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mfng.coding.columns import column_layers, file_order, measure, measured, model_columns
from mfng.coding.indicators import Indicators
from mfng.energy.graph import energy_graph, notice_changes
from mfng.evaluation.neighbours import Neighbours
from mfng.graph.backend import use_backend
from mfng.graph.function import Function
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Model, copy_model, visible_layers
from mfng.plots.style import literal, name_ticks, panels
from mfng.sampling.annealing import Annealer
from mfng.sampling.draw import DEFAULT_STEPS, decode, draw_states
from mfng.units.groups import state_places


def image_side(model: Model) -> int | None:
    """If the columns make a square, and have no names but for numbers, such as pixel12."""
    columns = model_columns(model)
    side, stems = math.isqrt(len(columns)), {re.sub(r"\d", "", x.name or "") for x in columns}
    plain = len(stems) == 1 and all(x.kind != "categorical" or x.bins for x in columns)
    return side if plain and side >= 6 and side**2 == len(columns) else None


def _places(model: Model) -> np.ndarray:
    """For each column of the data, its first among those of all visible states."""
    layers = visible_layers(model)
    firsts = np.cumsum([0, *(x.width for x in layers[:-1])])
    return np.hstack(
        [y + state_places(x.units, x.size) for x, y in zip(layers, firsts, strict=True)]
    )


def _draw_table(panel: Any, model: Model, rows: np.ndarray, signed: bool, style: dict) -> None:
    """``signed`` rows have a value for each column of the state, and others are codes."""
    columns = model_columns(model)
    names = Indicators(columns if signed else measured(columns))
    if signed:
        is_spread = np.array([x.units.columns_per_unit > 1 for x in column_layers(model)])
        cells = rows[:, _places(model)[names.units] + is_spread[names.units] * names.levels.clip(0)]
        cells = cells / np.maximum(np.abs(cells).max(axis=1, keepdims=True), 1e-12)
    else:
        cells, real = names(measure(columns, rows, 0)), names.of_kind("real")
        cells[:, real] -= cells[:, real].min(axis=0)
        cells[:, real] /= np.maximum(cells[:, real].max(axis=0), 1e-12)
        style = style | {"vmin": 0, "vmax": 1}
    panel.imshow(cells.T, aspect="auto", **style)
    name_ticks(panel.yaxis, names.labels)
    panel.set(xlabel="hidden unit (red: positive)" if signed else "sample (black: on, or high)")
    panel.xaxis.get_major_locator().set_params(integer=True)
    panel.figure.set_figheight(np.clip(1.3 + 0.13 * len(names.labels), 3.2, 9))


def draw_rows(
    panel: Any, model: Model, rows: np.ndarray, across: int | None = None, signed: bool = False
) -> None:
    style: dict[str, Any] = {"cmap": "gray_r", "interpolation": "nearest"}
    style |= {"cmap": "RdBu_r", "vmin": -1, "vmax": 1} if signed else {}
    side = image_side(model)
    if side is None:
        _draw_table(panel, model, rows, signed, style)
        return
    columns = model_columns(model)
    if signed:  # for bins, the highest against the lowest
        first, rise = (
            _places(model),
            np.array([len(x.bins.edges) if x.bins else 0 for x in columns]),
        )
        rows = rows[:, first + rise] - (rise > 0) * rows[:, first]
        rows = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12)
    else:
        rows = measure(columns, rows, 0, levels=True)
        rows = rows * [x.scale for x in columns] + [x.center for x in columns]
    rows = rows[:, file_order(columns)]
    across = across or math.ceil(math.sqrt(len(rows)))
    down = math.ceil(len(rows) / across)
    tiles = np.full((down * across, side + 1, side + 1), np.nan)
    tiles[: len(rows), :side, :side] = rows.reshape(-1, side, side)
    sheet = tiles.reshape(down, across, side + 1, side + 1).swapaxes(1, 2)
    panel.imshow(sheet.reshape(down * (side + 1), -1)[:-1, :-1], **style)
    panel.set(xticks=[], yticks=[], facecolor="0.8")
    panel.spines[:].set_visible(False)


@exclusive()
def back_projections(model: Model) -> Arrays:
    """For each hidden unit, its linear effect on the visible fields, through the layers between."""
    notice_changes(model)
    graph = energy_graph(model)
    with use_backend("python"):
        slopes = Function(list(graph.state.values()), graph.slopes)
    rest = {name: np.asarray(x.get_value())[None] for name, x in model.offsets.items()}
    widths = [layer.width for layer in visible_layers(model)]
    blocks = np.split(np.eye(sum(widths), dtype=model.dtype), np.cumsum(widths)[:-1])
    reached = dict(zip((layer.name for layer in visible_layers(model)), blocks, strict=True))
    hidden: Arrays = {}

    def effects(name: str) -> Arrays:
        width, resting = rest[name].shape[1], slopes(*rest.values())
        state = {other: np.repeat(x, width, axis=0) for other, x in rest.items()}
        raised = slopes(*(state | {name: state[name] + np.eye(width)}).values())
        return {other: raised[other] - x for other, x in resting.items()}

    of_inputs = {name: effects(name) for name in graph.inputs}
    while ring := [n for n in rest if n not in reached and graph.neighbours[n] & set(reached)]:
        for name in ring:
            own = effects(name) | {other: x[name].T for other, x in of_inputs.items()}
            hidden[name] = sum(own[n] @ reached[n] for n in reached)  # type: ignore[assignment]
        reached |= hidden
    return hidden


def filters(model: Model, count: int = 64) -> Figure:
    """Each hidden layer's filters, back-projected to the visible units and scaled to their peaks.

    Args:
        model: It is left as it is.
        count: How many of each layer.

    Example:
        >>> import mfng.plots
        >>> figure = mfng.plots.filters(mfng.DBM([36, 9, 4]))
    """
    layers = back_projections(model)
    figure, axes = panels(max(len(layers), 1), height=4.8)
    for panel, (name, rows) in zip(axes, layers.items(), strict=False):
        draw_rows(panel, model, rows[:count], signed=True)
        panel.set_title(f"Filters of {literal(name)}")
    if not layers:
        axes[0].set(title="This model has no hidden units.", xticks=[], yticks=[])
    return figure


def rows_figure(model: Model, rows: np.ndarray, title: str, across: int | None = None) -> Figure:
    figure, [panel] = panels(1, width=6, height=6.2)
    draw_rows(panel, model, rows, across)
    panel.set_title(title)
    return figure


def far_mode_figure(model: Model, found: Neighbours) -> Figure:
    title = f"A mode far from the data, with {found.far_share:.0%} of the probability"
    return rows_figure(model, found.far_mode[:36], title)


def samples(model: Model, count: int = 64, steps: int = DEFAULT_STEPS, seed: int = 0) -> Figure:
    """One sample from each of several independent chains.

    Args:
        model: It is left as it is.
        count: How many.
        steps: Sweeps for each.
        seed: Decides all draws.

    Example:
        >>> import mfng.plots
        >>> mfng.plots.samples(mfng.DBM([36, 9]), steps=10).savefig("samples.png")
    """
    return rows_figure(model, decode(model, draw_states(model, count, steps, seed)), "Samples")


def chains(
    model: Model, count: int = 8, frames: int = 10, every: int = 100, seed: int = 0
) -> Figure:
    """Gibbs chains over time, one a row. Rows that never change mix badly.

    Args:
        model: It is left as it is.
        count: How many chains.
        frames: How often each is shown.
        every: Sweeps between frames.
        seed: Decides all draws.

    Example:
        >>> import mfng.plots
        >>> figure = mfng.plots.chains(mfng.DBM([36, 9]), frames=3, every=5)
    """
    annealer = Annealer(copy_model(model, "float32"))
    state, history = draw_states(model, count, seed=seed), []
    for frame in range(frames):
        history.append(decode(model, state))
        state = annealer.stay(state, every, (seed, 1, frame))
    rows = np.stack(history, axis=1).reshape(count * frames, -1)
    figure = rows_figure(model, rows, f"{count} chains, every {every} sweeps", frames)
    figure.set_figwidth(7.5)
    return figure

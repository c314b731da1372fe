"""What all figures share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mfng.storage.archive import write_atomically

MOST_TICKS = 60


def literal(text: object) -> str:
    """Users' names are not to be read as TeX."""
    return str(text).replace("$", r"\$")


def short(text: str, most: int = 24) -> str:
    """The end stays, since it may name a category."""
    return literal(text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}")


def name_ticks(axis: Any, labels: Sequence[str], **style: Any) -> None:
    shown = range(0, len(labels), -(-len(labels) // MOST_TICKS))
    axis.set_ticks(shown, [short(labels[index]) for index in shown], fontsize=8, **style)


def panels(count: int, width: float = 4.6, height: float = 3.4) -> tuple[Figure, Sequence[Any]]:
    figure = Figure(figsize=(width * count, height), layout="constrained", dpi=110)
    axes = figure.subplots(1, count, squeeze=False)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, list(axes)


def save(figure: Figure, path: Path) -> None:
    write_atomically(path, lambda stream: figure.savefig(stream, format=path.suffix[1:].lower()))

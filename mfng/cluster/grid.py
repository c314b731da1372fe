"""--grid KEY=V1,V2 to a list of points."""

import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from mfng.config.parse import parse
from mfng.errors import UserError

MAX_POINTS = 10_000


def _axis(text: str) -> tuple[str, list[str]]:
    """Values are YAML, so a comma inside brackets or braces does not part them."""
    key, _, values = text.partition("=")
    listed = f"[{values}]"
    node: Any = parse(listed.encode(), f"--grid {text}")
    if not key.strip() or not node.value:
        raise UserError(f"--grid {text}: write KEY=V1,V2, such as learning_rate=0.01,0.1.")
    spans = (listed[item.start_mark.index : item.end_mark.index] for item in node.value)
    return key.strip(), list(dict.fromkeys(spans))


def expand(grid: Sequence[str]) -> list[dict[str, str]]:
    axes = dict(map(_axis, grid))
    if len(axes) < len(grid):
        raise UserError("Two --grid options have the same key. List all its values in one.")
    if (count := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise UserError(
            f"The grid has {count:,} points, and the limit is {MAX_POINTS:,}. Use fewer values."
        )
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def folder_name(point: dict[str, str]) -> str:
    text = ",".join(f"{key}={value}" for key, value in point.items()) or "run"
    safe = re.sub(r"[^\w.,=+-]+", "_", text)[:120]
    return text if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"

"""How a table's columns and their values map to a model's units."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from mfng.coding.bins import Bins, learn_bins
from mfng.errors import UserError
from mfng.model import Layer, Model, history, visible_layers
from mfng.tables.survey import Survey, column_cells, known_numbers
from mfng.tables.table import Table, Value, spell
from mfng.units import one_hot_sizes
from mfng.units.groups import data_width, state_places

Kind: TypeAlias = Literal["binary", "categorical", "real"]

BINARY_PAIRS: list[list[Value]] = [[0.0, 1.0], [-1.0, 1.0]]  # these mean the same in any file
_OPPOSITES = [("no", "yes"), ("false", "true")]


@dataclass
class Column:
    """How one unit is written in the data.

    `values` has the data's value for each state, and `spellings` their text where it is not
    plain. A real unit is (value - `center`) / `scale`. In the training file, which had
    `file_width` columns, this one was at `position`. `frame_type` is set if that was a DataFrame.
    A count is a real column that is `whole`. A categorical column with `bins` holds numbers, and
    its `values` are the bins' means. A real one with `bins` is the same, with its own numbers as
    codes, as `measured` makes it.
    """

    kind: Kind
    values: list[Value] = field(default_factory=list)
    spellings: list[str] = field(default_factory=list)
    name: str | None = None
    position: int = 0
    file_width: int = 0
    center: float = 0.0
    scale: float = 1.0
    frame_type: dict[str, Any] | None = None
    whole: bool = False
    bins: Bins | None = None

    def __post_init__(self) -> None:
        if isinstance(self.bins, dict):  # as it was stored
            self.bins = Bins(**self.bins)

    @property
    def has_words(self) -> bool:
        return any(isinstance(value, str) for value in self.values)


def _plain_columns(layer: Layer) -> list[dict[str, Any]]:
    kind, counts = layer.units.value_kind, layer.units.count_levels(layer.size)
    if kind == "count":
        return [{"kind": "real", "whole": True}] * layer.size
    if (sizes := one_hot_sizes(layer.units)) is not None:
        kind, counts = "binary", [2] * sizes.sum()
    return [
        {"kind": kind, "values": list(map(float, range(x)))} for x in counts or [0] * layer.size
    ]


def is_measured(column: Column) -> bool:
    """Whether a state tells only roughly what the cell holds, or a best guess may be no state."""
    return column.bins is not None and not column.bins.are_levels


def measured(columns: list[Column]) -> list[Column]:
    """For codes in which the numbers themselves stand in place of their bins."""
    return [
        replace(x, kind="real", values=[], spellings=[], whole=x.bins.step > 0 == x.bins.step % 1)
        if x.bins and is_measured(x)
        else x
        for x in columns
    ]


def measure(
    columns: list[Column], codes: np.ndarray, seed: int, levels: bool = False
) -> np.ndarray:
    """Such codes, with a number drawn from each bin. With ``levels``, these become numbers too."""
    generator = np.random.default_rng([seed, 6])
    codes = codes.astype(float) if any(column.bins for column in columns) else codes
    for index, column in enumerate(columns):
        if column.bins and (levels or is_measured(column)):
            codes[:, index] = column.bins.draw(codes[:, index], generator)
    return codes


def model_columns(model: Model) -> list[Column]:
    """Until a model has met data: 0/1, category numbers from 0, and real values."""
    columns: list[Any] = history(model).coding or [
        column for layer in visible_layers(model) for column in _plain_columns(layer)
    ]
    return [
        replace(Column("real", position=index, file_width=len(columns)), **column)
        for index, column in enumerate(columns)
    ]


def column_layers(model: Model) -> list[Layer]:
    """For each column of the data, its layer."""
    return [x for x in visible_layers(model) for _ in range(data_width(x.units, x.size))]


def state_columns(model: Model, column: int) -> tuple[Layer, slice]:
    """Where a column of the data lies in the state. A binary one has a single place."""
    layers, own = column_layers(model), model_columns(model)[column]
    layer = layers[column]
    first = state_places(layer.units, layer.size)[column - layers.index(layer)]
    is_spread = own.kind == "categorical" and layer.units.columns_per_unit > 1
    return layer, slice(first, first + (len(own.values) if is_spread else 1))


def file_order(columns: list[Column]) -> np.ndarray:
    """The units, in the order of their columns in the training file."""
    return np.argsort([column.position for column in columns])


def column_labels(columns: list[Column]) -> list[str]:
    return [column.name or str(column.position + 1) for column in columns]


def match_columns(table: Table, columns: list[Column], is_learned: bool) -> Table:
    """The table with one column in use for each unit: by name if both sides have names."""
    names, positions = [x.name for x in columns], [x.position for x in columns]
    in_use = table.columns.tolist()
    if table.names and any(names):
        unnamed = [i for i, name in enumerate(table.names) if not name]
        absent = [
            x.name or f"(unnamed, number {x.position + 1})"
            for x in columns
            if not (table.has_column(x.name) if x.name else x.position in unnamed)
        ]
        if absent:
            raise UserError(
                f"{table.source} lacks the model's column '{absent[0]}'"
                + (f" and {len(absent) - 1} more" if absent[1:] else "")
                + ". Add it, with empty cells if it is unknown, or correct the header."
            )
        chosen = [table.find_column(x.name) if x.name else x.position for x in columns]
        for column in sorted(table.declined.intersection(chosen))[:1]:
            raise UserError(
                f"{table.source}: the model needs {table.name_column(column)}, which columns or "
                "drop leaves out. Keep it, with empty cells if it is to count as unknown."
            )
    elif (
        is_learned
        and table.cells.shape[1] == columns[0].file_width
        and set(positions) <= set(in_use)
    ):
        chosen = positions
    else:
        # A separator at the end of every row makes an empty last column.
        while len(in_use) > len(columns) and np.isnan(column_cells(table, len(in_use) - 1)).all():
            in_use.pop()
        if len(in_use) != len(columns):
            remedy = "Transpose it" if len(table) == len(columns) else "Change one to fit"
            remedy = table.remedy_for_shape if table.shape else remedy
            raise UserError(
                f"{table.source} has {len(in_use)} columns, but the model has {len(columns)} "
                f"visible units. {remedy}, or choose columns with columns or drop."
            )
        chosen = np.array(in_use)[np.argsort(file_order(columns))].tolist()
    if unused := sorted(set(in_use) - set(chosen)):
        more = f" and {len(unused) - 1} more" if unused[1:] else ""
        table.note(f"the model does not use {table.name_column(unused[0])}{more}")
    return table.with_columns(chosen)


def in_order(values: set[Value]) -> list[Value]:
    return sorted(values, key=lambda value: (isinstance(value, str), value))


def _binary_values(seen: set[Value], usual: list[Value]) -> list[Value]:
    for pair in [usual, *BINARY_PAIRS]:
        if seen <= set(pair):
            return pair
    # With more values than two, the usual pair is what the refusal will name.
    return (in_order(seen) * 2)[:2] if len(seen) <= 2 else usual


def _categories(seen: set[Value], from_zero: list[Value], has_zero: bool) -> list[Value]:
    """Numbers count from 0, or from 1 if no column holds a 0."""
    count = len(from_zero)
    from_one: list[Value] = [float(value + 1) for value in range(count)]
    for option in [from_zero, from_one] if has_zero else [from_one, from_zero]:
        if seen <= set(option):
            return option
    if len(seen) == count or any(isinstance(value, str) for value in seen):
        return (in_order(seen) * count)[:count]  # spare states stand for values again
    return from_zero


def respell(values: list[Value], known: dict[float, str]) -> list[str]:
    """The text for each value, or nothing if all are plain."""
    for text in known.values():  # a constant column shows only one of its two words
        for pair in _OPPOSITES:
            if text.lower() in pair:
                case = str.upper if text.isupper() else str.title if text.istitle() else str.lower
                known = {float(state): case(word) for state, word in enumerate(pair)} | known
    spellings = [known.get(x, spell(x)) if isinstance(x, float) else x for x in values]
    return [] if spellings == list(map(spell, values)) else spellings


def frame_type(table: Table, position: int) -> dict[str, Any] | None:
    """The type of a DataFrame's column, in terms that JSON can hold."""
    if table.frame is None:
        return None
    series = table.frame.iloc[:, position]
    kind: dict[str, Any] = {"label": str(series.name), "dtype": str(series.dtype)}
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return kind | {"holds": pd.api.types.infer_dtype(series)}
    declared = series.cat.categories
    plain = [x if isinstance(x, str | int | float) else str(x) for x in declared.tolist()]
    return kind | {"categories": plain, "ordered": bool(series.cat.ordered)}


def _learn_bins(table: Table, surveys: list[Survey], plain: list[Column]) -> dict[int, Bins]:
    indices, learned = [i for i, x in enumerate(table.columns) if x in table.bins], {}
    for index, (values, weights) in zip(
        indices, known_numbers(table, surveys, indices), strict=True
    ):
        edges, column = table.bins[table.columns[index]], plain[index]
        if not len(values) or column.kind != "categorical" or len(column.values) != len(edges) + 1:
            raise UserError(
                f"{table.source}: {table.name_column(table.columns[index])} is cut into "
                f"{len(edges) + 1} bins, so it needs values, and a unit of as many categories."
            )
        learned[index] = learn_bins(edges, values, weights)
    return learned


def learn_columns(table: Table, surveys: list[Survey], plain: list[Column]) -> list[Column]:
    """The training data's coding."""

    def any_holds(kind: Kind, value: float) -> bool:
        pairs = zip(surveys, plain, strict=True)
        return any(x.kind == kind and value in (seen.values or ()) for seen, x in pairs)

    usual, has_zero, learned = (
        BINARY_PAIRS[any_holds("binary", -1)],
        any_holds("categorical", 0),
        [],
    )
    bins = _learn_bins(table, surveys, plain)
    for index, (seen, column) in enumerate(zip(surveys, plain, strict=True)):
        position, values = int(table.columns[index]), column.values
        if index in bins:
            values = list(bins[index].means)
        elif column.kind == "binary" and seen.values is not None:
            values = _binary_values(seen.values, usual)
        elif column.kind == "categorical" and seen.values:
            values = _categories(seen.values, values, has_zero)
        column = Column(
            column.kind,
            values,
            respell(values, table.spellings.get(position, {})),
            table.names[position] or None if table.names else None,
            position,
            table.cells.shape[1],
            whole=column.whole,
            bins=bins.get(index),
        )
        if column.name:
            column.frame_type = frame_type(table, position)
            table.find_column(column.name)  # refuses a name that is there twice
        learned.append(column)
    recoded = [x for x in learned if x.kind == "binary" and x.values not in BINARY_PAIRS]
    if numeric := [x for x in recoded if isinstance(x.values[0], float) and len(set(x.values)) > 1]:
        table.note(
            f"in {table.name_column(numeric[0].position)}, {spell(numeric[0].values[0])} is off "
            f"and {spell(numeric[0].values[1])} is on"
            + (f"; likewise in {len(numeric) - 1} more" if numeric[1:] else "")
        )
    return learned

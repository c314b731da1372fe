"""mfng.sample."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pydantic

from mfng.coding.columns import model_columns
from mfng.coding.held import read_held
from mfng.coding.rows import Rows
from mfng.coding.values import to_frame, to_table
from mfng.component import Count, Natural, Positive, checked
from mfng.datasets.sources import as_dataset
from mfng.energy.checks import check_model
from mfng.errors import UserError
from mfng.formats import SAMPLE_WRITERS
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.inference.files import refuse_words_in_array, write_samples
from mfng.model import Arrays, Model, history
from mfng.sampling.draw import DEFAULT_STEPS, decode, draw_states
from mfng.storage.outputs import PICTURE_SUFFIXES, check_output
from mfng.storage.tables import TABLE_SUFFIXES
from mfng.tables.table import table_of

MAX_PICTURED = 2500


class _Heated(Model):
    """Another model's energy, divided by a temperature."""

    def __init__(self, model: Model, temperature: float) -> None:
        super().__init__(model.layers, model.dtype)
        self.params, self.offsets = model.params, model.offsets
        history(self).starts = history(model).starts
        self.inner, self.temperature = model, temperature

    def energy(self, state: Tree) -> Tensor:
        return self.inner.energy(state) / constant(self.temperature, self.dtype)


def _read_given(model: Model, given: Any) -> tuple[Arrays | None, Any]:
    """The states to hold, and the index of the rows that they came from."""
    given = given.dropna().to_dict() if isinstance(given, pd.Series) else given
    if given is None or isinstance(given, Mapping):
        return read_held(model, given.items()) if given else None, None
    if isinstance(given, pd.DataFrame) and all(isinstance(name, str) for name in given):
        present = {name.strip().casefold() for name in given}
        names = [x.name for x in model_columns(model) if x.name]
        given = given.assign(**{x: np.nan for x in names if x.casefold() not in present})
    table = table_of(as_dataset(given)).with_blank_rows()
    return Rows(table, model, ticks=False).states(slice(None)), to_frame(table).index


@checked
def sample(
    model: Model,
    n: Annotated[Count, pydantic.Field(le=10**7)],
    given: Any = None,
    temperature: Positive = 1,
    thin: Count | None = None,
    seed: Natural = 0,
    *,
    steps: Count = DEFAULT_STEPS,
    out: Path | None = None,
) -> Any:
    """Draw rows from a model, in the columns, values and types of its training data.

    Returns a DataFrame if those columns had names, and an array otherwise.

    Args:
        model: It is left as it is.
        n: How many.
        given: Cells to hold: {column: value}, with columns by name or by number from 1. Or rows
            with gaps, in any form of data; each is completed n times, under its own index.
        temperature: Sample from exp(-E / temperature), over all units.
        thin: Take many samples from each chain, this many sweeps apart. It is faster, but they
            are no longer independent. By default each sample has a chain of its own.
        seed: Decides all draws.
        steps: Sweeps before a chain's first sample.
        out: Write a table, an array, a picture or FASTA, by this file's extension, and return
            nothing.

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": ["yes", "no"] * 50, "sky": ["grey", "blue"] * 50})
        >>> model = mfng.BoltzmannMachine(2)
        >>> lines = mfng.Trainer(mfng.datasets.Array(frame), model, updates=200).train()
        >>> mfng.sample(model, 50, given={"rain": "yes"}, steps=10).sky.mode()[0]
        'grey'
    """
    given = as_dataset(given) if isinstance(given, str | Path) else given
    columns, is_picture = model_columns(model), out and out.suffix.lower() in PICTURE_SUFFIXES
    if out:
        check_output(out, (*TABLE_SUFFIXES, *PICTURE_SUFFIXES, *SAMPLE_WRITERS), model, given)
        refuse_words_in_array(out, columns)
    special = out and SAMPLE_WRITERS.get(out.suffix.lower())
    write = special and special(out, model)
    if is_picture and n > MAX_PICTURED:
        raise UserError(
            f"A picture holds at most {MAX_PICTURED} samples. Lower -n, or write a table."
        )
    held, index = _read_given(model, given)
    check_model(model)
    source = model if temperature == 1 else _Heated(model, temperature)
    codes = decode(model, draw_states(source, n, steps, seed, held, thin))
    if out is None:
        table = to_table(columns, codes)
        is_indexed = index is not None and isinstance(table, pd.DataFrame)
        return table.set_axis(index.repeat(n)) if is_indexed else table
    if write:
        return write(codes)
    if not is_picture:
        return write_samples(out, columns, codes)
    from mfng.plots import pictures, style  # matplotlib takes a second to import

    return style.save(pictures.rows_figure(model, codes, "Samples"), out)

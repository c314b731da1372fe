"""The log-likelihood: exact where that is affordable, and otherwise checked estimates."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import pytensor.tensor as pt

from mfng.coding.rows import Rows
from mfng.component import Component, Count, Natural, Positive
from mfng.datasets.sources import as_dataset
from mfng.energy.checks import check_model, check_on_data
from mfng.energy.graph import energy_graph
from mfng.errors import UserError
from mfng.evaluation.ais import PartitionEstimator, plan
from mfng.evaluation.conditional import Inputs, anneal_rows
from mfng.evaluation.exact import Enumeration
from mfng.evaluation.result import Evaluation, only_log_z
from mfng.evaluation.verdict import MAX_STDERR
from mfng.graph.function import Function, compute, constant
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Layer, Model, arrays_of, copy_model, input_layers, set_arrays
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import BaseArrays
from mfng.sampling.bounds import MeanFieldBound
from mfng.sampling.chains import needs_sampling
from mfng.sampling.draw import draw_states
from mfng.tables.table import Table, table_of
from mfng.units import has_base_measure

AFFORDABLE_UNITS = 1e9  # states times units: some tens of seconds
MAX_STATES = 2**36
CHUNK_ROWS = 1000
_BASE_ROWS = 2000
_REPEATS = 4  # of the longest run, at the default target


@dataclass
class Settings(Component):
    method: Literal["auto", "exact", "ais"] = "auto"
    hidden: Literal["auto", "exact", "mean_field", "ais"] = "auto"
    chains: Annotated[Count, pydantic.Field(ge=2, le=10**6)] = 128
    steps: Count = 2000
    max_steps: Count = 32000
    clamped_steps: Count = 1000
    seed: Natural = 0
    target_error: Annotated[Positive, pydantic.Field(ge=0.001)] = MAX_STDERR
    repeats: Annotated[Count, pydantic.Field(le=10**5)] | None = None


def log_base_measure(layers: list[Layer], data: Arrays) -> np.ndarray:
    """Of each row's observed cells."""
    parts = {
        x.name: x.units.log_base_measure(constant(data[x.name], "float64"))
        for x in layers
        if has_base_measure(x.units)
    }
    total = np.zeros(len(data[layers[0].name]))
    for name, terms in compute(parts).items() if parts else ():
        total += np.where(np.isnan(data[name]), 0, terms).sum(axis=1)
    return total


class Evaluator:
    """Works on its own copies of a model, and keeps its compiled functions between calls."""

    @exclusive()
    def __init__(self, model: Model, settings: Settings) -> None:
        check_model(model)
        self.settings = settings
        self.fast, self.precise = copy_model(model, "float32"), copy_model(model, "float64")
        self.estimator = PartitionEstimator(self.fast)
        self.enumeration = functools.cache(functools.partial(Enumeration, self.precise))
        self._mean_field = functools.cache(functools.partial(MeanFieldBound, self.fast, True))
        self._clamped = functools.cache(self._build_clamped)

    def load(self, model: Model) -> None:
        arrays = arrays_of(model)
        set_arrays(self.fast, arrays)
        set_arrays(self.precise, arrays)

    def is_exact(self, choice: str, enumeration: Enumeration, rows: int, option: str) -> bool:
        if choice == "exact" and enumeration.count * rows > MAX_STATES:
            units = sum(layer.size for layer in enumeration.listed)
            raise UserError(
                f"{option} exact would enumerate {units} units, which is too many. Use ais."
            )
        work = enumeration.count * rows * enumeration.width
        return choice == "exact" or (
            choice == "auto" and (enumeration.count == 1 or work <= AFFORDABLE_UNITS)
        )

    @exclusive()
    def partition(self, rows: Rows | Arrays | None) -> Evaluation:
        """AIS fits its base to the rows or visible states, and starts its reverse from them."""
        if inputs := input_layers(self.fast):
            raise UserError(
                f"This model is conditional on '{inputs[0].name}', so it has a log Z for each row. "
                "Give it data."
            )
        settings, enumeration = self.settings, self.enumeration()
        if self.is_exact(settings.method, enumeration, 1, "method"):
            return only_log_z(float(enumeration()[0]))
        if rows is None:
            states = draw_states(self.fast, settings.chains, seed=settings.seed)
        else:
            data = rows.states(rows.table.spread(_BASE_ROWS)) if isinstance(rows, Rows) else rows
            states, _ = self._mean_field(any(np.isnan(x).any() for x in data.values()))(data)
        repeats = settings.repeats or math.ceil(
            _REPEATS * (MAX_STDERR / settings.target_error) ** 2
        )
        lengths = plan(settings.steps, settings.max_steps, repeats)
        return self.estimator.estimate(
            states, settings.chains, lengths, settings.target_error, settings.seed
        )

    def _partition_by_rows(self, rows: Rows) -> tuple[Evaluation, np.ndarray]:
        settings, enumeration, data = self.settings, self.enumeration(), rows.states(slice(None))
        inputs = Inputs(self.fast, data, rows.table.row_weights)
        if self.is_exact(settings.method, enumeration, len(inputs.counts), "method"):
            log_z = enumeration(inputs.distinct)
            return only_log_z(float(inputs.shares @ log_z)), log_z[inputs.place]
        result, log_z = anneal_rows(
            self.estimator.annealer,
            inputs,
            self._mean_field(rows.missing)(data)[0],
            settings.chains,
            plan(settings.steps, settings.max_steps, 1),
            settings.target_error,
            settings.seed,
        )
        return result, log_z[inputs.place]

    def _build_clamped(self, missing: bool) -> tuple[Annealer, Function]:
        annealer, graph = Annealer(self.fast, True, missing), energy_graph(self.fast)
        naturals = {
            f"{name}/{index}": pt.fill(graph.state[name], x)
            for name in annealer.free
            for index, x in enumerate(graph.natural[name])
        }
        return annealer, Function(list(graph.state.values()), naturals)

    def _clamped_ais(self, data: Arrays, missing: bool, first_row: int) -> np.ndarray:
        """One run a row (the centering paper's equation 11), from the mean-field solution,
        heated so that it covers more than one mode."""
        annealer, naturals = self._clamped(missing)
        means, _ = self._mean_field(missing)(data)
        values, counts = iter(naturals.evaluate(*means.values())), energy_graph(self.fast).natural
        base: BaseArrays = {n: tuple(next(values) / 2 for _ in counts[n]) for n in annealer.free}
        seed = (self.settings.seed, 0, first_row)
        state, log_z = annealer.begin(len(next(iter(data.values()))), base, seed, data)
        return (
            log_z + annealer.run(state, schedule(self.settings.clamped_steps), base, seed, data)[1]
        )

    def _unnormalized(self, rows: Rows) -> tuple[np.ndarray, str]:
        choice, enumeration = self.settings.hidden, self.enumeration(True, rows.missing)
        batches = rows.batches(CHUNK_ROWS)
        nothing_free = not enumeration.summed and not enumeration.listed
        if nothing_free or self.is_exact(choice, enumeration, len(rows), "hidden"):
            return np.concatenate([enumeration(data) for data in batches]), "exact"
        if choice == "ais" or (
            choice == "auto" and needs_sampling(energy_graph(self.fast), rows.missing)
        ):
            parts = [self._clamped_ais(data, rows.missing, i) for i, data in enumerate(batches)]
            return np.concatenate(parts), "ais"
        bounds = [self._mean_field(rows.missing)(data)[1] for data in batches]
        return np.concatenate(bounds), "mean_field"

    @exclusive()
    def evaluate(self, rows: Rows | None, partition: Evaluation | None = None) -> Evaluation:
        if rows is None:
            return partition or self.partition(None)
        check_on_data(self.precise, rows.states(rows.table.spread(256)))
        per_row, hidden = self._unnormalized(rows)
        if input_layers(self.fast):
            partition, log_z = self._partition_by_rows(rows)
        else:
            partition = partition or self.partition(rows)
            log_z = np.array(partition.log_z)
        per_row = per_row + rows.log_jacobians() - log_z
        if any(has_base_measure(x.units) for x in rows.layers):
            per_row += np.hstack(
                [log_base_measure(rows.layers, x) for x in rows.batches(CHUNK_ROWS)]
            )
        mean, doubts = rows.mean(per_row), partition.doubts
        if not math.isfinite(mean) and not doubts:
            doubts = ("the likelihood is not finite",)
        found = replace(partition, log_likelihood=mean, rows=len(per_row), per_row=per_row)
        found = replace(found, hidden_method=hidden, is_lower_bound=hidden == "mean_field")
        return replace(found, reliable=not doubts, doubts=doubts)

    def evaluate_table(self, table: Table | None) -> Evaluation:
        """`per_row` lines up with the source: a wholly empty row is certain, and scores 0."""
        if table is None:
            return self.evaluate(None)
        rows = Rows(table, self.fast)
        result, every = self.evaluate(rows), rows.table.with_blank_rows().rows
        per_row = np.zeros(len(every))
        per_row[np.isin(every, rows.table.rows)] = result.per_row
        return replace(result, per_row=per_row)


def evaluate(model: Model, data: Any = None, **settings: Any) -> Evaluation:
    """The log-likelihood: exact where that is affordable, and otherwise a checked estimate.

    It is conditional on the model's inputs, if it has any.

    Args:
        model: It is left as it is.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset. Without it, only log Z
            is found.
        **settings: `method`, for log Z: "auto", "exact" or "ais". `hidden`, for the sum over
            hidden units: those, or "mean_field". `chains` (128) in each direction of AIS. `steps`
            (2000) and `max_steps` (32000), the temperatures of its first and longest run.
            `target_error` (0.1), the standard error of log Z at which to stop. `repeats`, the most
            runs of that length: 4, or more for a lower target. `clamped_steps` (1000), the
            temperatures for hidden="ais". `seed` (0).

    Example:
        >>> import mfng, numpy as np
        >>> round(mfng.evaluate(mfng.BoltzmannMachine(3), np.eye(3)).log_likelihood, 3)  # log 1/8
        -2.079
    """
    evaluator = Evaluator(model, Settings(**settings))
    return evaluator.evaluate_table(None if data is None else table_of(as_dataset(data)))

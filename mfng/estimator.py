"""A scikit-learn estimator. It needs the extra `sklearn`."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mfng.coding.columns import BINARY_PAIRS
from mfng.coding.features import feature_names, hidden_layer
from mfng.coding.rows import Rows
from mfng.config.saved import model_from_archive
from mfng.datasets.sources import Array
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.fitting.kinds import Plan, plan_columns
from mfng.fitting.recipe import Loaded, Recipe
from mfng.inference.impute import impute
from mfng.inference.sample import sample
from mfng.inference.transform import transform
from mfng.model import Model, arrays_of, copy_model, set_arrays
from mfng.sampling.draw import DEFAULT_STEPS
from mfng.storage.archive import archive_bytes, read_archive, strip_prefix, with_prefix
from mfng.storage.describe import describe_model
from mfng.tables.survey import survey
from mfng.tables.table import Binarize, Table, table_of
from mfng.training.loop import Loop
from mfng.training.schedules import Constant
from mfng.training.session import train_further
from mfng.training.trainer import Trainer

__all__ = ["BoltzmannEstimator"]

_AIS_START_ROWS = 500


class BoltzmannEstimator(TransformerMixin, DensityMixin, BaseEstimator):
    """An RBM, a DBM or a pairwise model, trained as `mfng fit` trains one, with given settings.

    Columns of 0/1 or -1/1 are binary, columns of text or of pandas' category type are categorical,
    and others are real. NaN is a missing cell. Methods take `X`, which is an array, a sparse matrix
    or a DataFrame, and ignore `y`.

    Args:
        hidden: The size of the hidden layer, or of several, or () for a pairwise model.
        updates: The length of `fit`.
        learning_rate: It falls to zero over `fit`.
        l1: The strength of Σ|W|.
        l2: The strength of ΣW².
        batch_size: Rows an update.
        binarize: "threshold" or "sample", for grey values.
        ais_steps: Temperatures behind `score_samples`, where log Z cannot be enumerated.
        random_state: Decides all draws.

    Attributes:
        model_: After fitting, the `mfng.Model`.

    Example:
        >>> import numpy as np
        >>> from mfng.estimator import BoltzmannEstimator
        >>> BoltzmannEstimator(hidden=2, updates=10).fit_transform(np.eye(4)).shape
        (4, 2)
    """

    def __init__(
        self,
        hidden: int | Sequence[int] = 64,
        *,
        updates: int = 2000,
        learning_rate: float = 0.03,
        l1: float = 1e-4,
        l2: float = 1e-5,
        batch_size: int = 128,
        binarize: Binarize = None,
        ais_steps: int = 2000,
        random_state: Any = None,
    ) -> None:
        self.hidden, self.updates, self.learning_rate = hidden, updates, learning_rate
        self.l1, self.l2, self.batch_size, self.binarize = l1, l2, batch_size, binarize
        self.ais_steps, self.random_state = ais_steps, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _data(self, X: Any, reset: bool = False) -> Array:
        is_frame = isinstance(X, pd.DataFrame)
        if is_frame and any(kind.kind not in "biuf" for kind in X.dtypes):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            checked = validate_data(self, X, reset=reset, **options)
            X = X if is_frame else checked
        return Array(X, binarize=self.binarize)

    def _plan(self, table: Table) -> Plan:
        # Whole numbers are not taken for categories: another fold may hold other ones.
        real = [
            i + 1
            for i, seen in enumerate(survey(table))
            if i not in table.words.keys() | table.categories.keys() | table.formats.keys()
            and not any(seen.values is not None and seen.values <= set(x) for x in BINARY_PAIRS)
        ]
        categorical = [i + 1 for i in table.categories]
        return plan_columns(table, categorical, real, keep_all=True, pairwise=not self._sizes())

    def _sizes(self) -> tuple[int, ...]:
        return () if self.hidden is None else tuple(np.atleast_1d(self.hidden).tolist())

    def _trainer(self, plan: Plan, **settings: Any) -> Trainer:
        recipe = Recipe(self._sizes(), self.updates, self.l1, self.l2, self.learning_rate)
        settings["batch_size"] = self.batch_size
        return recipe.trainer(Loaded(plan.table), plan, self._seed, **settings)

    def _reset(self, X: Any) -> Plan:
        plan = self._plan(table_of(self._data(X, reset=True)))
        self._seed = self._new_seed()
        self._kinds, self._levels = plan.kinds, plan.levels
        return plan

    def _new_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _keep(self, run: Loop) -> Self:
        self.model_, rows = run.trainer.model, run.batches.rows
        set_arrays(self.model_, arrays_of(self.model_))  # off the device
        self._state, self._update = run.step.state(), run.update
        self._starts = rows.states(rows.table.spread(_AIS_START_ROWS))
        self._cache: dict[str, Any] = {}
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train a new model on ``X``. ``y`` is ignored."""
        run = Loop(self._trainer(self._reset(X)), None)
        train_further(run, self.updates)
        run.step.feed.release()
        return self._keep(run)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One pass over ``X`` at a constant rate. The first call decides the kinds of unit.
        ``y`` is ignored.
        """
        run: Any
        if not hasattr(self, "model_"):
            run = Loop(
                self._trainer(self._reset(X), schedule=Constant()), None, rows_may_change=True
            )
        else:
            rows, run = Rows(table_of(self._data(X)), self.model_), self._cache.get("run")
            if run is None or (rows.missing and not run.step.has_gaps):
                plan = Plan(rows.table, self._kinds, self._levels)
                trainer = self._trainer(plan, schedule=Constant(), model=copy_model(self.model_))
                run = Loop(trainer, None, rows_may_change=True)
                run.step.restore(self._state)
                run.update = run.last_line_update = self._update
            run.step.feed.use(rows)
        train_further(run, run.batches.per_epoch)
        self._keep(run)
        self._cache["run"] = run
        return self

    def _fitted(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def transform(self, X: Any) -> np.ndarray:
        """The last hidden layer's mean-field activations, for each row of ``X``."""
        return np.asarray(transform(self._fitted(), self._data(X)))

    def impute(self, X: Any, draws: int | None = None) -> Any:
        """``X`` with its gaps filled by best guesses, or a list of ``draws`` sampled copies."""
        model, data = self._fitted(), self._data(X)
        return impute(model, data if self.binarize else data.data, draws, self._new_seed())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns. ``input_features`` are only checked."""
        layer = hidden_layer(self._fitted())
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(feature_names(layer), object)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row of ``X`` in nats, as `mfng.evaluate` finds it."""
        model = self._fitted()
        rows = Rows(table_of(self._data(X)), model)
        if "partition" not in self._cache:
            settings = Settings(
                chains=64, steps=self.ais_steps, max_steps=self.ais_steps, repeats=1
            )
            evaluator = Evaluator(self.model_, settings)
            self._cache |= {"evaluator": evaluator, "partition": evaluator.partition(self._starts)}
        return np.asarray(self._cache["evaluator"].evaluate(rows, self._cache["partition"]).per_row)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows of ``X``. ``y`` is ignored."""
        return float(self.score_samples(X).mean())

    def sample(
        self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, steps: int = DEFAULT_STEPS
    ) -> Any:
        """``n_samples`` rows as `fit` got them, each after ``steps`` sweeps. ``given`` holds
        columns, by name or by index, at values.
        """
        held = {key if isinstance(key, str) else key + 1: x for key, x in (given or {}).items()}
        table = sample(self._fitted(), n_samples, held, seed=self._new_seed(), steps=steps)
        is_named = hasattr(self, "feature_names_in_")
        return table.set_axis(self.feature_names_in_, axis=1) if is_named else table

    def __getstate__(self) -> dict[str, Any]:
        """The model travels in mfng's own versioned format, not as pickled graphs."""
        state = dict(super().__getstate__())
        if "model_" in state:
            header, arrays = describe_model(state["model_"])
            arrays |= with_prefix(state.pop("_state"), "state/")
            state |= {"model_": archive_bytes(header, arrays), "_cache": {}}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            header, arrays = read_archive(io.BytesIO(state["model_"]), "Fit it again.")
            model = model_from_archive(header, arrays, "the estimator")
            state = state | {"model_": model, "_state": strip_prefix(arrays, "state/")}
        super().__setstate__(state)

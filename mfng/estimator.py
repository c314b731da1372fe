"""A scikit-learn estimator. It needs the extra `sklearn`."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from mfng.config.saved import model_from_archive
from mfng.datasets.columns import BINARY_PAIRS, file_order, model_columns
from mfng.datasets.features import feature_names, features, hidden_layer
from mfng.datasets.given import read_given
from mfng.datasets.rows import Rows
from mfng.datasets.sources import Array
from mfng.datasets.survey import survey
from mfng.datasets.table import Binarize, Table
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.fitting.kinds import Plan, plan_columns
from mfng.fitting.recipe import Loaded, Recipe
from mfng.sampling.draw import DEFAULT_STEPS, decode, draw_states
from mfng.storage.answers import to_values
from mfng.storage.archive import archive_bytes, read_archive, strip_prefix, with_prefix
from mfng.storage.describe import describe_model
from mfng.training.run import Run
from mfng.training.schedules import Constant

__all__ = ["BoltzmannEstimator"]

_AIS_START_ROWS = 500


class BoltzmannEstimator(TransformerMixin, DensityMixin, BaseEstimator):
    """An RBM, a DBM or a pairwise model, trained as `mfng fit` trains one, with given settings.

    `hidden` is a size, several, or () for a pairwise model. Columns of 0/1 or -1/1 are binary,
    columns of text or of pandas' category type are categorical, and others are real. NaN is a
    missing cell. After fitting, `model_` is the `mfng.Model`.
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

    def _table(self, X: Any, reset: bool = False) -> Table:
        if isinstance(X, pd.DataFrame) and any(kind.kind not in "biuf" for kind in X.dtypes):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(
                self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
            )
        table = Array(X, binarize=self.binarize)._table
        names = getattr(self, "feature_names_in_", None)
        return replace(
            table, source="X", names=None if names is None else [name.strip() for name in names]
        )

    def _plan(self, X: Any, table: Table) -> Plan:
        kinds = list(X.dtypes) if isinstance(X, pd.DataFrame) else []
        categorical = [
            i + 1 for i, kind in enumerate(kinds) if isinstance(kind, pd.CategoricalDtype)
        ]
        # Whole numbers are not taken for categories: another fold may hold other ones.
        real = [
            i + 1
            for i, seen in enumerate(survey(table))
            if i not in table.words
            and i + 1 not in categorical
            and not any(seen.values is not None and seen.values <= set(x) for x in BINARY_PAIRS)
        ]
        return plan_columns(table, categorical, real, keep_all=True, pairwise=not self._sizes())

    def _sizes(self) -> tuple[int, ...]:
        return () if self.hidden is None else tuple(np.atleast_1d(self.hidden).tolist())

    def _start(self, plan: Plan, partial: bool = False, **settings: Any) -> Run:
        recipe = Recipe(self._sizes(), self.updates, self.l1, self.l2, self.learning_rate)
        settings["batch_size"] = self.batch_size
        settings |= {"schedule": Constant()} if partial else {}
        trainer = recipe.trainer(Loaded(plan.table), plan, self._seed, **settings)
        return Run(trainer, None, rows_may_change=partial)

    def _keep(self, run: Run, table: Table) -> None:
        run._check_health()
        run._read_logged()
        self.model_ = run.trainer.model
        self.model_._set_arrays(self.model_._get_arrays())
        self._state, self._update = run._step.state(), run.update
        self._starts = run._batches.rows.states(table.spread(_AIS_START_ROWS))
        self._cache: dict[str, Any] = {}

    def _reset(self, X: Any) -> Plan:
        plan = self._plan(X, self._table(X, reset=True))
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self._kinds, self._levels = plan.kinds, plan.levels
        return plan

    def fit(self, X: Any, y: Any = None) -> Self:
        plan = self._reset(X)
        run = self._start(plan)
        while not run.finished:
            run._advance()
        self._keep(run, plan.table)
        run._step.feed.release()
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One pass over ``X`` at a constant rate. The first call decides the kinds of unit."""
        if not hasattr(self, "model_"):
            plan = self._reset(X)
            run = self._start(plan, partial=True)
        else:
            rows = Rows(self._table(X), self.model_)
            plan, last = Plan(rows.table, self._kinds, self._levels), self._cache.get("run")
            if last is not None and (last._step.context._missing or not rows.missing):
                run = last
            else:
                run = self._start(plan, partial=True, model=self.model_._copy())
                run._step.restore(self._state)
                run.update = self._update
            run._step.feed.use(rows)
        for _ in range(run._batches.per_epoch):
            run._advance()
        self._keep(run, plan.table)
        self._cache["run"] = run
        return self

    def _rows(self, X: Any) -> Rows:
        check_is_fitted(self, "model_")
        return Rows(self._table(X), self.model_)

    def transform(self, X: Any) -> np.ndarray:
        """The last hidden layer's mean-field activations."""
        rows = self._rows(X)
        return features(self.model_, rows, hidden_layer(self.model_))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "model_")
        _check_feature_names_in(self, input_features)
        return np.array(feature_names(hidden_layer(self.model_)), object)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood in nats, as `mfng.evaluate` finds it."""
        rows = self._rows(X)
        if "partition" not in self._cache:
            settings = Settings(chains=64, steps=self.ais_steps, max_steps=self.ais_steps)
            evaluator = Evaluator(self.model_, settings)
            self._cache |= {"evaluator": evaluator, "partition": evaluator.partition(self._starts)}
        return np.asarray(self._cache["evaluator"].evaluate(rows, self._cache["partition"]).per_row)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def sample(
        self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, steps: int = DEFAULT_STEPS
    ) -> Any:
        """Rows as `fit` got them. ``given`` holds columns, by name or by index, at values."""
        check_is_fitted(self, "model_")
        model, seed = self.model_, check_random_state(self.random_state).randint(2**31 - 1)
        pairs = [(key if isinstance(key, str) else key + 1, x) for key, x in (given or {}).items()]
        held = read_given(model, pairs) if pairs else None
        codes, columns = (
            decode(model, draw_states(model, n_samples, steps, seed, held)),
            model_columns(model),
        )
        # Only text has spellings, such as "yes" for 1.
        columns = [replace(x, values=list(x.spellings)) if x.spellings else x for x in columns]
        values = [to_values(columns[unit], codes[:, unit]) for unit in file_order(columns)]
        if hasattr(self, "feature_names_in_"):
            return pd.DataFrame(dict(zip(self.feature_names_in_, values, strict=True)))
        return np.column_stack(values)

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

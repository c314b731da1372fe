"""Choosing a recipe by the held-out likelihood: every trial goes on from the best so far."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from mfng.coding.rows import Rows
from mfng.fitting import bench, moves
from mfng.fitting.bench import Bench, Trial
from mfng.fitting.budget import Budget
from mfng.fitting.holdout import independent_scores, sample_size, split
from mfng.fitting.kinds import Plan
from mfng.fitting.moves import LONGER, SAME, Hopes, rounded
from mfng.fitting.outcome import Outcome
from mfng.fitting.recipe import Loaded, Recipe
from mfng.model import Model, history
from mfng.progress import log, quietly
from mfng.tables.table import Dataset
from mfng.training.health import Diverged
from mfng.training.trainer import Trainer

# With no time budget, work is estimated in seconds of one core, so that a seed gives one model.
_BENCH_SECONDS, _SCORE_SECONDS, _UPDATE_SECONDS, _WEIGHT_SECONDS = 4.0, 0.5, 3e-3, 4e-8
_SEARCH_SECONDS = (13, 120)  # from a small table to a large one
_LEAST_STRETCHES = 12  # that a wide table gets the time for, even so
_FIRST_UPDATES = (250, 1000)
# Shares of a time budget: for the search, for a first trial, and for building another model.
_SEARCH_SHARE, _FIRST_SHARE, _BUILDING_SHARE = 0.7, 0.04, 0.07
_LEAST_TRAINING_SHARE = 0.3  # even if building the graphs has taken the whole budget
_HOPE, _LEAST_HOPE = 0.03, 2e-4  # shares of the gain over independent columns
_SCORED_TRAINING_ROWS = 2000
_BOLD_RATE = 0.15  # for a TableMachine


def _first_recipes(plan: Plan, hidden: tuple[int, ...] | None, is_free: bool) -> list[Recipe]:
    """The penalties are priors on the weights, so they fade as the rows grow."""
    size = sample_size(plan.table)
    usual = int(np.clip(2 ** round(math.log2(min(2 * len(plan.kinds), size))), 8, 128))
    l1 = rounded((0.3 if hidden == () else 1) / size)
    plain = Recipe((usual,) if hidden is None else hidden, 0, l1, rounded(0.2 / size))
    plain = replace(plain, learning_rate=_BOLD_RATE) if plan.features else plain
    if not is_free or "real" in plan.kinds or plan.layers()[0].size == len(plan.layers()) == 1:
        return [plain]
    prior = 1 if plan.features else 3  # a feature varies more than a binary unit
    coupled = replace(plain, hidden=(usual // 2,), couplings=rounded(prior / size))
    coupled = replace(coupled, learning_rate=_BOLD_RATE)
    is_cheap = _update_seconds(coupled, plan) < 3 * _update_seconds(plain, plan)
    return [coupled, plain] if is_cheap else [plain, coupled]


def _update_seconds(recipe: Recipe, plan: Plan) -> float:
    fixed = _UPDATE_SECONDS * (2 if recipe.couplings or plan.features else 1)
    return fixed + _WEIGHT_SECONDS * recipe.weights(plan)


class Search:
    def __init__(
        self, plan: Plan, hidden: tuple[int, ...] | None, seed: int, budget: Budget
    ) -> None:
        self.plan, self.seed, self.budget = plan, seed, budget
        self.train, self.valid = split(plan.table, seed)
        is_free = hidden is None and budget.seconds is not None
        self.starts = _first_recipes(plan, hidden, is_free)
        barred = ["wider"] * (hidden is not None) + ["deeper"] * (not is_free)
        self.hopes, self.trials, self.work = Hopes(barred, {SAME: 1e9}), 0, 0.0
        self.best: Trial | None = None
        self._trained = 0.0  # the seconds of `work` that went on updates
        model = (plain := self.starts[0]).model(plan)
        self.coding = history(model).coding = Rows(plan.table, model, learn=True).coding
        self._train_rows, valid = Rows(self.train, model), Rows(self.valid, model)
        self.independent = valid.mean(independent_scores(self._train_rows, valid))
        self._benches: dict[Any, Bench] = {}
        self._building, self._scoring = _BENCH_SECONDS, _SCORE_SECONDS
        root = math.sqrt(len(plan.table) * len(plan.kinds))
        self._first_updates = int(np.clip(3 * root, *_FIRST_UPDATES))
        least = _LEAST_STRETCHES * self._first_updates * _WEIGHT_SECONDS * plain.weights(plan)
        self._allowance = max(float(np.clip(root / 4, *_SEARCH_SECONDS)), least)

    def state(self) -> dict[str, Any]:
        """With the best trial's model and scores, all that `restore` needs."""
        return {
            "starts": list(map(asdict, self.starts)),
            "hopes": vars(self.hopes),
            "trials": self.trials,
            "work": self.work,
            "trained": self._trained,
            "best": self.best and {"recipe": asdict(self.best.recipe), "work": self.best.work},
        }

    def restore(self, state: dict[str, Any], model: Model, per_row: np.ndarray) -> None:
        def recipe(fields: dict[str, Any]) -> Recipe:
            return replace(Recipe(**fields), hidden=tuple(fields["hidden"]))

        self.starts, self.hopes = list(map(recipe, state["starts"])), Hopes(**state["hopes"])
        self.trials, self.work = state["trials"], state["work"]
        self._trained = state.get("trained", 0.0)
        self.best = Trial(recipe(state["best"]["recipe"]), model, per_row, state["best"]["work"])

    def _score(self, trial: Trial) -> float:
        return float(np.average(trial.per_row, weights=self.valid.row_weights))

    def _bench(self, recipe: Recipe) -> Bench:
        if recipe.architecture not in self._benches:
            kept = self.best and self.best.recipe.architecture
            self._benches = {key: x for key, x in self._benches.items() if key == kept}
            model, before = recipe.model(self.plan), self.budget.spent()
            history(model).coding = self.coding
            trainer = replace(recipe, updates=1).trainer(
                Loaded(self.train), self.plan, self.seed, model=model
            )
            self._benches[recipe.architecture] = Bench(trainer, self.valid)
            if self.budget.seconds:
                self._building = self.budget.spent() - before
            self.work += self._building
        return self._benches[recipe.architecture]

    def _affords(self, recipe: Recipe, work: float) -> bool:
        building = self._building * (recipe.architecture not in self._benches)
        if (seconds := self.budget.seconds) is None:
            return self.work + building + work + self._scoring <= self._allowance
        is_new = self.best and recipe.architecture != self.best.recipe.architecture
        if is_new and building > _BUILDING_SHARE * seconds:
            return False
        return self.budget.spent() + building + work + self._scoring <= _SEARCH_SHARE * seconds

    def _try(self, recipe: Recipe, parent: Trial | None, work: float | None) -> float:
        """For so many seconds, or as long as a first trial. Returns the gain over the best."""
        each, seconds = _update_seconds(recipe, self.plan), self.budget.seconds
        if seconds is None:
            limits = (max(round(work / each), 1) if work else self._first_updates, math.inf)
        else:
            first = max(_FIRST_SHARE * seconds, min(self._first_updates * each, seconds / 12))
            limits = (math.inf, work) if work else (_FIRST_UPDATES[1], first)  # type: ignore[assignment]
        self.trials += 1
        try:
            with quietly():
                own = self._bench(recipe)
                before = self.budget.spent()
                trial = own.run(recipe, parent, *limits)
        except Diverged:
            log.info("%s: diverged", recipe)
            return -1.0
        if seconds is None:
            trial.work = limits[0] * each
        else:
            self._scoring = self.budget.spent() - before - trial.work
        self.work += trial.work + self._scoring
        self._trained += trial.work
        score, left = self._score(trial), tqdm.format_interval(self._seconds_left(trial))
        log.info("%s: held-out %.3f; at most about %s left", trial.recipe, score, left)
        gain = score - self._score(self.best) if self.best else math.inf
        if not math.isfinite(score):
            return -1.0
        if gain > 0:
            self.best = trial
        return gain

    def _seconds_left(self, trial: Trial) -> float:
        if self.budget.seconds:
            return max(self.budget.seconds - self.budget.spent(), 0)
        final = _BENCH_SECONDS + trial.recipe.updates * _update_seconds(trial.recipe, self.plan)
        return (max(self._allowance - self.work, 0) + final) * self.budget.spent() / self.work

    def _next_move(self, best: Trial, least: float) -> tuple[str, Recipe, float] | None:
        for move in self.hopes.ranked(least):
            recipe, work = moves.apply(move, best.recipe), best.work * (2 if move == LONGER else 1)
            if recipe and self._affords(recipe, work):
                return move, recipe, work
        return None

    def run(self) -> Iterator[None]:
        """Pauses after each trial, for the caller to save it."""
        while self.best is None:
            if self.trials == 4:
                raise Diverged(
                    "Training diverged at every rate. Look for extreme values in the data."
                )
            self._try(self.starts[0], None, None)
            rate = rounded(self.starts[0].learning_rate / 4)
            slower = [replace(recipe, learning_rate=rate) for recipe in self.starts]
            self.starts = self.starts[1:] if self.best else slower
            yield
        while self.starts:
            if self._affords(self.starts[0], self.best.work):
                self._try(self.starts[0], None, self.best.work)
            del self.starts[0]
            yield
        while True:
            scale = max(self._score(self.best) - self.independent, 0.01 * abs(self.independent))
            if (chosen := self._next_move(self.best, _LEAST_HOPE * scale)) is None:
                return
            move, recipe, work = chosen
            self.hopes.learn(move, self._try(recipe, self.best, work), _HOPE * scale)
            yield

    @quietly()
    def outcome(self) -> Outcome:
        assert self.best
        own = self._bench(self.best.recipe)
        evaluator, model = own.evaluator, self.best.model
        evaluator.load(model)
        if self.budget.seconds is None:
            evaluator.settings.steps = 2 * bench.AIS_STEPS
            evaluator.settings.max_steps = 16 * bench.AIS_STEPS
        seen = Rows(self.train.subset(self.train.spread(_SCORED_TRAINING_ROWS)), model)
        partition = evaluator.partition(seen)
        return Outcome(
            self.best.recipe,
            self.trials,
            evaluator.evaluate(own.valid, partition),
            sample_size(self.valid),
            self.independent,
            seen.mean(evaluator.evaluate(seen, partition).per_row),
            seen.mean(independent_scores(self._train_rows, seen)),
        )

    def last_trainer(self, dataset: Dataset) -> Trainer:
        """For all rows. Within a time budget it goes on from the best trial."""
        assert self.best
        recipe, seconds = (
            self.best.recipe,
            self.budget.share(0.97, self._building + self._scoring / 4),
        )
        if seconds is None:
            return recipe.trainer(dataset, self.plan, self.seed)
        owed = round(_LEAST_TRAINING_SHARE * (self.budget.seconds or 0) - self._trained, 2)
        if owed > seconds:
            log.warning("Setting up took most of the time budget, so the fit runs a little over.")
            seconds = owed
        is_gaining = self.hopes.hopes.get(LONGER, 1) > 0
        return recipe.trainer(
            dataset,
            self.plan,
            self.seed,
            start_from=self.best.model,
            updates=None if is_gaining else recipe.updates,
            time_budget=seconds,
            # A short run could not recover from the noise of a high rate.
            learning_rate=rounded(
                recipe.learning_rate * recipe.LATER_RATE * min(seconds / self.best.work, 1)
            ),
            schedule=bench.SCHEDULE,
        )

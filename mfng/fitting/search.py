"""Choosing a recipe by the held-out likelihood of short trials."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mfng.coding.rows import Rows
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.evaluation.result import Evaluation
from mfng.fitting.budget import Budget
from mfng.fitting.holdout import independent_scores, sample_size, split
from mfng.fitting.kinds import Plan
from mfng.fitting.recipe import Loaded, Recipe
from mfng.model import Model, history
from mfng.progress import log, quietly
from mfng.training.health import Diverged

# Work is estimated in seconds of one core, not timed, so that a seed always gives the same model.
_TRIAL_SECONDS, _UPDATE_SECONDS, _WEIGHT_SECONDS = 2.0, 5e-4, 4e-8
_SEARCH_SECONDS = 120
_FIRST_TRIALS = 8  # that a large table gets the time for, even so
_FIRST_UPDATES = 2000
_TRIAL_SHARE = 0.3  # of the time left in a budget, at the most
_MAX_HIDDEN = 512
_AIS_STEPS = 1000
_MIN_GAIN = 2e-4  # of the score, below which a change is not worth its cost
_QUICK_UNITS = 1e8  # states times units that enumeration lists in a second or two
_SCORED_TRAINING_ROWS = 2000


@dataclass
class Trial:
    recipe: Recipe
    model: Model
    held_out: Evaluation


@dataclass
class Outcome:
    """The chosen recipe, and its trial's mean scores beside those of independent columns."""

    recipe: Recipe
    trials: int
    held_out: Evaluation
    held_out_rows: float
    independent: float
    training: float
    training_independent: float

    @property
    def warnings(self) -> list[str]:
        gain = (self.held_out.log_likelihood or -math.inf) - self.independent
        training_gain, found = self.training - self.training_independent, []
        if training_gain > 0 and training_gain - gain > max(
            0.5 * training_gain, 0.02 * abs(self.independent)
        ):
            found.append(
                f"The model memorises its rows: it gains {training_gain:.2f} nats over independent "
                f"columns on them, and {gain:.2f} on others. Use more rows or fewer columns."
            )
        elif gain <= 0:
            found.append("The model is no better than independent columns.")
        if self.held_out_rows < 30:
            found.append("With so few rows, these figures are rough.")
        return found


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _scale(field: str, factor: float) -> Callable[[Recipe], Recipe]:
    def move(recipe: Recipe) -> Recipe:
        if field == "hidden":
            return replace(recipe, hidden=(max(2, round(recipe.hidden[0] * factor)),))
        value = _rounded(getattr(recipe, field) * factor)
        return replace(recipe, **{field: round(value) if field == "updates" else value})  # type: ignore[arg-type]

    return move


class Search:
    """Climbs one setting at a time, for as long as that gains and the work allowed lasts."""

    def __init__(
        self, plan: Plan, hidden: tuple[int, ...] | None, seed: int, budget: Budget
    ) -> None:
        self.budget, self._pace = budget, 0.0  # seconds for each estimated one
        self.plan, self.seed, self.chooses_size = plan, seed, hidden is None
        self.train, self.valid = split(plan.table, seed)
        size = sample_size(plan.table)
        if hidden is None:
            hidden = (int(np.clip(2 ** round(math.log2(min(2 * len(plan.kinds), size))), 8, 128)),)
        # As priors on the weights, so that they fade as the rows grow.
        self.first = Recipe(hidden, _FIRST_UPDATES, _rounded(0.3 / size), _rounded(0.2 / size))
        whole = Rows(plan.table, self.first.model(plan), learn=True)
        self.coding, self.missing = whole.coding, whole.missing
        self.tried: dict[Recipe, Trial | None] = {}

    def _work(self, recipe: Recipe) -> float:
        update = _UPDATE_SECONDS + _WEIGHT_SECONDS * recipe.weights(self.plan)
        return _TRIAL_SECONDS + recipe.updates * update

    def _evaluator(self, model: Model, steps: int, max_steps: int) -> Evaluator:
        settings = Settings(
            chains=64, steps=steps, max_steps=max_steps, clamped_steps=steps // 5, repeats=1
        )
        evaluator = Evaluator(model, settings)
        whole, given = evaluator.enumeration(), evaluator.enumeration(True, self.missing)
        if whole.count * whole.width > _QUICK_UNITS:
            settings.method = "ais"
        if given.count > 1 and given.count * given.width * len(self.valid) > _QUICK_UNITS:
            settings.hidden = "ais"  # a mean-field bound would favour weak couplings
        return evaluator

    def _try(self, recipe: Recipe) -> Trial | None:
        if recipe not in self.tried:
            model = recipe.model(self.plan)
            history(model).coding = self.coding
            before, limit = self.budget.spent(), self.budget.share(_TRIAL_SHARE)
            trainer = recipe.trainer(
                Loaded(self.train), self.plan, self.seed, model=model, time_budget=limit
            )
            try:
                with quietly():
                    made = replace(recipe, updates=trainer.train()[-1]["update"])
                    result = self._evaluator(model, _AIS_STEPS, _AIS_STEPS).evaluate(
                        Rows(self.valid, model)
                    )
            except Diverged:
                log.info("%s: diverged", recipe)
                self.tried[recipe] = None
            else:
                log.info("%s: held-out %.3f", made, result.log_likelihood)
                self.tried[recipe] = Trial(made, model, result)
                self._pace = (self.budget.spent() - before) / self._work(made)
        return self.tried[recipe]

    def _gains(self, new: Trial, old: Trial) -> bool:
        """By more than half the standard error of the difference between rows."""
        differences, weights = new.held_out.per_row - old.held_out.per_row, self.valid.row_weights
        gain = np.average(differences, weights=weights)
        variance = np.average((differences - gain) ** 2, weights=weights) / sample_size(self.valid)
        return bool(gain > max(variance**0.5 / 2, _MIN_GAIN * abs(old.held_out.per_row.mean())))

    def _affords(self, recipe: Recipe) -> bool:
        if self.budget.seconds is None:
            work = sum(map(self._work, {*self.tried, recipe}))
            return work <= max(_SEARCH_SECONDS, _FIRST_TRIALS * self._work(self.first))
        # Should it win, it is judged, and then trained again on all rows.
        return 3 * self._pace * self._work(recipe) <= self.budget.seconds - self.budget.spent()

    def _climb(self, best: Trial, field: str, factor: float) -> Trial:
        start = best
        for move in (_scale(field, factor), _scale(field, 1 / factor)):
            recipe, chances = best.recipe, 2 if field == "l1" else 1  # a weak l1 does nothing
            while chances:
                recipe = move(recipe)
                is_too_wide = field == "hidden" and recipe.hidden[0] > _MAX_HIDDEN
                if is_too_wide or not self._affords(recipe):
                    break
                trial = self._try(recipe)
                if trial is not None and self._gains(trial, best):
                    best = trial
                else:
                    chances -= 1
            if best is not start:
                break
        return best

    def run(self) -> Outcome:
        rates = (_rounded(self.first.learning_rate / 4**cuts) for cuts in range(4))
        trials = (self._try(replace(self.first, learning_rate=rate)) for rate in rates)
        if (best := next(filter(None, trials), None)) is None:
            raise Diverged("Training diverged at every rate. Look for extreme values in the data.")
        axes = [("l1", 3.0), ("updates", 3.0), *[("hidden", 2.0)] * self.chooses_size, ("l2", 10.0)]
        before = None
        while best is not before:
            before = best
            for field, factor in axes:
                best = self._climb(best, field, factor)
        return self._judge(best)

    def _judge(self, best: Trial) -> Outcome:
        first, longest = (1, 1) if self.budget.seconds else (2, 8)
        evaluator = self._evaluator(best.model, first * _AIS_STEPS, longest * _AIS_STEPS)
        train, valid = Rows(self.train, best.model), Rows(self.valid, best.model)
        seen = Rows(self.train.subset(self.train.spread(_SCORED_TRAINING_ROWS)), best.model)
        partition = evaluator.partition(seen)
        return Outcome(
            best.recipe,
            len(self.tried),
            evaluator.evaluate(valid, partition),
            sample_size(self.valid),
            valid.mean(independent_scores(train, valid)),
            seen.mean(evaluator.evaluate(seen, partition).per_row),
            seen.mean(independent_scores(train, seen)),
        )

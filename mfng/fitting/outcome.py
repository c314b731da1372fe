"""What `fit` says of the model that it chose."""

import math
from dataclasses import dataclass

from mfng.evaluation.result import Evaluation, kind_of_figure
from mfng.fitting.recipe import Recipe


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

    def __str__(self) -> str:
        result = self.held_out
        kind = kind_of_figure(result) + ("" if result.reliable else " that failed a check")
        return (
            f"chosen       {self.recipe} (of {self.trials} trials)\n"
            f"held-out     {result.log_likelihood:.3f} nats a row, on {self.held_out_rows:,.0f} "
            f"rows ({kind})\n"
            f"independent  {self.independent:.3f} nats a row, on the same rows"
        )

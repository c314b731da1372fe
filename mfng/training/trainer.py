"""The one trainer. Algorithms differ in its phases and its direction."""

from pathlib import Path
from typing import Any

from mfng.training.session import train_stages
from mfng.training.settings import TrainerSettings


class Trainer(TrainerSettings):
    """Fits a model to a dataset. Mistakes are found when it is built, before anything compiles.

    The run ends at the first of `epochs`, `updates` and `time_budget`, and its schedule finishes
    there. With none of them it lasts 10 epochs, and at least 3,000 updates.

    Args:
        dataset: The rows, from `mfng.datasets`.
        model: It is trained in place. One that is still as it was built gets its weights from the
            seed, and its visible biases and offsets from the data.
        positive_phase: Where the data's half of the gradient comes from. `MeanField` by default.
        negative_phase: Where the model's half comes from. Marginalized `PersistentChains` by
            default.
        direction: What the parameters move against. `KroneckerNaturalGradient` by default.
        learning_rate: Applies to the mean gradient of a batch.
        schedule: A factor on the rate. `Linear`, down to zero, by default.
        rate_multipliers: A factor by parameter, such as {"W2": 0.3}.
        max_kl: Shortens any step that would change the distribution by more nats than this.
        momentum: The share of the last step that is kept.
        l1: The strength of Σ|θ|: one number for the weight matrices, or a dictionary by parameter.
        l2: The strength of Σθ², likewise.
        decoupled_penalties: Add the penalties' gradient after the direction is found, not before.
        clip_min: Lower bounds by parameter.
        clip_max: Upper bounds by parameter.
        centering: "off", "fixed" or "moving". None is "moving" where the energy allows.
        centering_rate: How fast moving offsets follow the positive phase's means.
        averaging: 10 makes the result an average over about the last tenth of the run.
        batch_size: Rows an update.
        epochs: Passes over the data.
        updates: Their number.
        time_budget: Seconds of training, without compiling, callbacks and saving.
        start_from: A model whose values to start from, or a list of RBMs to stack.
        seed: Decides the initial weights, the order of the rows and every draw.
        backend: "numba", "jax", "c" or "python". By default MFNG_BACKEND, or else "numba".
        callbacks: Each is called for every line of metrics.
        log_every: A line every so many updates, besides one for each epoch.
        checkpoint_seconds: The time between checkpoints.
        update_rules: Further `UpdateRule`s.

    Example:
        >>> import mfng
        >>> data = mfng.datasets.Array([[0, 0, 1], [1, 1, 0]] * 20)
        >>> model = mfng.DBM([3, 4], weight_scale=0.5)
        >>> lines = mfng.Trainer(data, model, updates=200).train()
        >>> mfng.evaluate(model, data).log_likelihood > -1.0  # independent columns get -2.08
        True
    """

    def train(self, out: str | Path | None = None, resume: bool = False) -> list[dict[str, Any]]:
        """Train the model in place, and return the lines of metrics.

        Args:
            out: A run folder, for the config, the metrics and checkpoints.
            resume: Go on from that folder's checkpoint, if it has one.
        """
        return train_stages([self], None if out is None else Path(out), resume)

"""When a family's model is good enough."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mfng.coding.rows import Rows, encode
from mfng.component import Count, Fraction
from mfng.evaluation.exact import Enumeration
from mfng.evaluation.verdict import bennett
from mfng.families.alphabets import require_alphabet
from mfng.families.correlations import correlations, fresh_chains, standard_pearson
from mfng.graph.lock import exclusive
from mfng.model import Model
from mfng.progress import log
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import fit_base
from mfng.sampling.bounds import MeanFieldBound
from mfng.sampling.paths import anneal_both_ways
from mfng.tables.table import Dataset, table_of
from mfng.training.callback import Callback, Run, check_callback, is_due

_GROWTH = 1.5
_AIS_CHAINS, _AIS_STEPS = 32, 400
_PATIENCE = 2  # looks without a gain, since one is as noisy as a late gain is large
_LEAST_PEARSON_GAIN, _MOST_PEARSON_LOSS = 0.002, 0.01
_LEAST_GAIN, _MOST_LOSS = 0.002, 0.03  # nats a site


class _Judge:
    @exclusive()
    def __init__(self, model: Model, train: Dataset, valid: Dataset | None) -> None:
        self.model, self.letters = model, len(require_alphabet(model))
        rows, self.valid = Rows(table_of(train), model), valid and Rows(table_of(valid), model)
        self.data = correlations(rows.codes(slice(None)), self.letters, rows.table.row_weights)
        self.layers, self.base = rows.layers, fit_base(model, rows.moments)
        self.annealer, self.weigh = Annealer(model), Enumeration(model, conditional=True)

    def held_out(self, codes: np.ndarray, seed: int) -> float:
        """By one short run of AIS each way, which is enough to see the trend."""
        assert self.valid
        starts = {x.name: np.zeros((_AIS_CHAINS, x.width), "float32") for x in self.model.layers}
        starts |= encode(self.layers, np.resize(codes, (_AIS_CHAINS, codes.shape[1])))
        paths = anneal_both_ways(self.annealer, self.base, starts, schedule(_AIS_STEPS), (seed,))
        log_z = bennett(paths.forward.sum(axis=1)[None], paths.reverse.sum(axis=1)[None])[0]
        weigh = self.weigh if self.weigh.count == 1 else lambda x: MeanFieldBound(self.model)(x)[1]
        return self.valid.mean(np.hstack(list(map(weigh, self.valid.batches(1000))))) - log_z


@dataclass(eq=False)
class FamilyStopping(Callback):
    """Logs `pearson` and `valid_log_likelihood` for the model of an alignment, and stops on them.

    `pearson` is between the two-site correlations of the data and of fresh chains, as 10,000 of
    them would give it. The run stops when that reaches the target, when neither figure has gained
    for two looks, or when the Pearson has fallen by 0.01 or the likelihood by 0.03 nats a site.

    Args:
        dataset: Held-out sequences. Without them, only the correlations count.
        target: The Pearson at which to stop.
        first: The update of the first look. Each later one comes at 1.5 times the last.
        chains: How many fresh chains to draw.
        sweeps: For each, from independent sites.

    Example:
        >>> import mfng
        >>> patient = mfng.FamilyStopping(target=0.97)
    """

    dataset: Dataset | None = None
    target: Fraction = 0.95
    first: Count = 100
    chains: Count = 2000
    sweeps: Count = 40

    def __post_init__(self) -> None:
        self._run: Run | None = None

    def _reason(self, pearson: float, score: float, sites: int) -> str | None:
        before, best = self.state.get("pearson", -1), self.state.get("best", -math.inf)
        self.state.update(pearson=max(pearson, before), best=max(score, best))
        if pearson >= self.target:
            return f"the Pearson of the correlations has reached {self.target:g}"
        if pearson < before - _MOST_PEARSON_LOSS:  # fresh chains no longer mix
            return "the Pearson of the correlations is falling"
        if score < best - _MOST_LOSS * sites:
            return "the held-out likelihood is falling"
        is_gaining = pearson > before + _LEAST_PEARSON_GAIN or score > best + _LEAST_GAIN * sites
        self.state["idle"] = 0 if is_gaining else self.state.get("idle", 0) + 1
        if self.state["idle"] < _PATIENCE:
            return None
        return "neither the correlations nor the likelihood gain any more"

    def report(self, run: Run, line: dict[str, Any]) -> None:
        if not (run.finished or is_due(self, run.update)):
            return
        model = run.model
        if self._run is not run:
            self._run, self._judge = run, _Judge(model, run.trainer.dataset, self.dataset)
        judge = self._judge
        codes = fresh_chains(
            judge.annealer, judge.base, max(self.chains, 4), self.sweeps, run.update
        )
        line["pearson"], score, text = standard_pearson(judge.data, codes, judge.letters), 0.0, ""
        if judge.valid:
            line["valid_log_likelihood"] = score = judge.held_out(codes, run.update)
            text = f", held-out about {score:.2f}"
        log.info("Update %d: Pearson %.3f%s", run.update, line["pearson"], text)
        if (reason := self._reason(line["pearson"], score, codes.shape[1])) and not run.finished:
            run.stop(reason)


@is_due.register
def _is_due(callback: FamilyStopping, update: int) -> bool:
    looks = round(math.log(update / callback.first, _GROWTH))
    return looks >= 0 and update == round(callback.first * _GROWTH**looks)


@check_callback.register
def _check(callback: FamilyStopping, model: Model) -> None:
    require_alphabet(model)
    if callback.dataset is not None:
        Rows(table_of(callback.dataset), model)

"""`fit` for an alignment: one recipe, which stops by itself."""

from dataclasses import replace
from typing import Any

from mfng.config.load import stored_budgets
from mfng.errors import UserError
from mfng.families.alignment import Alignment
from mfng.families.alphabets import ALPHABETS
from mfng.families.stopping import FamilyStopping
from mfng.fitting.budget import Budget
from mfng.fitting.fit import Request, fit_dataset
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.models.dbm import DBM
from mfng.progress import log, results
from mfng.tables.table import table_of
from mfng.training.kronecker_direction import KroneckerNaturalGradient
from mfng.training.phases import AllRows, PersistentChains
from mfng.training.schedules import Linear
from mfng.training.trainer import Trainer
from mfng.units import Categorical

_HELD_OUT, _MOST_HELD_OUT, _LEAST_HELD_OUT = 0.04, 200, 5
_PRIOR, _MOST_L2 = 0.8, 0.01  # l2 is the first over the effective number; the rate bears no more
_TARGET = 0.952  # a little over the field's 0.95, for the noise of its estimate
_TRAINING_SHARE = 0.7  # of a time budget; the rest goes to the looks
_SHORT = 57.14  # sites, from which the settings change with the length


def _potts(sites: int, units: Categorical, length: float) -> dict[str, Any]:
    return {
        "model": BoltzmannMachine(sites, units=units),
        "positive_phase": AllRows(),
        "negative_phase": PersistentChains(768, round(2 * length)),
        "direction": KroneckerNaturalGradient(damping=0.17),
        "learning_rate": round(0.4 / length**0.75, 3),
        "batch_size": 48,  # only the metric reads the batch
        "updates": 3844,
    }


def _with_hidden(sites: int, units: Categorical, sizes: tuple[int, ...]) -> dict[str, Any]:
    return {
        "model": DBM([sites, *sizes], weight_scale=round(sites**-0.5 / 2, 3), visible=units),
        "negative_phase": PersistentChains(128, 3, marginalize=True),
        "direction": KroneckerNaturalGradient(damping=0.15),
        "learning_rate": 0.05,
        "updates": 25_629,
    }


def recipe(
    family: Alignment, sizes: tuple[int, ...] | None, budget: Budget, seed: int
) -> tuple[Trainer, str]:
    """And a description of the data."""
    table = table_of(family)
    weights, letters = table.row_weights, "".join(map(str, table.words[0]))
    assert weights is not None
    (count, effective), sites = ((weights > 0).sum(), float(weights.sum())), len(table.columns)
    if count < 2 or sites < 2:
        raise UserError(f"{family.path} needs two different sequences and two sites, at the least.")
    share = family.held_out or round(min(_HELD_OUT, _MOST_HELD_OUT / int(count)), 6)
    share *= share * int(count) >= _LEAST_HELD_OUT
    train, valid = (replace(family, held_out=share, part=x, seed=seed) for x in ("train", "valid"))
    units, seconds = Categorical(len(letters)), budget.share(_TRAINING_SHARE)
    # With a short family's settings, a long one overfits and freezes: its persistent chains fit
    # the data, and fresh ones never find them.
    length = max(sites / _SHORT, 1)
    own = _with_hidden(sites, units, sizes) if sizes else _potts(sites, units, length)
    prior, first_look = (_PRIOR / 10, 1000) if sizes else (_PRIOR * length**3, round(320 / length))
    # The user's weights may be on any scale.
    size = effective if family.weights is None else effective**2 / float(weights @ weights)
    stopping = FamilyStopping(
        valid if share else None,
        1 if seconds else _TARGET,
        first_look,
        chains=round(2000 / length**0.5),
        sweeps=min(round(40 * length), 200),
    )
    trainer = Trainer(
        train,
        **own,
        l2=float(f"{min(prior / size, _MOST_L2):.2g}"),
        schedule=Linear(end=1, warmup=0.03 if seconds else 0.004),
        averaging=4,
        time_budget=seconds,
        seed=seed,
        callbacks=[stopping],
    )
    kind = next(name for name, alphabet in ALPHABETS.items() if alphabet == letters)
    kind = kind if kind == "protein" else kind.upper()
    return (
        trainer,
        f"{count:,} {kind} sequences of {sites:,} sites; effective number {effective:,.1f}",
    )


@fit_dataset.register
def _fit_family(family: Alignment, request: Request) -> Model:
    if request.categorical or request.real:
        raise UserError(
            "Every site of an alignment is categorical. Leave out categorical and real."
        )
    budget = request.budget
    if request.resume and request.out and (stored := stored_budgets(request.out)):
        seconds = stored[0]
        if budget.seconds and not seconds:
            raise UserError(
                f"The fit in {request.out} began without -t. Resume it so, or choose another --out."
            )
        budget = budget if budget.seconds else Budget(seconds and seconds / _TRAINING_SHARE)
    trainer, data = recipe(family, request.sizes, budget, request.seed)
    log.info("Read %s", data)
    last = trainer.train(request.out, request.resume)[-1]
    lines = [
        f"data         {data}",
        f"trained      {last['update']:,} updates, until {last.get('stopped', 'the limit')}",
        f"Pearson      {last['pearson']:.3f}, between the two-site correlations of data and model",
    ]
    if (score := last.get("valid_log_likelihood")) is not None:
        lines.append(f"held-out     {score:.2f} nats a sequence (a quick estimate)")
    results.info("\n".join(lines))
    return trainer.model

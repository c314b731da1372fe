"""Time whole updates beside their floor: the same dense matrix products alone, on that device."""

import argparse
import functools
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import mfng
from mfng.energy.graph import energy_graph
from mfng.graph.backend import BACKENDS, current_backend, use_backend
from mfng.graph.function import Function, constant, describe_backend
from mfng.graph.random import split
from mfng.sampling.annealing import Annealer
from mfng.sampling.base_model import fit_base
from mfng.sampling.chains import gibbs
from mfng.sampling.distribution import Distribution
from mfng.sampling.draw import draw_states
from mfng.training.loop import Loop

CONFIGS = Path(__file__).resolve().parents[1] / "yaml_configs"
WARM_UP = 20  # updates, so that the chains hold typical states
CHAINS = 128
TRAINED = ("mnist_fast", 3000)
LATERAL_SWEEPS = 10
GPU_UPDATES = 32  # in one timed call
MINRES_15 = ("direction.solver.rtol=0", "direction.solver.max_iterations=15")
LARGE = ("model.layer_sizes=[784, 4000, 1000]", "batch_size=4096", "negative_phase.chains=4096")

# A product is (rows, depth, columns, whether the left and the right factor are transposed).
Product = tuple[int, int, int, bool, bool]


class Case(NamedTuple):
    work: Callable[[], object]
    products: list[Product]
    repeats: int  # of those products, in one call of the work
    check: Callable[[], None] = lambda: None  # that all of the work was done
    floor: Callable[[], object] | None = None  # if not those products


def on_gpu() -> bool:
    return describe_backend()["device"] != "cpu"


def upward(rows: int, sizes: list[int]) -> list[Product]:
    return [(rows, a, b, False, False) for a, b in itertools.pairwise(sizes)]


def downward(rows: int, sizes: list[int]) -> list[Product]:
    return [(rows, b, a, False, True) for _, a, b, _, _ in upward(rows, sizes)]


def outer(rows: int, sizes: list[int]) -> list[Product]:
    return [(a, rows, b, True, False) for _, a, b, _, _ in upward(rows, sizes)]


def sweep(rows: int, sizes: list[int]) -> list[Product]:
    return upward(rows, sizes) + downward(rows, sizes)


def update_products(trainer: mfng.Trainer) -> list[Product]:
    sizes = [layer.size for layer in trainer.model.layers]
    rows, chains, direction = trainer.batch_size, trainer.negative_phase.chains, trainer.direction
    products = upward(rows, sizes[:2]) + trainer.positive_phase.steps * sweep(rows, sizes[1:])
    products += trainer.negative_phase.steps * sweep(chains, sizes)
    products += outer(rows, sizes) + outer(chains, sizes)
    matvec = upward(chains, sizes) + outer(chains, sizes)
    if isinstance(direction, mfng.DiagonalNaturalGradient):
        products += outer(chains, sizes)
    elif isinstance(getattr(direction, "solver", None), mfng.MinRes):
        products += direction.solver.max_iterations * matvec
    elif isinstance(direction, mfng.NaturalGradient):
        products += matvec + [(chains, size, chains, False, True) for size in sizes]
    return products


def update_case(config: str, *overrides: str, warm_up: int = WARM_UP) -> Case:
    trainer = mfng.load_config(CONFIGS / f"{config}.yaml", [*overrides, "epochs=1e9"])
    run, updates = Loop(trainer, None), GPU_UPDATES if on_gpu() else 1

    def advance(count: int = updates) -> None:
        """Each call waits for the device to finish."""
        end = run.update + count
        while run.update < end:
            run.advance(end - run.update)

    def check() -> None:
        """A solver that meets NaN stops at once, and would look fast."""
        lines: list[dict] = []
        run.report(lines.append)
        planned = getattr(getattr(trainer.direction, "solver", None), "max_iterations", None)
        if (done := lines[0].get("solver_iterations")) != planned:
            raise SystemExit(f"The solver took {done} iterations, and the floor counts {planned}.")

    advance(warm_up)
    return Case(advance, update_products(trainer), updates, check)


@functools.cache
def trained(config: str, updates: int) -> mfng.Model:
    trainer = mfng.load_config(
        CONFIGS / f"{config}.yaml", [f"updates={updates}", "time_budget=null"]
    )
    trainer.train()
    return trainer.model


def ais_case(model: mfng.Model, steps: int) -> Case:
    """The last tenth of the temperatures, for chains that have been cooled that far."""
    annealer, base = Annealer(model), fit_base(model, {})
    state, _ = annealer.begin(CHAINS, base, (0,))
    state, _ = annealer.run(state, np.linspace(0, 0.9, 500), base, (0,))
    betas = np.linspace(0.9, 1, steps + 1)
    products = sweep(CHAINS, [layer.size for layer in model.layers])
    return Case(lambda: annealer.run(state, betas, base, (1,)), products, steps)


def sweeps_case(model: mfng.Model, sweeps: int) -> Case:
    """Chains at equilibrium. A lateral layer's floor is one product of states and couplings."""
    states = {name: constant(x, model.dtype) for name, x in draw_states(model, CHAINS, 200).items()}
    steps, key = constant(sweeps, "int64"), constant(0, "uint64")
    after = gibbs(Distribution(energy_graph(model)), states, list(states), steps, key)
    work = Function([], {}, {states[name]: after[name] for name in states} | {key: split(key, 0)})
    widths = [layer.width for layer in model.layers]
    return Case(work, sweep(CHAINS, widths) or upward(CHAINS, widths * 2), sweeps)


def lateral_case(units: int, kind: mfng.Units | None = None) -> Case:
    """A fully connected model with random couplings, whose units mostly change in each sweep."""
    model = mfng.BoltzmannMachine(units, units=kind)
    couplings = np.random.default_rng(0).normal(0, units**-0.5, [model.layers[0].width] * 2)
    model.params["J"].set_value(couplings.astype(model.dtype))
    return sweeps_case(model, LATERAL_SWEEPS)


def thinned_case(rows: int = 100_000, units: int = 160, thin: int = 10) -> Case:
    """All of `mfng.sample` on a model like a retina's. Its floor is a plain Gibbs loop in Numba."""
    import numba

    model = mfng.BoltzmannMachine(units)
    noise = np.triu(np.random.default_rng(0).normal(0, 0.3, (units, units)), 1)
    couplings, biases = (noise + noise.T).astype("f"), np.full(units, -3.5, "f")
    model.params["J"].set_value(couplings)
    model.params["bias0"].set_value(biases)

    @numba.njit(fastmath=True)
    def plain() -> np.ndarray:
        state, fields, out = np.zeros(units, np.float32), biases.copy(), np.empty((rows, units))
        for step in range(rows * thin):
            for i in range(units):
                new = 1.0 if np.random.random() * (1 + np.exp(-fields[i])) < 1 else 0.0
                if new != state[i]:
                    change, state[i] = np.float32(new - state[i]), new
                    for j in range(units):
                        fields[j] += change * couplings[i, j]
            out[step // thin] = state
        return out

    return Case(lambda: mfng.sample(model, rows, thin=thin), [], 1, floor=plain)


CASES: dict[str, Callable[[], Case]] = {
    "sml": lambda: update_case("mnist_sml"),
    "sml_256": lambda: update_case("mnist_mfng", "direction=!obj:mfng.SML {}"),
    "kronecker": lambda: update_case("mnist_fast", "time_budget=null", warm_up=300),
    "mfng_diag": lambda: update_case("mnist_mfng_diag"),
    "mfng_minres15": lambda: update_case("mnist_mfng", *MINRES_15),
    "mfng_exact": lambda: update_case("mnist_mfng", "direction.solver=!obj:mfng.SampleSpace {}"),
    "ais_step": lambda: ais_case(trained("mnist_sml", WARM_UP), 20),
    "ais_trained": lambda: ais_case(trained(*TRAINED), 100),
    "sweeps_trained": lambda: sweeps_case(trained(*TRAINED), 100),
    "lateral_100": lambda: lateral_case(100),
    "lateral_1000": lambda: lateral_case(1000),
    "potts_53": lambda: lateral_case(53, mfng.Categorical(21)),
    "thinned": thinned_case,
    "large": lambda: update_case("mnist_mfng", *MINRES_15, *LARGE, warm_up=1),
}


def device_floor(products: list[Product], repeats: int) -> Callable[[], object]:
    """On JAX's device, in full float32. Each product has arguments of its own, or XLA would
    compute equal ones once.
    """
    import jax

    def stored(rows: int, columns: int, flip: bool) -> jax.Array:
        shape = (columns, rows) if flip else (rows, columns)
        return jax.random.uniform(jax.random.key(0), shape, np.float32)

    pairs = {x: (stored(x[0], x[1], x[3]), stored(x[1], x[2], x[4])) for x in set(products)}

    @jax.jit
    def multiply(factors: list) -> list:
        return [
            jax.numpy.matmul(a.T if x[3] else a, b.T if x[4] else b, precision="highest")
            for x, (a, b) in zip(products, factors, strict=True)
        ]

    def work() -> None:
        """A device runs calls in order, so one wait serves all, as it does for the updates."""
        for _ in range(repeats):
            last = multiply([pairs[x] for x in products])
        jax.block_until_ready(last)

    return work


def host_floor(products: list[Product], repeats: int) -> Callable[[], object]:
    generator, factors = np.random.default_rng(0), {}
    for product in set(products):
        rows, depth, columns, flip_left, flip_right = product
        left = generator.random((rows, depth), np.float32)
        right = generator.random((depth, columns), np.float32)
        factors[product] = (
            np.asfortranarray(left) if flip_left else left,
            np.asfortranarray(right) if flip_right else right,
            np.empty((rows, columns), np.float32),
        )
    return lambda: [np.matmul(*factors[product]) for product in products * repeats]


def milliseconds(jobs: list[Callable[[], object]], seconds: float, rounds: int = 4) -> list[float]:
    """Medians. The jobs take turns, so that a change in the machine's load hits all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            time.sleep(0.15)  # the other job's threads go on spinning for a moment
            job()
            deadline, began = time.perf_counter() + seconds / rounds / len(jobs), 0.0
            while began < deadline:
                began = time.perf_counter()
                job()
                taken.append(time.perf_counter() - began)
                began += taken[-1]
    return [1000 * statistics.median(taken) for taken in times]


def measure(name: str, seconds: float) -> dict[str, float]:
    case, floor = CASES[name](), device_floor if current_backend() == "jax" else host_floor
    rounds = 1 if name == "large" and not on_gpu() else 4
    ms, floor_ms = milliseconds(
        [case.work, case.floor or floor(case.products, case.repeats)], seconds, rounds
    )
    case.check()
    return {"ms": ms / case.repeats, "floor_ms": floor_ms / case.repeats, "ratio": ms / floor_ms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--backend", choices=BACKENDS)
    parser.add_argument("--seconds", type=float, default=3.0, help="of timing, for each case")
    parser.add_argument(
        "--case", action="append", choices=list(CASES), help="default: all, but large only on a GPU"
    )
    options = parser.parse_args()
    results = {}
    with threadpool_limits(options.threads, "blas"), use_backend(options.backend):
        print(describe_backend(), file=sys.stderr)
        for name in options.case or [x for x in CASES if x != "large" or on_gpu()]:
            results[name] = measure(name, options.seconds)
            ms, floor_ms, _ = results[name].values()
            line = f"{name:16} {ms:9.2f} ms   floor {floor_ms:9.2f} ms   {ms / floor_ms:5.2f}x"
            print(line, file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()

"""Reproduce Figures 1 and 2 of Desjardins et al. (2013), and measure the paper's suggestions.

Run it again with the same --out to go on from where it was stopped.
"""

import argparse
import itertools
import logging
from pathlib import Path

from benchmark import milliseconds
from races.common import CONFIGS, conservative_score, markdown, remembered

import mfng
from mfng.energy.graph import energy_graph
from mfng.graph.function import Function, constant
from mfng.graph.tree import tree_map
from mfng.plots.style import panels, save
from mfng.sampling.chains import clamp, gibbs, mean_field
from mfng.sampling.distribution import Distribution
from mfng.storage.run_folder import RunFolder
from mfng.training.loop import Loop

EXACT = "direction.solver=!obj:mfng.SampleSpace {}"
# The label, the config, its changes, and the paper's train / test figures.
RUNS = {
    "mfng": ("MFNG", "mnist_mfng", [], "-71.26 / -72.84"),
    "mfng_diag": ("MFNG-diag", "mnist_mfng_diag", [], "-73.22 / -74.05"),
    "sml": ("SML", "mnist_sml", [], "-80.12 / -79.71"),
    "sml_matched": ("SML at rate 0.05", "mnist_sml", ["learning_rate=0.05"], ""),
    "mfng_uncentered": (
        "MFNG, not centered",
        "mnist_mfng",
        ["centering=off", "epochs=30"],
        "fails",
    ),
    "mfng_seed2": ("MFNG, seed 2", "mnist_mfng", ["seed=2"], ""),
    "mfng_seed3": ("MFNG, seed 3", "mnist_mfng", ["seed=3"], ""),
    "sml_long": ("SML, 1,550 epochs", "mnist_sml", ["epochs=1550"], "-64.94 / -67.73"),
}
STAGES = (1, 3, 10, 30, 100, 300)  # epochs after which a run is scored, besides its last
SUGGESTIONS = {
    "The paper's: rtol 1e-5, damping 0.1": [],
    "rtol 1e-2": ["direction.solver.rtol=1e-2"],
    "Warm start": ["direction.warm_start=true"],
    "Jacobi": ["direction.solver.jacobi=true"],
    "Damping 1": ["direction.damping=1"],
    "The exact solve": [EXACT],
}
BATCHES, SIZES = (32, 128, 256, 512, 1024), (200, 400, 800, 1600)
PARTS = ["positive phase", "negative phase", "gradient", "one product Ly", "MinRes"]


def checked_score(model: mfng.Model, plain: dict, steps: int) -> dict:
    """By `mfng.evaluate`. Only log Z differs from the ``plain`` scores."""
    result = mfng.evaluate(model, "mnist:test", max_steps=steps)
    return {
        "score": result.log_likelihood,
        "train": result.log_likelihood + plain["train"] - plain["score"],
        "missed": any("missed" in doubt for doubt in result.doubts),
        "stderr": result.log_z_stderr or 0,
        "doubts": result.doubts,
    }


def curve(name: str, options: argparse.Namespace) -> list[dict]:
    _, config, changes, _ = RUNS[name]
    solver = [EXACT] if config == "mnist_mfng" and not options.minres else []
    trainer = mfng.load_config(CONFIGS / f"{config}.yaml", [*solver, *changes, *options.set])
    folder, per_epoch = options.out / name, len(trainer.dataset) // trainer.batch_size
    epochs = [*(x for x in STAGES if x < trainer.epochs and "seed" not in name), trainer.epochs]
    updates = [round(x * per_epoch) for x in epochs]
    if not (folder / f"model_{updates[-1]}.npz").exists():
        trainer.callbacks = [mfng.Snapshots(at_updates=updates)]
        trainer.train(folder, resume=True)
    lines = {line["update"]: line for line in RunFolder(folder).read_metrics()}

    def score(update: int) -> dict:
        model, steps = mfng.load(folder / f"model_{update}.npz"), options.ais_steps
        if update < updates[-1]:
            return conservative_score(model, False, steps // 16 + 1)
        plain = conservative_score(model, False, steps // 2)
        return checked_score(model, plain, steps) | {"plain": plain}

    return [
        lines[x] | remembered(folder / f"score_{x}.json", lambda update=x: score(update))
        for x in updates
    ]


def figure_1(curves: dict[str, list[dict]]):
    figure, axes = panels(2, width=5.2, height=4.2)
    for panel, key in zip(axes, ("epoch", "train_seconds"), strict=True):
        for index, (name, points) in enumerate(curves.items()):
            for score, line, label in [("score", "o-", RUNS[name][0]), ("train", "--", None)]:
                xs, ys = [x[key] for x in points], [x[score] for x in points]
                panel.semilogx(xs, ys, line, color=f"C{index}", label=label, ms=3, lw=1.2)
        if wrong := [(x[key], x["score"]) for xs in curves.values() for x in xs if x["missed"]]:
            panel.plot(*zip(*wrong, strict=True), "kx", ms=9, label="AIS missed a mode")
        panel.set(xlabel=key.replace("train_", "training "), ylim=(-150, -62))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(True, alpha=0.25)
    axes[0].set_ylabel("score, nats a digit (dashed: training rows)")
    entries = axes[0].get_legend_handles_labels()
    figure.legend(*entries, frameon=False, loc="outside lower center", ncols=3)
    return figure


def time_parts(batch: int, sizes: list[int], options: argparse.Namespace) -> dict:
    """Milliseconds for each part of an update, early in training."""
    changes = [
        f"batch_size={batch}",
        f"negative_phase.chains={batch}",
        f"model.layer_sizes={sizes}",
    ]
    trainer = mfng.load_config(CONFIGS / "mnist_mfng.yaml", [EXACT, *changes, *options.set])
    run, model, graph = Loop(trainer, None), trainer.model, energy_graph(trainer.model)
    for _ in range(30):
        run.advance()

    def held(arrays: dict) -> dict:
        return {name: constant(x, model.dtype) for name, x in arrays.items()}

    steps, state = constant(5, "int64"), run.step.state()
    data = held(run.batches.rows.states(run.batches.indices(0)))
    chains = held({layer.name: state[f"chains/{layer.name}"] for layer in model.layers})
    infer = Function([], mean_field(*clamp(graph, data, False), steps))
    sample = Function(
        [], gibbs(Distribution(graph), chains, list(chains), steps, constant(0, "uint64"))
    )
    scores = [graph.mean_score(x) for x in (held(infer()), chains)]
    differentiate = Function([], tree_map(lambda a, b: a - b, *scores))
    metric, gradient = mfng.Metric(model, chains), held(differentiate())
    solved = mfng.MinRes(rtol=1e-5)(metric, gradient, 0.1).value
    jobs = [
        infer,
        sample,
        differentiate,
        Function([], metric.matvec(gradient)),
        Function([], solved),
    ]
    return dict(zip(PARTS, milliseconds(jobs, options.seconds, rounds=1), strict=True))


def figure_2(options: argparse.Namespace):
    figure, axes = panels(2, width=5.2, height=4.2)
    by_batch = {x: (x, [784, 400, 100]) for x in BATCHES}
    by_size = {x: (256, [784, x, x // 4]) for x in SIZES}
    labels = ("batch size, for 784-400-100", "units in the first hidden layer, at batch 256")
    for panel, cases, label in zip(axes, (by_batch, by_size), labels, strict=True):
        times = [
            remembered(
                options.out / "times" / f"{batch}_{sizes[1]}.json",
                lambda case=(batch, sizes): time_parts(*case, options),
            )
            for batch, sizes in cases.values()
        ]
        sums = zip(*(itertools.accumulate(each.values()) for each in times), strict=True)
        for part, total in zip(PARTS, sums, strict=True):
            line = "o-" if part in ("gradient", "MinRes") else "o:"
            panel.loglog(list(cases), total, line, label=f"+ {part}", ms=3)
        panel.set(xlabel=label, ylabel="ms, each part added to those before")
        panel.set_xticks(list(cases), list(map(str, cases)))
        panel.minorticks_off()
        panel.yaxis.set_major_formatter("{x:g}")
    axes[0].legend(frameon=False)
    return figure


def try_suggestion(changes: list[str], options: argparse.Namespace) -> dict:
    """A short run from MFNG's first scored model."""
    first = min((options.out / "mfng").glob("model_*.npz"), key=lambda x: int(x.stem[6:]))
    trainer = mfng.load_config(CONFIGS / "mnist_mfng.yaml", [*changes, *options.set])
    trainer.start_from, trainer.updates = mfng.load(first), options.suggestion_updates
    last = trainer.train()[-1]
    return last | conservative_score(trainer.model, False, options.ais_steps // 30 + 1)


def tables(curves: dict[str, list[dict]], options: argparse.Namespace) -> str:
    def figures(name: str, last: dict) -> list[str]:
        plain, mark = last["plain"], ", unreliable" if last["doubts"] else ""
        ours = f"{last['train']:.2f} / {last['score']:.2f} ± {last['stderr']:.2f}{mark}"
        gap = plain["forward"] - plain["score"]
        forward = f"{plain['train'] + gap:.2f} / {plain['forward']:.2f}"
        return [RUNS[name][0], f"{last['train_seconds']:,.0f}", RUNS[name][3], forward, ours]

    def suggestion(index: int, label: str) -> list[str]:
        path = options.out / "suggestions" / f"{index}.json"
        found = remembered(path, lambda: try_suggestion(SUGGESTIONS[label], options))
        ms = 1000 * found["train_seconds"] / found["update"]
        iterations = f"{found['solver_iterations']:.1f}" if "solver_iterations" in found else ""
        return [label, iterations, f"{ms:.0f}", f"{found['train']:.1f}"]

    return "\n\n".join(
        [
            markdown(
                ["Train / test", "Seconds", "The paper", "Forward AIS", "mfng evaluate"],
                (figures(name, points[-1]) for name, points in curves.items()),
            ),
            markdown(
                ["Solver", "Iterations", "ms an update", "Training score"],
                itertools.starmap(suggestion, enumerate(SUGGESTIONS)),
            ),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/mfng"))
    parser.add_argument("--long", action="store_true", help="add the 1,550 epochs of SML")
    parser.add_argument("--minres", action="store_true", help="solve by MinRes, not exactly")
    parser.add_argument("--ais-steps", type=int, default=32_000, help="for a run's last model")
    parser.add_argument("--suggestion-updates", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=2.0, help="of timing, for each point")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    curves = {name: curve(name, options) for name in RUNS if options.long or name != "sml_long"}
    save(
        figure_1({name: x for name, x in curves.items() if "seed" not in name}),
        options.out / "figure1.png",
    )
    save(figure_2(options), options.out / "figure2.png")
    text = tables(curves, options)
    (options.out / "tables.md").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mfng").setLevel(logging.INFO)
    main()

"""mfng train."""

import argparse
import itertools
from pathlib import Path
from typing import Any

from mfng.cli.options import TRAINING, add_command, find_config, overrides_of
from mfng.config.load import load_trainers, stored_budgets
from mfng.errors import UserError
from mfng.graph.backend import use_backend
from mfng.graph.function import describe_backend
from mfng.progress import log
from mfng.storage.run_folder import RunFolder
from mfng.training.session import Interrupted, train_stages


def default_folder(name: str, resume: bool = False) -> Path:
    """runs/NAME, numbered if it is taken. To resume, the last one taken."""
    folders = (Path("runs") / (name if n == 1 else f"{name}-{n}") for n in itertools.count(1))
    taken = list(itertools.takewhile(lambda path: RunFolder(path).holds_a_run, folders))
    if resume and not taken:
        raise UserError(f"There is no run to resume in runs/{name}. Name its folder with --out.")
    return taken[-1] if resume else Path("runs") / (f"{name}-{len(taken) + 1}" if taken else name)


def summarize(out: Path, lines: list[dict[str, Any]]) -> str:
    last = lines[-1]
    text = [
        f"{out}: {last['update']:,} updates, {last['epoch']:.1f} epochs, "
        f"{last['train_seconds']:.1f} s of training"
    ]
    doubt = "" if last.get("reliable") else "; unreliable, so run mfng evaluate"
    for key, value in last.items():
        if key.endswith("_log_likelihood") and value is not None:
            part = key.removesuffix("_log_likelihood").replace("_", " ")
            text.append(
                f"{part} log-likelihood: {value:.2f} nats a row "
                f"({last.get('likelihood_kind', 'a quick estimate')}{doubt})"
            )
    return "\n".join(text)


def train_command(options: argparse.Namespace) -> None:
    """Train from a YAML file."""
    config, out, overrides = find_config(options.config), options.out, overrides_of(options)
    trainers = load_trainers(config, overrides, options.trust)
    for trainer in trainers:
        trainer.backend = options.backend or trainer.backend
        with use_backend(trainer.backend):
            describe_backend()  # refuses one that cannot start
    if options.dry_run:
        print(f"{config} is ready to train.")
        return
    if out is None and options.resume and RunFolder(config.parent).holds_a_run:
        out = config.parent
    out = out or default_folder(config.stem, options.resume)
    keys = {"".join(override.partition("=")[0].split()) for override in overrides}
    budgets = stored_budgets(out) if options.resume else []
    for stage, (trainer, budget) in enumerate(zip(trainers, budgets, strict=False)):
        if trainer.time_budget != budget and not keys & {
            "time_budget",
            f"{stage}.time_budget",
            str(stage),
        }:
            log.info("The run keeps its time budget of %s. To change it, use -t.", budget)
            trainer.time_budget = budget
    try:
        print(summarize(out, train_stages(trainers, out, options.resume)))
    except Interrupted:
        log.info("Saved. Continue with: mfng train %s --resume", RunFolder(out).config)
        raise


def register(commands: Any) -> None:
    parser = add_command(commands, train_command, *TRAINING)
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help="default: runs/ and the config's name"
    )
    parser.add_argument("--resume", action="store_true", help="continue from the checkpoint in RUN")
    parser.add_argument(
        "--dry-run", action="store_true", help="check the config and the data, then stop"
    )
    group = parser.add_argument_group("pylearn2's options for the log")
    for flags in ["-T --timestamp", "-L --level-name", "-V --verbose-logging", "-D --debug"]:
        group.add_argument(*flags.split(), action="store_true")

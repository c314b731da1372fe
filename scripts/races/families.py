"""Potts models from mfng and adabmDCA, of the same nine tenths of each family, by one judge."""

import argparse
import os
import resource
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import mfng
from mfng.coding.rows import Rows
from mfng.families.correlations import correlations, fresh_chains
from mfng.families.fasta import to_fasta
from mfng.families.fitting import recipe
from mfng.fitting.budget import Budget
from mfng.graph.function import compile_seconds
from mfng.sampling.annealing import Annealer
from mfng.sampling.base_model import fit_base
from mfng.tables.table import table_of
from races.common import budget_seconds, markdown, remembered

# Its flags, and the updates between checkpoints at 53 sites, which cost it about 3% of the time.
PEER = {
    "defaults": ("", 4),
    "1000x2": ("--nchains 1000 --nsweeps 2 --sampler gibbs --lr 0.1", 200),
    "500x2": ("--nchains 500 --nsweeps 2 --sampler gibbs --lr 0.05", 300),
}
ENTRANTS = ["fit", "early", "centered", *PEER]
EARLY_UPDATES = 200  # after which "early" ends the run of "fit"
MARKS = (1 / 3, 1)  # shares of the peer's time, at each of which its last checkpoint is judged


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("families", type=Path, nargs="+", help="beside each, NAME.distances.txt")
    parser.add_argument("--entrants", nargs="+", choices=ENTRANTS, default=ENTRANTS)
    parser.add_argument("--peer", default="adabmDCA", help="its command, as pip installs it")
    parser.add_argument("--budget", type=float, default=5, help="the peer's, in B")
    parser.add_argument("--memory", type=float, default=12, help="GB, at which the peer is ended")
    parser.add_argument("--sml-rate", type=float, default=3, help="for centering alone")
    parser.add_argument("--chains", type=int, default=10_000, help="the judge's")
    parser.add_argument("--sweeps", type=int, default=200)
    parser.add_argument("--ais-steps", type=int, default=2000)


def pearson(left: np.ndarray, right: np.ndarray) -> float:
    """Connected correlations have a mean of zero."""
    norm = float(np.linalg.norm(left) * np.linalg.norm(right))
    return float(left @ right) / norm if norm else 0.0


def judge(model: mfng.Model, family: Path, train: Path, options: argparse.Namespace) -> dict:
    rows = Rows(table_of(mfng.Alignment(train)), model)
    letters, sites = len(rows.columns[0].values), len(rows.columns)
    base = fit_base(model, rows.moments)
    drawn = fresh_chains(Annealer(model), base, options.chains, options.sweeps)
    own = correlations(rows.codes(slice(None)), letters, rows.table.row_weights)
    held_out, steps = mfng.Alignment(family, held_out=0.1, part="valid"), options.ais_steps
    result = mfng.evaluate(model, held_out, chains=64, steps=steps, max_steps=steps, repeats=1)
    found = {"pearson": pearson(own, correlations(drawn, letters)), "reliable": result.reliable}
    found |= {"held_out": result.log_likelihood, "stderr": result.log_z_stderr}
    if (path := family.with_name(family.name.split(".")[0] + ".distances.txt")).exists():
        near = {(min(i, j), max(i, j)) for i, j, distance in np.loadtxt(path) if distance < 8}
        top = mfng.contacts(model).query("j - i > 4").head(sites)
        found["precision"] = np.mean([pair in near for pair in zip(top.i, top.j, strict=True)])
    return found


def _train_ours(name: str, train: Path, out: Path, sml_rate: float) -> dict:
    began = time.process_time()
    if name == "fit":
        mfng.fit(train, out=out)
    else:
        changes = {
            "early": {"callbacks": [mfng.FamilyStopping(None, 0, EARLY_UPDATES, 4, 1)]},
            "centered": {"direction": mfng.SML(), "learning_rate": sml_rate},
        }
        replace(recipe(mfng.Alignment(train), None, Budget(None), 0)[0], **changes[name]).train(out)
    seconds = time.process_time() - began - compile_seconds()
    return {"seconds": seconds, "gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def train_ours(name: str, train: Path, folder: Path, options: argparse.Namespace) -> dict:
    """In a process of its own, to see its memory."""
    shutil.rmtree(folder, ignore_errors=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        cost = pool.submit(_train_ours, name, train, folder, options.sml_rate).result()
    return {"models": {str(folder): cost}}


def train_peer(name: str, train: Path, folder: Path, options: argparse.Namespace) -> dict:
    """It has no time limit, so it is ended, and its checkpoints are kept as they come."""
    shutil.rmtree(folder, ignore_errors=True)
    (flags, interval), table = PEER[name], table_of(mfng.Alignment(train))
    interval = max(round(interval * min(53 / len(table.columns), 1)), 1)
    command = f"train --device cpu --no-progress --checkpoint-interval {interval} {flags}".split()
    limit, kept, saved, peak = options.budget * budget_seconds(), {}, None, 0.0
    with psutil.Popen(
        [options.peer, *command, "--data", train, "--output", folder], stdout=subprocess.DEVNULL
    ) as peer:
        while peer.poll() is None:
            seconds, peak = sum(peer.cpu_times()[:2]), max(peak, peer.memory_info().rss / 1e9)
            if seconds > limit or peak > options.memory:
                peer.kill()
                break
            chains = folder / "chains.fasta"  # which it writes after the parameters
            if chains.exists() and saved != (saved := chains.stat().st_mtime_ns):
                mark = next(x for x in MARKS if seconds <= x * limit)
                copy = shutil.copy(folder / "params.dat", folder / f"at_{mark:.2f}.dat")
                kept[str(copy)] = {"seconds": seconds, "gb": peak}
            time.sleep(0.1)
    if peer.returncode == 0:
        kept[str(folder / "params.dat")] = {"seconds": seconds, "gb": peak}
    return {"models": kept, "ended": {"seconds": seconds, "gb": peak}}


def race(family: Path, name: str, options: argparse.Namespace) -> list[list[object]]:
    label = family.name.split(".")[0]
    train, folder = options.out / f"{label}.fasta", options.out / f"{label}_{name}"
    if not train.exists():
        table = table_of(mfng.Alignment(family, held_out=0.1))
        options.out.mkdir(parents=True, exist_ok=True)
        train.write_bytes(to_fasta(table.take(slice(None)), "".join(table.words[0])))

    def trained() -> dict:
        run = (train_peer if name in PEER else train_ours)(name, train, folder, options)
        return run | {"B": budget_seconds()}

    run, lines = remembered(folder.with_suffix(".json"), trained), []
    for path, cost in (run["models"] or {"": run["ended"]}).items():
        line = [label, name, f"{cost['seconds'] / run['B']:.3g}", f"{cost['gb']:.1f}"]
        if not path:
            return [[*line, "no checkpoint", "", ""]]
        found = remembered(
            folder / f"{Path(path).stem}.json",
            lambda path=path: judge(mfng.load(path), family, train, options),
        )
        held_out = f"{found['held_out']:.2f}{'' if found['reliable'] else ', unreliable'}"
        precision = f"{found['precision']:.2f}" if "precision" in found else ""
        lines.append([*line, f"{found['pearson']:.3f}", held_out, precision])
    return lines


def run(options: argparse.Namespace) -> str:
    for pool in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{pool}_NUM_THREADS"] = str(options.threads)
    return markdown(
        ["Family", "Entrant", "B", "GB", "Pearson", "Held-out", "Precision"],
        (x for f in options.families for name in options.entrants for x in race(f, name, options)),
    )

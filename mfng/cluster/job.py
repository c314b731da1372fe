"""What a worker's process runs: python -m mfng.cluster.job FOLDER train|anneal SETTINGS."""

import contextlib
import json
import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from mfng.cluster.launch import PARENT_VARIABLE, share_gpu
from mfng.config.load import load_config, load_trainers
from mfng.config.saved import load
from mfng.errors import UserError
from mfng.evaluation.likelihood import evaluate
from mfng.evaluation.result import as_json
from mfng.graph.backend import use_backend
from mfng.model import copy_model
from mfng.sampling.annealing import Annealer
from mfng.sampling.paths import anneal_both_ways
from mfng.storage.archive import (
    read_archive,
    strip_prefix,
    with_prefix,
    write_archive,
    write_atomically,
)
from mfng.training.session import train_stages

PAUSED = 75  # the exit status of a job that saved and should be started again
RESULT, SCORE_DATA = "result.json", "score.yaml"


def _pause() -> None:
    signal.raise_signal(signal.SIGTERM)


def _pause_when_orphaned() -> None:
    """Not by reading a pipe from the parent: on Windows that can hang the loading of a DLL."""
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(int(os.environ[PARENT_VARIABLE]))
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    _pause()


def train(folder: Path, settings: dict[str, Any]) -> None:
    trainers = load_trainers(folder / settings["config"], trust=settings["trust"])
    timer = threading.Timer(settings["pause_after"] or threading.TIMEOUT_MAX, _pause)
    timer.daemon = True
    timer.start()
    last = train_stages(trainers, folder, resume=True)[-1]
    timer.cancel()
    data = load_config(folder / settings["score_data"], trust=settings["trust"])
    result = evaluate(trainers[-1].model, data, max_steps=settings["max_steps"])
    record = as_json(result) | {name: last[name] for name in ("update", "epoch", "train_seconds")}
    record["fingerprint"] = settings["fingerprint"]
    write_atomically(folder / RESULT, json.dumps(record).encode())


def anneal(folder: Path, settings: dict[str, Any]) -> None:
    model = copy_model(load(folder / "model.npz", settings["trust"]), "float32")
    _, arrays = read_archive(folder / "input.npz", "")
    base = {x.name: tuple(arrays[f"base/{x.name}"]) for x in model.layers}
    starts, seed = strip_prefix(arrays, "start/"), tuple(settings["seed"])
    paths = anneal_both_ways(Annealer(model), base, starts, arrays["betas"], seed)
    states = with_prefix(paths.ends, "end/") | with_prefix(paths.origins, "origin/")
    weights = {"forward": paths.forward, "reverse": paths.reverse}
    write_archive(folder / "output.npz", None, weights | states)


def main(folder: str, job: str, text: str) -> int:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("mfng").setLevel(logging.INFO)
    threading.Thread(target=_pause_when_orphaned, daemon=True).start()
    settings = json.loads(text)
    share_gpu()
    try:
        with use_backend(settings["backend"]):
            {"train": train, "anneal": anneal}[job](Path(folder), settings)
    except UserError as error:
        print(" ".join(str(error).splitlines()), file=sys.stderr)
        return 2
    except MemoryError as error:
        print(f"Out of memory ({error}). Use fewer workers or chains.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return PAUSED
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

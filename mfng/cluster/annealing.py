"""AIS chains shared out among workers."""

import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from mfng.cluster.launch import LOG, last_words, run_on_files
from mfng.cluster.pool import Pool
from mfng.errors import UserError
from mfng.evaluation.ais import Weights
from mfng.graph.backend import current_backend
from mfng.model import Arrays, Model
from mfng.sampling.base_model import BaseArrays
from mfng.storage.archive import archive_bytes
from mfng.storage.describe import Describer, describe_model

_MIN_CHAINS = 8  # for each worker; fewer leave its matrix products inefficient


def spread_annealing(pool: Pool, model: Model, trust: bool) -> Callable[..., Weights]:
    """A stand-in for `anneal_both_ways` that runs on the pool."""
    describer = Describer()
    describer.loaded_by_path = False
    describer.describe(model)
    files = describer.companions()
    files["model.npz"] = archive_bytes(*describe_model(model))

    def anneal(
        base: BaseArrays, starts: Arrays, steps: int, seed: tuple[int, ...], tick: Any
    ) -> Weights:
        chains, futures = len(next(iter(starts.values()))), []
        groups = max(1, min(pool.workers, chains // _MIN_CHAINS))
        for group in range(groups):
            arrays = {f"base/{name}": np.array(natural) for name, natural in base.items()}
            arrays |= {f"start/{name}": x[group::groups] for name, x in starts.items()}
            settings = {
                "steps": steps,
                "seed": [*seed, group],
                "trust": trust,
                "backend": current_backend(),
            }
            arguments, given = (
                ["anneal", json.dumps(settings)],
                {"input.npz": archive_bytes(None, arrays)},
            )
            futures.append(pool.submit(run_on_files, arguments, pool.threads, files, given))
        parts = []
        for future in futures:
            status, made = future.result()
            if status:
                raise UserError(f"A worker failed: {last_words(made.get(LOG, b''), status)}")
            parts.append(np.load(io.BytesIO(made["output.npz"])))
            tick(len(parts) / groups)
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return (
            joined["forward"],
            joined["reverse"],
            {name: joined[f"end/{name}"] for name in starts},
        )

    return anneal

"""AIS chains shared out among workers."""

import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from mfng.cluster.launch import LOG, last_words, run_on_files
from mfng.cluster.pool import Pool
from mfng.errors import UserError
from mfng.graph.backend import current_backend
from mfng.model import Arrays, Model
from mfng.sampling.base_model import BaseArrays
from mfng.sampling.paths import Paths
from mfng.storage.archive import archive_bytes, strip_prefix
from mfng.storage.describe import Describer, describe_model

_MIN_CHAINS = 8  # for each worker; fewer leave its matrix products inefficient


def spread_annealing(pool: Pool, model: Model, trust: bool) -> Callable[..., Paths]:
    """A stand-in for `anneal_both_ways` that runs on the pool."""
    describer = Describer()
    describer.loaded_by_path = False
    describer.describe(model)
    files = describer.companions()
    files["model.npz"] = archive_bytes(*describe_model(model))

    def anneal(
        base: BaseArrays, starts: Arrays, betas: np.ndarray, seed: tuple[int, ...], tick: Any
    ) -> Paths:
        chains, futures = len(next(iter(starts.values()))), []
        groups = max(1, min(pool.workers, chains // _MIN_CHAINS))
        for group, own in enumerate(np.array_split(np.arange(chains), groups)):
            arrays = {f"base/{name}": np.array(natural) for name, natural in base.items()}
            arrays |= {f"start/{name}": x[own] for name, x in starts.items()} | {"betas": betas}
            settings = {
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
        ends, origins = strip_prefix(joined, "end/"), strip_prefix(joined, "origin/")
        return Paths(joined["forward"], joined["reverse"], ends, origins)

    return anneal

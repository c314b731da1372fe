"""mfng sweep."""

import argparse
from typing import Any

from mfng.callbacks.likelihood import Likelihood
from mfng.cli.options import (
    TRAINING,
    add_command,
    add_settings,
    add_workers,
    find_config,
    open_data,
    overrides_of,
)
from mfng.cluster.grid import expand
from mfng.cluster.pool import open_pool
from mfng.cluster.sweep import Sweep, ranking
from mfng.errors import UserError
from mfng.graph.backend import use_backend
from mfng.progress import log
from mfng.storage.outputs import check_output
from mfng.storage.run_folder import RunFolder
from mfng.storage.tables import write_text


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def sweep_command(options: argparse.Namespace) -> None:
    """Run a grid of settings and rank the runs, on --data if given. Run it again to finish."""
    grid, overrides = expand(options.grid), overrides_of(options)
    Likelihood(max_steps=options.max_steps)  # checks it
    data = open_data(options) if options.data else None
    sweep = Sweep(
        find_config(options.config), options.out, overrides, data, options.max_steps, options.trust
    )
    with RunFolder(options.out).locked():
        points = [sweep.prepare(values) for values in grid]
        check_output(options.out / "results.csv", (".csv",), data, [x.folder for x in points])
        if all(point.error for point in points):
            raise UserError(str(points[0].error))
        try:
            on_jax = use_backend("jax" if any(x.backend == "jax" for x in points) else None)
            with on_jax, open_pool(options.scheduler, options.workers, len(points)) as pool:
                sweep.run(pool, points)
        finally:
            rows = ranking(points)
            write_text(options.out / "results.csv", [rows[0], *(row.values() for row in rows)])
    table = [[key for key in rows[0] if key != "run"]]
    table += [[_cell(row[key]) for key in table[0]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in table))
    log.info(
        "Ranked by log-likelihood on %s. The table is in %s.",
        sweep.scored_on,
        options.out / "results.csv",
    )
    if not any(point.result for point in points):
        raise UserError("Every point failed. The table says why.")


def register(commands: Any) -> None:
    parser = add_command(commands, sweep_command, *TRAINING, "--data", "--out")
    parser.add_argument("--grid", action="append", default=[], metavar="KEY=V1,V2")
    add_settings(parser, Likelihood, max_steps="temperatures of the longest AIS run")
    add_workers(parser, "default: one for each core, or for each GPU")

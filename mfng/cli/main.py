"""Entry point: results go to standard output, progress and errors to standard error."""

import argparse
import gc
import logging
import sys
from collections.abc import Sequence

from tqdm.contrib.logging import logging_redirect_tqdm

import mfng
from mfng.cli import evaluate, families, fit, info, models, sweep, train
from mfng.config.names import refusing_code
from mfng.errors import UserError
from mfng.graph.backend import use_backend
from mfng.progress import log, results


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mfng", description=mfng.__doc__)
    parser.add_argument("--version", action="version", version=f"mfng {mfng.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (train, fit, evaluate, models, families, sweep, info):
        module.register(commands)
    return parser


def _log_format(options: argparse.Namespace) -> str:
    if getattr(options, "verbose_logging", False):
        return "%(asctime)s %(name)s %(levelname)s %(message)s"
    time = "%(asctime)s " if getattr(options, "timestamp", False) else ""
    return (
        time + ("%(levelname)s " if getattr(options, "level_name", False) else "") + "%(message)s"
    )


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter(_log_format(options)))
    log.addHandler(handler)
    results.handlers, results.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.DEBUG if getattr(options, "debug", False) else logging.INFO)
    gc.freeze()  # searching the imported modules for garbage takes a tenth of the start-up
    try:
        with (
            logging_redirect_tqdm([log]),
            use_backend(getattr(options, "backend", None)),
            refusing_code(getattr(options, "no_code", False)),
        ):
            return int(options.run(options) or 0)
    except UserError as error:
        print(f"mfng: {error}", file=sys.stderr)
    except OSError as error:
        print(f"mfng: {error.filename or 'a file'}: {error.strerror or error}.", file=sys.stderr)
    except MemoryError as error:
        print(
            f"mfng: out of memory ({error}). Use fewer chains or smaller layers.", file=sys.stderr
        )
    except KeyboardInterrupt as interrupt:
        print("mfng: interrupted.", file=sys.stderr)
        return 128 + getattr(interrupt, "number", 2)
    finally:
        gc.unfreeze()
        log.removeHandler(handler)
        results.handlers, results.propagate = [], True
        log.setLevel(logging.NOTSET)
    return 2

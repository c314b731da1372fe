"""Check the GPU targets on this machine's card: the JAX tests, 100 epochs, and the large case."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmark import CONFIGS, measure

import mfng
from mfng.graph.backend import use_backend
from mfng.graph.function import describe_backend

TESTS = Path(__file__).resolve().parents[1] / "tests"
SOLVERS = {"MinRes": [], "the exact solve": ["direction.solver=!obj:mfng.SampleSpace {}"]}


def report(what: str, value: float, limit: float) -> bool:
    print(f"{'met' if value <= limit else 'MISSED'}: {what} {value:.2f} (at most {limit})")
    return value <= limit


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    # First, and in a process of their own: JAX claims most of the card's memory.
    command = [sys.executable, "-m", "pytest", "-q", TESTS, "-k", "jax"]
    if subprocess.run(
        [sys.executable, "-c", "import jax; jax.devices('gpu')"], capture_output=True
    ).returncode:
        print("JAX finds no GPU. `mfng info` says what is missing.", file=sys.stderr)
        return 2
    met = [report("the exit status of the JAX tests is", subprocess.run(command).returncode, 0)]
    with use_backend("jax"):
        print(describe_backend()["device"])
        for solver, overrides in SOLVERS.items():
            last = mfng.load_config(CONFIGS / "mnist_mfng.yaml", overrides).train()[-1]
            met.append(report(f"seconds for 100 epochs by {solver}:", last["train_seconds"], 60))
        met.append(report("the large case over its floor:", measure("large", 10)["ratio"], 1.5))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())

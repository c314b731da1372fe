import subprocess
import sys

import pytest
from oracle import ROOT


@pytest.mark.thorough
def test_the_centering_script_draws_everything_and_resumes(tmp_path):
    options = ["--epochs", 1, "--long-epochs", 2, "--rows", 20, "--ais-steps", 2, "--samples", 200]
    options += ["--set", "dataset.stop=50", "--set", "model.layer_sizes=[784, 30, 25]"]
    command = [
        sys.executable,
        ROOT / "scripts/reproduce_centering.py",
        "--out",
        tmp_path,
        *map(str, options),
    ]
    first = subprocess.run(command, capture_output=True, text=True, check=True)
    assert first.stdout.count("| offset sigm(") == 9 and "/ 57.8 /" in first.stdout
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        f"figure{n}.png" for n in range(4, 10)
    ]
    second = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (
        second.stdout == first.stdout
        and "Training" in first.stderr
        and "Training" not in second.stderr
    )

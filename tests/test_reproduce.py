import subprocess
import sys

from oracle import ROOT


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


def test_the_mfng_script_draws_both_figures(tmp_path, monkeypatch, capsys):
    import reproduce_mfng

    runs = {name: reproduce_mfng.RUNS[name] for name in ("mfng", "sml")}
    monkeypatch.setattr(reproduce_mfng, "RUNS", runs)
    monkeypatch.setattr(reproduce_mfng, "SUGGESTIONS", {"Loose": ["direction.solver.rtol=0.1"]})
    monkeypatch.setattr(reproduce_mfng, "BATCHES", (8, 16))
    monkeypatch.setattr(reproduce_mfng, "SIZES", (8,))
    options = ["--out", tmp_path, "--ais-steps", 2, "--suggestion-updates", 1, "--seconds", 0.01]
    for change in ("dataset.stop=256", "epochs=1", "model.layer_sizes=[784, 8, 4]"):
        options += ["--set", change]
    monkeypatch.setattr(sys, "argv", ["script", *map(str, options)])
    reproduce_mfng.main()
    table = capsys.readouterr().out
    score = float(table.split("| SML |")[1].split("\n")[0].split("/")[-1].split("±")[0])
    assert -210 < score < -190  # two updates leave it near independent pixels
    assert "| Loose |" in table and len(list(tmp_path.glob("figure?.png"))) == 2

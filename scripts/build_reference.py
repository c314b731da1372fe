"""Build the API reference from the docstrings, with pdoc (pip install pdoc)."""

import argparse
from pathlib import Path

import pdoc

MODULES = ("mfng", "mfng.datasets", "mfng.plots", "mfng.estimator")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/reference"))
    out = parser.parse_args().out
    pdoc.render.configure(docformat="google", show_source=False)
    pdoc.pdoc(*MODULES, output_directory=out)
    print(out / "index.html")

"""Make mfng/datasets/mnist.npz from MNIST's IDX files: python scripts/pack_mnist.py FOLDER."""

import argparse
from pathlib import Path

import numpy as np

import mfng.datasets
from mfng.tables.table import table_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--out", type=Path, default=Path(mfng.datasets.__file__).with_name("mnist.npz")
    )
    options = parser.parse_args()
    arrays = {}
    for part in ("train", "test"):
        table = table_of(mfng.datasets.MNIST(part, path=options.folder))
        # Stored pixel by pixel, which compresses better than digit by digit.
        arrays[f"{part}_images"] = np.packbits(table.cells > 127, axis=1).T.copy()
        arrays[f"{part}_labels"] = table.labels
    np.savez_compressed(options.out, **arrays)


if __name__ == "__main__":
    main()

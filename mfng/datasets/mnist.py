"""MNIST (LeCun, Cortes and Burges). The copy that ships is thresholded at one half."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Literal

import numpy as np

from mfng.component import Natural
from mfng.errors import SettingError
from mfng.tables.arrays import read_idx
from mfng.tables.table import Dataset, Table, select_rows


@dataclass(eq=False)
class MNIST(Dataset):
    """The handwritten digits, with their labels (LeCun, Cortes and Burges; CC BY-SA 3.0).

    Args:
        which_set: "train" or "test".
        start: The first digit to use, counted from 0.
        stop: The first one not to use.
        binarize: "threshold" at one half, "sample" anew for each batch, or None for grey values.
        path: A folder with the IDX files. All but "threshold" need it.

    Example:
        >>> import mfng
        >>> len(mfng.datasets.MNIST("train", start=50_000))
        10000
    """

    which_set: Literal["train", "test"] = "train"
    start: Natural = 0
    stop: Natural | None = None
    binarize: Literal["threshold", "sample"] | None = "threshold"
    path: Path | None = None

    def __post_init__(self) -> None:
        if self.path is None and self.binarize != "threshold":
            raise SettingError(
                "binarize",
                "The MNIST that ships is thresholded. For grey values, set 'path' to a folder "
                "with its IDX files.",
            )

    def __call__(self) -> Table:
        source = f"mnist:{self.which_set}"
        if self.path is None:
            packed = resources.files("mfng.datasets") / "mnist.npz"
            with packed.open("rb") as stream, np.load(stream) as arrays:
                images = np.unpackbits(arrays[f"{self.which_set}_images"].T, axis=1)
                table = Table(np.ascontiguousarray(images), source)
                table.labels = arrays[f"{self.which_set}_labels"]
        else:
            images = self._read_part(self.path, "images-idx3")
            images = images.reshape(len(images), -1)
            if self.binarize is None:
                table = Table(images / np.float32(255), source)
            else:
                table = Table(images, source, binarize=self.binarize, white=255)
            table.labels = self._read_part(self.path, "labels-idx1")
        return select_rows(table, self.start, self.stop)

    def _read_part(self, folder: Path, part: str) -> np.ndarray:
        name = f"{'train' if self.which_set == 'train' else 't10k'}-{part}-ubyte"
        for candidate in (folder / name, folder / f"{name}.gz"):
            if candidate.is_file():
                return read_idx(candidate)
        raise SettingError("path", f"{folder} holds neither {name} nor {name}.gz. Check the path.")

"""Sources of rows: the MNIST that ships, files and arrays."""

from mfng.datasets.generated import Features, IsingLattice
from mfng.datasets.mnist import MNIST
from mfng.datasets.sources import Array, File
from mfng.datasets.table import Dataset

__all__ = ["MNIST", "Array", "Dataset", "Features", "File", "IsingLattice"]

"""Sources of rows: the MNIST that ships, files and arrays.

Example:
    >>> import mfng, pandas as pd
    >>> data = mfng.datasets.Array(pd.DataFrame({"a": [0, 1], "b": [1, None]}))
"""

from mfng.datasets.generated import Features, IsingLattice
from mfng.datasets.mnist import MNIST
from mfng.datasets.sources import Array, File
from mfng.tables.table import Dataset

__all__ = ["MNIST", "Array", "Dataset", "Features", "File", "IsingLattice"]

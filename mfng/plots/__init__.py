"""Pictures. Each function returns a matplotlib figure, and none touches pyplot's state."""

from mfng.plots.comparison import check
from mfng.plots.curves import learning_curves, solver_curves
from mfng.plots.heat_map import couplings
from mfng.plots.layers import activity, kernel_pca
from mfng.plots.pictures import chains, filters, samples

__all__ = [
    "activity",
    "chains",
    "check",
    "couplings",
    "filters",
    "kernel_pca",
    "learning_curves",
    "samples",
    "solver_curves",
]

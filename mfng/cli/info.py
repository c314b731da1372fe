"""mfng info."""

import argparse
import platform
from importlib import metadata
from typing import Any

import pytensor
from threadpoolctl import threadpool_info

import mfng
from mfng.cli.options import add_command
from mfng.errors import UserError
from mfng.graph.backend import current_backend
from mfng.graph.function import device_runner
from mfng.graph.native.threads import thread_count

_EXTRAS = {"jax": "jax", "scikit-learn": "sklearn", "dask": "dask"}


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return f"not installed. To get it: pip install 'mfng[{_EXTRAS[package]}]'"


def _jax_device() -> str:
    try:
        name = device_runner().describe_device()
    except UserError as error:
        return f"none. {error}"
    remedy = ". JAX finds no GPU. For an NVIDIA card: pip install 'jax[cuda12]'"
    return name + remedy * (name == "cpu")


def info_command(options: argparse.Namespace) -> None:
    """Print the versions, the back end, the device, the BLAS and the threads in use."""
    libraries = [
        f"{library['internal_api']} {library['version']} ({library.get('architecture', 'any CPU')})"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    packages = ["pytensor", "numba", "numpy", "scipy", "pandas", *_EXTRAS]
    backend, jax_device = current_backend(), _jax_device()
    facts = {
        "mfng": mfng.__version__,
        "python": platform.python_version(),
        **{package: _version(package) for package in packages},
        "back end": f"{backend}. To change it: --backend or MFNG_BACKEND",
        "device": jax_device if backend == "jax" else "cpu",
        **({} if backend == "jax" else {"jax device": jax_device}),
        "blas": ", ".join(dict.fromkeys(libraries)) or "none that threadpoolctl knows",
        "threads": f"{thread_count()}. To change that: OMP_NUM_THREADS",
        "c++ compiler": pytensor.config.cxx or "none. Only --backend c needs one: install g++",
        "compile cache": pytensor.config.base_compiledir,
    }
    print("\n".join(f"{name:15}{value}" for name, value in facts.items()))


def register(commands: Any) -> None:
    add_command(commands, info_command, "--backend")

"""Counter-based random numbers: SplitMix64 (Steele, Lea and Flood 2014).

A key is one 64-bit integer and a draw is a pure function of it. So the random state is
trivial to save, and every back end draws the same bits.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from mfng.graph.tree import Tensor

GAMMA = 0x9E3779B97F4A7C15


def splitmix(seed: Any, index: Any) -> Any:
    """Output number ``index``, from 0, of the generator. Runs in NumPy, Numba, JAX and kernels."""
    z = seed + (index + np.uint64(1)) * np.uint64(GAMMA)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


class Split(Op):
    """Child number ``index`` of a key."""

    __props__ = ()

    def make_node(self, *inputs: Tensor) -> Apply:
        key, index = inputs
        return Apply(self, [key, pt.cast(index, "int64")], [key.type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        key, index = (np.array([value], np.uint64) for value in inputs)
        outputs[0][0] = splitmix(key, index).reshape(())


class Uniform(Op):
    """A matrix of draws from the open interval (0, 1), in the shape and type of another."""

    __props__ = ("dtype",)

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.bits = np.finfo(dtype).nmant

    def make_node(self, *inputs: Tensor) -> Apply:
        key, like = inputs
        return Apply(self, [key, like], [like.type()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][1]]

    def draw(self, key: Any, counters: Any) -> Any:
        top = splitmix(key, counters) >> np.uint64(64 - self.bits)
        return (top.astype(self.dtype) + 0.5) * 2.0**-self.bits

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        key, like = inputs
        outputs[0][0] = self.draw(key, np.arange(like.size, dtype=np.uint64)).reshape(like.shape)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [False]]


def seed_key(*seeds: int) -> np.ndarray:
    return np.asarray(np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0])


def split(key: Tensor, index: Tensor) -> Tensor:
    return Split()(key, index)


def uniform(key: Tensor, like: Tensor) -> Tensor:
    return Uniform(like.dtype)(key, like)


def normal(key: Tensor, like: Tensor) -> Tensor:
    radius = pt.sqrt(-2 * pt.log(uniform(split(key, 0), like)))
    return radius * pt.cos(np.asarray(2 * np.pi, like.dtype) * uniform(split(key, 1), like))

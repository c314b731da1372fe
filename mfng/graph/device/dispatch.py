"""JAX implementations of the library's operations, and the tracing of whole graphs."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.compile.mode import get_mode
from pytensor.graph import Apply, Constant, FunctionGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.math import Erfcinv
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.signal.conv import AbstractConvolveNd

from mfng.graph.last_step import LastStep, inner_graph
from mfng.graph.ops import Kernel, Lowered, Product, Squash
from mfng.graph.random import Split, Uniform, splitmix
from mfng.graph.rewrite import core_op
from mfng.graph.tree import Flatten, Tensor, Unflatten

# Importing this sets jax_enable_x64 from PyTensor's floatX. The user's True is to stand.
_had_x64 = jax.config.jax_enable_x64
jax_funcify = importlib.import_module("pytensor.link.jax.dispatch").jax_funcify
if _had_x64:
    jax.config.update("jax_enable_x64", True)


_UNWANTED = ("fusion", "jax_shape_parameter_as_tuple", "jax_blockwise_unbatched_scalar_inputs")


def _convolve(signal: Any, kernel: Any, is_full: Any, dimensions: int) -> Any:
    """PyTensor 3.4 has no JAX form in two dimensions, nor for a gradient's mode."""
    one = functools.partial(jax.scipy.signal.convolve, mode="full" if np.all(is_full) else "valid")
    signature = ["(a),(b)->(c)", "(a,i),(b,j)->(c,k)"][dimensions - 1]
    return jnp.vectorize(one, signature=signature)(signal, kernel)


def _evaluate(node: Apply, values: list[Any]) -> Sequence[Any]:
    if isinstance(node.op, CheckAndRaise):  # JAX cannot raise, and checks shapes as it traces
        return values[:1]
    if isinstance(node.op, Kernel):  # only `Lowered` reads these, and takes the general graph's
        return [0] * len(node.outputs)
    if isinstance(node.op, Shape | Shape_i):
        shape = np.array(np.shape(values[0]), np.int64)
        return [shape if isinstance(node.op, Shape) else np.asarray(shape[node.op.i])]
    if isinstance(core := core_op(node), AbstractConvolveNd):
        return [_convolve(values[0], values[1], values[2], core.ndim)]
    is_known = [not isinstance(value, jax.Array) for value in values]
    is_index = all(
        getattr(x, "broadcastable", ()).count(False) < 2
        and (np.dtype(x.dtype).kind in "ib" or (x.dtype == "float64" and not getattr(x, "ndim", 0)))
        for x in node.outputs
    )
    if all(is_known) and is_index and not isinstance(node.op, LastStep):
        results: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, values, results)
        return [result for [result] in results]
    inputs = [
        variable.type.make_constant(value)
        if known and not isinstance(variable, Constant)
        else variable
        for variable, value, known in zip(node.inputs, values, is_known, strict=True)
    ]
    twin = Apply(node.op, inputs, [output.type() for output in node.outputs])
    found = jax_funcify(node.op, node=twin)(*values)
    found = found if isinstance(found, list | tuple) else [found]
    # PyTensor leaves some results, such as sums, in the wider type of their accumulator.
    return [jnp.asarray(x, output.dtype) for x, output in zip(found, node.outputs, strict=True)]


def lower(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[Any]]:
    """A graph as a function that JAX can trace, after the rewrites of PyTensor's JAX mode.

    PyTensor's own linker would trace arithmetic on shapes too, which JAX then refuses to use as
    a shape. Here whatever follows from shapes and constants stays a NumPy value.
    """
    graph = FunctionGraph(list(inputs), list(outputs), clone=True)
    get_mode("JAX").excluding(*_UNWANTED).optimizer.rewrite(graph)

    def function(*arguments: Any) -> list[Any]:
        known = dict(zip(graph.inputs, arguments, strict=True))

        def read(variable: Tensor) -> Any:
            return variable.data if isinstance(variable, Constant) else known[variable]

        # A GPU would otherwise multiply float32 matrices with TF32's ten bits.
        with jax.default_matmul_precision("highest"):
            for node in graph.toposort():
                results = _evaluate(node, list(map(read, node.inputs)))
                known.update(zip(node.outputs, results, strict=True))
        return [jnp.asarray(read(output), output.dtype) for output in graph.outputs]

    return function


@jax_funcify.register(LastStep)
def _last_step(op: LastStep, **kwargs: Any) -> Any:
    body, count = lower(*inner_graph(op.scan)), op.scan.info.n_sit_sot

    def last_step(steps: Any, *arguments: Any) -> Any:
        kinds = [variable.dtype for variable in op.scan.inner_inputs[:count]]
        start, invariants = list(map(jnp.asarray, arguments[:count], kinds)), arguments[count:]
        if not op.scan.info.as_while:
            return jax.lax.fori_loop(0, steps, lambda _, carry: body(*carry, *invariants), start)
        # The first carried value counts the steps, and the last says to stop.
        return jax.lax.while_loop(
            lambda carry: (carry[0] < steps) & ~carry[-1].astype(bool),
            lambda carry: body(*carry[:-1], *invariants),
            [*start, jnp.zeros((), op.scan.inner_outputs[-1].dtype)],
        )[:-1]

    return last_step


@jax_funcify.register(Product)
def _product(op: Product, **kwargs: Any) -> Any:
    return lambda *inputs: jnp.matmul(*op.factors(*inputs), precision="highest")


@jax_funcify.register(Squash)
def _squash(op: Squash, **kwargs: Any) -> Any:
    return getattr(jax.nn, op.function)


@jax_funcify.register(Erfcinv)
def _erfcinv(op: Erfcinv, **kwargs: Any) -> Any:
    """PyTensor 3.0.7 would need TensorFlow Probability."""
    return lambda x: -jax.scipy.special.ndtri(x / 2) / 2**0.5


@jax_funcify.register(Split)
def _split(op: Split, **kwargs: Any) -> Any:
    return lambda key, index: splitmix(*(jnp.asarray(x, np.uint64) for x in (key, index)))


@jax_funcify.register(Uniform)
def _uniform(op: Uniform, **kwargs: Any) -> Any:
    return lambda key, like: op.draw(key, jnp.arange(like.size, dtype=np.uint64)).reshape(
        like.shape
    )


@jax_funcify.register(Flatten)
def _flatten(op: Flatten, **kwargs: Any) -> Any:
    return lambda *parts: jnp.concatenate([jnp.ravel(part) for part in parts])


@jax_funcify.register(Unflatten)
def _unflatten(op: Unflatten, node: Apply, **kwargs: Any) -> Any:
    return op.cut if len(node.outputs) > 1 else lambda *inputs: op.cut(*inputs)[0]


@jax_funcify.register(Lowered)
def _lowered(op: Lowered, **kwargs: Any) -> Any:
    return lambda general, fast: general

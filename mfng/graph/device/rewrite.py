"""Under JAX, the library's own scans become loops that can stop early. Other scans are left be."""

from pytensor.compile import optdb
from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.tensor.subtensor import Subtensor

from mfng.graph.last_step import LOOP_PREFIX, is_our_loop, last_step
from mfng.graph.tree import Tensor


def _readers(graph: FunctionGraph, variable: Tensor) -> list[Tensor]:
    nodes = [node for node, _ in graph.clients[variable]]
    return [node.outputs[0] for node in nodes if isinstance(node.op, Subtensor)]


class _UseLastSteps(GraphRewriter):
    """Runs before any other rewrite, while each result is still ``history[1:][-1]``."""

    def apply(self, graph: FunctionGraph) -> None:
        from mfng.graph.device import dispatch  # noqa: F401  (needs JAX, so not before now)

        for node in graph.toposort():
            if is_our_loop(node):
                for history, value in zip(node.outputs, last_step(node), strict=True):
                    steps = _readers(graph, history) if history in graph.clients else []
                    for last in [x for step in steps for x in _readers(graph, step)]:
                        graph.replace(last, last.type.filter_variable(value), reason=LOOP_PREFIX)


optdb.register("mfng_last_steps", _UseLastSteps(), "jax", position=-1)

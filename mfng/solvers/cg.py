"""Conjugate gradients (Hestenes and Stiefel 1952) as a symbolic loop."""

import numpy as np
import pytensor.tensor as pt

from mfng.graph.function import constant
from mfng.graph.loops import Carry, loop
from mfng.graph.tree import Tensor
from mfng.solvers.base import Iterate, IterativeSolver, Operator, divide


class CG(IterativeSolver):
    """Minimises the quadratic model over a growing Krylov space."""

    def _iterate(self, operator: Operator, rhs: Tensor, norm: Tensor, goal: Tensor) -> Iterate:
        zero = pt.zeros((), norm.dtype)
        noise = 10 * np.finfo(norm.dtype).eps

        def step(index: Tensor, carry: Carry) -> Carry:
            search = carry["search"]
            image = operator(search)
            curvature = (search * image).sum()
            eigenvalue = divide(curvature, (search**2).sum())
            size = pt.maximum(carry["size"], eigenvalue)
            singular = eigenvalue <= noise * size
            length = pt.where(singular, 0, divide(carry["squared"], curvature))
            residual = carry["residual"] - length * image
            squared = (residual**2).sum()
            return {
                "value": carry["value"] + length * search,
                "residual": residual,
                "search": residual + divide(squared, carry["squared"]) * search,
                "squared": squared,
                "size": size,
                "singular": singular.astype(norm.dtype),
                "iterations": index + 1,
            }

        start = {"value": pt.zeros_like(rhs), "residual": rhs, "search": rhs}
        start |= {"squared": norm**2, "size": zero, "singular": zero}
        last = loop(
            step,
            start | {"iterations": pt.zeros((), "int64")},
            constant(self.max_iterations, "int64"),
            "cg",
            stop=lambda carry: ~(pt.sqrt(carry["squared"]) > goal) | (carry["singular"] > 0),
        )
        residual_norm = pt.sqrt(last["squared"])
        return Iterate(last["value"], last["iterations"], residual_norm, last["singular"])

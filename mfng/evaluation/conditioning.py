"""The Hessian's condition number (Montavon and Müller 2012, section 2.1).

The Hessian of log Z by the weights, their equation 1, is the natural gradient's metric.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pydantic
import pytensor.tensor as pt

from mfng.component import Count, Natural, checked
from mfng.errors import UserError
from mfng.graph.function import Function
from mfng.graph.lock import exclusive
from mfng.graph.tree import flatten, unflatten
from mfng.model import Arrays, Model, copy_model
from mfng.natural.metric import Metric
from mfng.sampling.draw import draw_states

_LANCZOS_STEPS = 40


@dataclass(frozen=True)
class Conditioning:
    """`condition_number` is `largest` / `smallest`: curvatures along the two extreme directions
    that Lanczos found, measured on fresh samples, so it errs low. `projected` is the paper's own
    estimate, from the singular values of its equation 2.
    """

    condition_number: float
    largest: float
    smallest: float
    projected: float


def _extreme_directions(
    product: Callable[[np.ndarray], np.ndarray], start: np.ndarray
) -> list[np.ndarray]:
    """Lanczos. Element by element, so that entries tied by symmetry stay exactly tied."""
    basis, images = [start / np.linalg.norm(start)], []
    for _ in range(_LANCZOS_STEPS):
        images.append(product(basis[-1]))
        ahead = images[-1]
        for vector in basis * 2:
            ahead = ahead - (ahead @ vector) * vector
        if np.linalg.norm(ahead) <= 1e-6 * np.linalg.norm(images[0]):
            break
        basis.append(ahead / np.linalg.norm(ahead))
    spanned = np.array(basis[: len(images)])
    coordinates = np.linalg.eigh(spanned @ np.array(images).T)[1]
    return [coordinates[:, 0] @ spanned, coordinates[:, -1] @ spanned]


@checked
@exclusive()
def conditioning(
    model: Model,
    samples: Annotated[Count, pydantic.Field(le=10**7)] = 10_000,
    steps: Count = 200,
    directions: Count = 50,
    seed: Natural = 0,
) -> Conditioning:
    """Estimate the condition number of the Hessian of log Z by the weights.

    Returns an object with `condition_number`, which errs low, its two curvatures `largest` and
    `smallest`, and `projected`, the centering paper's own estimate.

    Args:
        model: It is taken at its current offsets.
        samples: Half find the extreme directions, and half measure them. They should far
            outnumber the weights.
        steps: Sweeps for each sample.
        directions: Random ones, for `projected`.
        seed: Decides all draws.

    Example:
        >>> import mfng
        >>> mfng.conditioning(mfng.BoltzmannMachine(4), steps=2).condition_number > 5
        True
    """
    model = copy_model(model, "float64")
    weights = {name: x for name, x in model.params.items() if x.ndim > 1}
    if not weights or samples < 4 or directions < 2:
        raise UserError(
            "Conditioning needs a model with weights, 4 samples and 2 directions at least."
        )
    state, vector = {x.name: pt.dmatrix(x.name) for x in model.layers}, pt.dvector()
    zeros = {name: pt.zeros_like(x) for name, x in model.params.items()}
    image = Metric(model, state).matvec(zeros | unflatten(vector, weights))
    function = Function([vector, *state.values()], {"y": flatten({n: image[n] for n in weights})})

    def hessian(states: Arrays, part: slice) -> Callable[[np.ndarray], np.ndarray]:
        rows = [x[part].astype(float) for x in states.values()]
        return lambda y: function(y, *rows)["y"]

    states = draw_states(model, samples, steps, seed)
    search, check = hessian(states, slice(samples // 2)), hessian(states, slice(samples // 2, None))
    generator, size = np.random.default_rng(seed), sum(x.get_value().size for x in weights.values())
    # One product first, to leave out the directions that the energy ignores.
    start = search(generator.standard_normal(size))
    if not start.any():
        raise UserError("All samples of this model are the same, so its Hessian is zero.")
    smallest, largest = sorted(float(y @ check(y)) for y in _extreme_directions(search, start))
    whole = hessian(states, slice(None))
    images = [
        whole(y / np.linalg.norm(y))
        for y in generator.standard_normal((min(directions, size), size))
    ]
    singular = np.linalg.svd(np.array(images), compute_uv=False)
    with np.errstate(divide="ignore"):
        ratio, projected = np.divide(
            [largest, singular[0]], [max(smallest, 0), singular[-1]]
        ).tolist()
    return Conditioning(ratio, largest, smallest, projected)

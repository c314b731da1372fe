"""Starting a model from earlier ones: a copy of one, or a DBM from a stack of RBMs."""

import itertools
from collections.abc import Sequence

from mfng.errors import SettingError
from mfng.model import Arrays, Model, arrays_of, visible_layers
from mfng.models.dbm import DBM


def _stack(rbms: Sequence[Model]) -> Arrays:
    """Multiply the RBMs' distributions, and divide by each shared layer's independent units.

    Each RBM explains the shared layer's means already, so keeping both biases would count them
    twice. The upper one's visible bias is therefore left out, which is that division exactly
    if it is centered and its weights are zero.
    """
    arrays = arrays_of(rbms[0])
    for depth, rbm in enumerate(rbms[1:], 2):
        upper = arrays_of(rbm)
        weights, below = upper["params/W1"], f"offsets/h{depth - 1}"
        # The upper RBM was centered on its own offsets for the shared layer.
        shift = (arrays[below] - upper["offsets/v"]) @ weights
        arrays[f"params/W{depth}"] = weights
        arrays[f"params/bias{depth}"] = upper["params/bias1"] + shift
        arrays[f"offsets/h{depth}"] = upper["offsets/h1"]
    return arrays


def starting_values(model: Model, earlier: Model | Sequence[Model]) -> Arrays:
    """Raises if they do not fit, which it can tell before the earlier models are trained."""
    earlier = [earlier] if isinstance(earlier, Model) else list(earlier)
    if len(earlier) == 1:
        arrays = arrays_of(earlier[0])
    else:
        are_rbms = earlier and all(isinstance(x, DBM) and x.layers[-2].visible for x in earlier)
        pairs = itertools.pairwise(earlier)
        if not are_rbms or any(
            [a.layers[-1].width] != [x.width for x in visible_layers(b)] for a, b in pairs
        ):
            raise SettingError(
                "start_from",
                "A list in 'start_from' should be RBMs, each on the hidden units of "
                "the one before.",
            )
        arrays = _stack(earlier)
    sources = [*earlier[0].layers, *(rbm.layers[-1] for rbm in earlier[1:])]
    for theirs, ours in zip(sources, model.layers, strict=False):
        if type(theirs.units) is not type(ours.units):
            raise SettingError(
                "start_from",
                f"'start_from' has {type(theirs.units).__name__} units where the model has "
                f"{type(ours.units).__name__} ones. Exports hold spins as 0/1 units, so for "
                "spins start from the run folder.",
            )
    wanted = {name: x.shape for name, x in arrays_of(model).items()}
    given = {name: x.shape for name, x in arrays.items()}
    for name in sorted(wanted.keys() | given.keys(), reverse=True):
        if wanted.get(name) != given.get(name):
            raise SettingError(
                "start_from",
                f"'start_from' does not fit the model: {name} is {given.get(name, 'absent')} there "
                f"and {wanted.get(name, 'absent')} here. Give both the same layers.",
            )
    return arrays

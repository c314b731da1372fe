"""The changes that a search tries on its best model, and what each is expected to gain."""

from dataclasses import replace

from mfng.fitting.recipe import Recipe

SAME, LONGER = "same", "longer"
_MAX_HIDDEN = 1024
# In the order in which they are first tried: each has a setting, a factor, and its opposite.
_MOVES = {
    "more l1": ("l1", 3.0, "less l1"),
    "weaker couplings": ("couplings", 3.0, "stronger couplings"),
    "wider": ("hidden", 2.0, None),
    "more l2": ("l2", 10.0, "less l2"),
    "deeper": ("hidden", 0.25, None),
    "less l1": ("l1", 1 / 3, "more l1"),
    "stronger couplings": ("couplings", 1 / 3, "weaker couplings"),
    "less l2": ("l2", 1 / 10, "more l2"),
}
_FIRST_HOPES = {"more l1": 1, "weaker couplings": 0.9, "wider": 0.5, "more l2": 0.3, "deeper": 0.05}


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


def apply(move: str, recipe: Recipe) -> Recipe | None:
    """None if the recipe has nothing that this move could change."""
    if move in (SAME, LONGER):
        return recipe
    (setting, factor, _), sizes = _MOVES[move], recipe.hidden
    if move == "wider":
        wider = (round(sizes[0] * factor), *sizes[1:])
        return replace(recipe, hidden=wider) if wider[0] <= _MAX_HIDDEN else None
    if move == "deeper":
        return None if sizes[1:] else replace(recipe, hidden=(*sizes, round(sizes[0] * factor)))
    value = rounded(getattr(recipe, setting) * factor)
    return replace(recipe, **{setting: value}) if value else None  # type: ignore[arg-type]


class Hopes:
    """For each move, the nats that it may gain for the work of one stretch of training.

    Every trial goes on from the best model, so a change is credited only with what it gains beyond
    `drift`, which training alone would have brought.
    """

    def __init__(self, barred: list[str], hopes: dict[str, float], drift: float = 0.0) -> None:
        self.barred, self.hopes, self.drift = barred, hopes, drift

    def ranked(self, least: float) -> list[str]:
        worthwhile = [x for x, hope in self.hopes.items() if hope > least and x not in self.barred]
        return sorted(worthwhile, key=lambda move: -self.hopes[move])

    def learn(self, move: str, gain: float, scale: float) -> None:
        """``scale`` is what a setting that has not been tried may be worth."""
        hopes, credit = self.hopes, gain - self.drift
        if move == SAME:
            hopes |= {name: share * scale for name, share in _FIRST_HOPES.items()}
            hopes[SAME], hopes[LONGER], self.drift = 0, max(gain, scale / 10) / 2, max(gain / 3, 0)
        elif move == LONGER:
            hopes[LONGER], self.drift = gain / 3, max(gain / 4, 0)
            # A model that is trained longer can use more room, or else has begun to memorise.
            for name in ("wider", "less l1") if gain > 0 else ("more l1",):
                hopes[name] = max(hopes.get(name, 0), abs(gain) / 6)
        else:
            opposite, hope = _MOVES[move][2], hopes[move]
            hopes[move] = max(credit, 0)
            hopes[LONGER] = max(hopes[LONGER], credit / 3)
            if opposite and credit > 0:
                hopes[opposite] = 0
            elif opposite:  # the steeper the fall on this side, the more there is on the other
                hopes.setdefault(opposite, min(hope, -credit))
            self.drift *= 0.7 if gain > 0 else 1

"""Errors whose message is meant for the user, and which the command line shows bare."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in a file, a setting or a model. The message names the remedy.

    Example:
        >>> import mfng
        >>> try:
        ...     mfng.MeanField(step=3)
        ... except mfng.UserError as error:
        ...     print(error)
        MeanField has no setting 'step'. Did you mean 'steps'?
    """


class SettingError(UserError):
    """A mistake in one keyword argument, so that a config can point at its line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(key, message)
        self.key = key

    def __str__(self) -> str:
        return str(self.args[1])


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or lists them."""
    names = [str(item) for item in known]
    by_lower_case = {item.lower(): item for item in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    listed = ", ".join(names[:25]) + (", ..." if len(names) > 25 else "")
    return f"Choose from: {listed}." if names else "Remove it."

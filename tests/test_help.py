"""help() on every public name says what it does, explains each argument and shows an example."""

import doctest
import inspect
import re

import pytest

pytest.importorskip("sklearn")

from surface import public_objects

PUBLIC = public_objects()


def unexplained(function, text):
    names = inspect.signature(function).parameters.keys() - {"self"}
    return sorted(name for name in names if not re.search(rf"[ *`]{name}[:`.]", text))


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing = PUBLIC[name]
    if callable(thing) and name not in ("mfng.UserError", "mfng.Status"):
        assert not unexplained(thing, thing.__doc__)
    for member, method in inspect.getmembers(thing, inspect.isfunction) if callable(thing) else ():
        is_public = member == "__call__" or not member.startswith(("_", "set_"))
        if is_public and method.__module__.startswith("mfng"):
            assert not unexplained(method, inspect.getdoc(method)), member
    example = doctest.DocTestParser().get_doctest(
        thing.__doc__, {"__name__": "example"}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 1 and not failed

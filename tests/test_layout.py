"""import-linter holds the layers; this holds what it cannot see."""

import ast

from oracle import ROOT

TREES = {path: ast.parse(path.read_text()) for path in (ROOT / "mfng").rglob("*.py")}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def foreign_private_names(tree):
    own, used = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            own.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
        elif isinstance(node, ast.Attribute):
            is_mine = isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self"
            (own if is_mine else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            used.update(alias.name for alias in node.names)
    return sorted(filter(is_private, used - own))


def test_no_module_uses_anothers_private_names():
    assert foreign_private_names(ast.parse("from a import _b\nx._c = x._d")) == ["_b", "_c", "_d"]
    found = {path.name: names for path, x in TREES.items() if (names := foreign_private_names(x))}
    assert len(TREES) > 50 and not found

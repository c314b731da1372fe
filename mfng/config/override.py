"""--set KEY=VALUE, applied to the nodes before anything is built."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import yaml

from mfng.config.build import Builder
from mfng.config.parse import ConfigError, fail, parse
from mfng.errors import suggest
from mfng.storage.describe import Describer

_STRING = "tag:yaml.org,2002:str"
Resolver = Callable[[str], Any]


def _default_node(owner: yaml.Node, key: str, resolve: Resolver) -> yaml.Node:
    """What stands under a key that the file leaves out, so that a part of it can be set."""
    if owner.tag.startswith("!obj:"):
        target = resolve(owner.tag.removeprefix("!obj:"))
        parameter = inspect.signature(target).parameters.get(key)
        if parameter is None:
            known = inspect.signature(target).parameters
            raise fail(owner, f"there is no '{key}' here to set a part of. {suggest(key, known)}")
        default = parameter.default
        declared = getattr(target, "__dataclass_fields__", {}).get(key)
        if declared and declared.default_factory is not dataclasses.MISSING:
            default = declared.default_factory()
        node = Describer().represent_data(default)
        if isinstance(node, yaml.MappingNode):
            return node
    return yaml.MappingNode("tag:yaml.org,2002:map", [])


def _set(node: yaml.Node, path: list[str], value: yaml.Node, resolve: Resolver) -> None:
    key, rest, mark = path[0], path[1:], value.start_mark
    if isinstance(node, yaml.SequenceNode):
        if not key.isdecimal() or int(key) >= len(node.value):
            raise ConfigError(
                f"{mark.name}: '{key}' should be a position from 0 to {len(node.value) - 1}."
            )
        if rest:
            _set(node.value[int(key)], rest, value, resolve)
        else:
            node.value[int(key)] = value
        return
    if not isinstance(node, yaml.MappingNode):
        raise ConfigError(f"{mark.name}: what comes before '{key}' has no settings of its own.")
    old = next((pair for pair in node.value if pair[0].value == key), None)
    if rest and (inherited := Builder.entries(node).get(key)):
        _set(inherited, rest, value, resolve)
        return
    if rest:
        child = _default_node(node, key, resolve)
        _set(child, rest, value, resolve)
        value = child
    node.value = [pair for pair in node.value if pair is not old]
    node.value.append((yaml.ScalarNode(_STRING, key, mark), value))


def apply_override(root: yaml.Node, assignment: str, resolve: Resolver) -> None:
    """In a list of trainers, a key that does not start with a position is set in all of them."""
    key, equals, text = assignment.partition("=")
    label, path = f"--set {assignment}", key.strip().split(".")
    value = parse(text.encode(), label) if equals and all(path) else None
    if value is None:
        raise ConfigError(f"{label}: write KEY=VALUE, such as direction.damping=0.3.")
    every_stage = isinstance(root, yaml.SequenceNode) and not path[0].isdecimal()
    for node in root.value if every_stage else [root]:
        _set(node, path, value, resolve)

"""A tree of YAML nodes to objects. Nothing is ever evaluated as Python."""

import inspect
import os
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mfng.component import Component
from mfng.config.names import Translated, resolve
from mfng.config.parse import ConfigError, fail
from mfng.errors import SettingError, UserError

_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
_CORE = "tag:yaml.org,2002:"


def _takes_path(target: Any, key: str) -> bool:
    if not inspect.isclass(target) or not issubclass(target, Component):
        return False
    parameter = inspect.signature(target).parameters.get(key)
    hint = parameter.annotation if parameter else None
    return Path in (hint, *typing.get_args(hint))


@dataclass
class Builder:
    """Builds each node once, so that an alias shares its anchor's instance."""

    folder: Path
    load_saved: Callable[[str], Any]
    trust: bool = False
    variables: Mapping[str, str] = field(default_factory=lambda: os.environ)
    translations: Mapping[str, type] = field(default_factory=dict)
    _built: dict[yaml.Node, Any] = field(default_factory=dict)

    def resolve(self, name: str) -> Any:
        return resolve(name, self.folder, self.trust, self.translations)

    def find(self, text: str) -> Path:
        """A relative path starts at the config's folder, or else at the working one."""
        path = Path(text).expanduser()
        beside = self.folder / path
        return (beside if beside.exists() or not path.exists() else path).resolve()

    def build(self, node: yaml.Node) -> Any:
        if node not in self._built:
            try:
                self._built[node] = self._construct(node)
            except ConfigError:
                raise
            except SettingError as error:
                raise fail(_find_key(node, error.key) or node, error) from None
            except UserError as error:
                raise fail(node, error) from None
        return self._built[node]

    def _construct(self, node: yaml.Node) -> Any:
        tag, is_scalar = node.tag, isinstance(node, yaml.ScalarNode)
        if tag.startswith("!obj:"):
            return self._object(node)
        if is_scalar and tag.partition(":")[0] == "!import":
            return self.resolve(tag.partition(":")[2] or node.value)
        if is_scalar and tag in ("!pkl:", "!pkl"):
            return self.load_saved(self._expand(node.value))
        if tag == _CORE + "map" and isinstance(node, yaml.MappingNode):
            return {key: self.build(value) for key, value in self.entries(node).items()}
        if tag == _CORE + "seq" and isinstance(node, yaml.SequenceNode):
            return [self.build(item) for item in node.value]
        if is_scalar and tag in (_CORE + "str", _CORE + "timestamp"):
            return self._expand(node.value)
        if is_scalar and tag.removeprefix(_CORE) in ("int", "float", "bool", "null"):
            try:
                return yaml.constructor.SafeConstructor().construct_object(node)
            except (ValueError, LookupError):
                raise UserError(
                    f"'{node.value[:40]}' is not a valid {tag.removeprefix(_CORE)}."
                ) from None
        if tag == "!unsaved":
            raise UserError(
                f"a Python {node.value} stood here, and could not be saved. Replace it."
            )
        raise UserError(
            f"the tag '{tag}' is not known here. Use !obj:dotted.name, !import or !pkl:."
        )

    def _expand(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            if match[2] not in self.variables:
                raise UserError(
                    f"the environment variable {match[2]} is not set. Set it, or write "
                    "its value here."
                )
            return self.variables[match[2]]

        return _VARIABLE.sub(value, text)

    @staticmethod
    def entries(node: yaml.Node) -> dict[Any, yaml.Node]:
        merged: dict[Any, yaml.Node] = {}
        own: dict[Any, yaml.Node] = {}
        for key_node, value in node.value:
            if key_node.tag == _CORE + "merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise fail(key_node, "'<<' merges mappings only.")
                    merged = Builder.entries(source) | merged
            elif not isinstance(key_node, yaml.ScalarNode):
                raise fail(key_node, "a key must be a plain name. Is a colon or a comma missing?")
            elif "\N{NO-BREAK SPACE}" in key_node.value:
                raise fail(key_node, "this has a no-break space, as pasted text may. Type a space.")
            elif key_node.value in own:
                raise fail(key_node, f"'{key_node.value}' is given twice. Remove one.")
            else:
                own[key_node.value] = value
        return merged | own

    def _object(self, node: yaml.Node) -> Any:
        name = node.tag.removeprefix("!obj:")
        target = self.resolve(name)
        if not isinstance(node, yaml.MappingNode) and node.value:
            raise UserError(f"{name} takes its settings in braces: !obj:{name} {{key: value}}.")
        if not callable(target) or inspect.isabstract(target):
            needs = ", ".join(sorted(getattr(target, "__abstractmethods__", ())))
            raise UserError(
                f"{name} cannot be built as it is. Use a subclass that defines {needs}."
            )
        entries = self.entries(node) if isinstance(node, yaml.MappingNode) else {}
        arguments = {key: self.build(value) for key, value in entries.items()}
        for key, value in arguments.items():
            if isinstance(value, str) and _takes_path(target, key):
                arguments[key] = self.find(value) if value else None
        made = target(**arguments)
        return made.translate() if isinstance(made, Translated) else made


def _find_key(node: yaml.Node, dotted: str) -> yaml.Node | None:
    """The deepest key that exists along a dotted path."""
    found = None
    for part in dotted.split("."):
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        found, node = next((pair for pair in pairs if pair[0].value == part), (found, node))
    return found

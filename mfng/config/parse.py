"""YAML text to a tree of nodes that know their lines, within limits on depth and size."""

import io
from pathlib import Path
from typing import Any

import yaml

from mfng.errors import UserError
from mfng.storage.describe import EXPONENT, FLOAT_TAG

MAX_BYTES = 2_000_000
MAX_DEPTH = 50
MAX_NODES = 1_000_000  # with every alias written out


class ConfigError(UserError):
    """A mistake whose message already says where it is."""


def locate(mark: Any) -> str:
    if mark is None:
        return "a default setting"
    return mark.name if mark.name.startswith("--") else f"{mark.name}, line {mark.line + 1}"


def fail(node: Any, message: object) -> ConfigError:
    return ConfigError(f"{locate(node.start_mark)}: {message}")


class Parser(yaml.SafeLoader):
    """A private loader: PyYAML stays as it is for the rest of the process."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # size and height

    def peek(self, index: int = 0) -> str:
        """Inside braces YAML allows a tab wherever it allows a space, but PyYAML does not."""
        character: str = super().peek(index)
        return " " if character == "\t" and self.flow_level else character

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        too_deep = f"this is nested more than {MAX_DEPTH} deep. Flatten it."
        if self._depth >= MAX_DEPTH:
            raise fail(event, too_deep)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            if node not in self._extents:
                raise fail(event, "this alias is inside the thing that it names. Move it out.")
            return node
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in children for child in pair]
        size = 1 + sum(self._extents[child][0] for child in children)
        height = 1 + max((self._extents[child][1] for child in children), default=0)
        if height > MAX_DEPTH:
            raise fail(event, too_deep)
        if size > MAX_NODES:
            raise fail(event, f"its aliases expand to over {MAX_NODES:,} values. Use fewer.")
        self._extents[node] = size, height
        return node


Parser.add_implicit_resolver(FLOAT_TAG, EXPONENT, list("-+0123456789."))


def parse(content: bytes, name: str) -> yaml.Node | None:
    stream = io.BytesIO(content)  # from bytes, PyYAML itself reads UTF-8 and UTF-16
    stream.name = name
    try:
        return Parser(stream).get_single_node()
    except yaml.reader.ReaderError:
        raise ConfigError(f"{name} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        context = (
            f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
        )
        raise ConfigError(
            f"{locate(error.problem_mark)}: this is not valid YAML: {error.problem}{context}. "
            "Check the commas, brackets, quotes and indentation; put Windows paths in "
            "single quotes."
        ) from None


def parse_file(path: Path) -> yaml.Node:
    if not path.is_file():
        raise ConfigError(f"There is no config file {path}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES // 10**6} MB. Keep arrays in .npy files.")
    root = parse(path.read_bytes(), str(path))
    if root is None:
        raise ConfigError(f"{path} is empty. A config starts with !obj:mfng.Trainer.")
    return root

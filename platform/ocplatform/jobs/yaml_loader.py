"""YAML parsing with limits on size, nesting depth and alias expansion."""

from collections import Counter
from pathlib import Path
from typing import Any, NoReturn, override

import yaml

from ocnet.errors import InputError

_MAX_CHARACTER_COUNT = 1_000_000
_MAX_NODE_COUNT = 20_000
_MAX_DEPTH = 32
_MAX_INTEGER_LENGTH = 100


def read_yaml(path: Path) -> Any:
    """Return the YAML document in the file `path`.

    Raises:
        InputError: If the file is unreadable, or for the reasons of `parse_yaml`.
    """
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_CHARACTER_COUNT + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_yaml(content, path.name)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Return the YAML document in `text`. `source` names it in error messages.

    Raises:
        InputError: If `text` is invalid, repeats a key, or exceeds a limit once its aliases are expanded.
    """
    if len(text) > _MAX_CHARACTER_COUNT:
        raise InputError(f"{source} exceeds the limit of {_MAX_CHARACTER_COUNT:,} bytes for YAML.")
    try:
        return yaml.load(text, _BoundedLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None


class _BoundedLoader(yaml.SafeLoader):
    _depth = _node_count = 0

    @override
    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        self._node_count += 1
        _validate_size(self._depth, self._node_count, 0, self.get_mark())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    @override
    def construct_document(self, node: yaml.Node) -> Any:
        _validate_expanded_document(node)
        return super().construct_document(node)

    @override
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            if node.tag.endswith(":int") and len(node.value) > _MAX_INTEGER_LENGTH:  # Base 60 takes quadratic time.
                raise OverflowError
            return super().construct_object(node, deep)
        except ValueError, TypeError, LookupError, AttributeError, OverflowError:  # PyYAML does not wrap these.
            _raise_at(
                node.start_mark, f"the value is not a valid {node.tag.rpartition(':')[2]}; quote it if it is text"
            )


def _validate_expanded_document(root: yaml.Node) -> None:
    """Traverse `root` through its aliases, and stop at the first limit exceeded or key repeated."""
    stack = [(root, 1)]
    node_count = character_count = 0
    while stack:
        node, depth = stack.pop()
        if isinstance(node, yaml.ScalarNode):
            children = []
            character_count += len(node.value)
        elif isinstance(node, yaml.MappingNode):
            _validate_unique_keys(node)
            children = [child for entry in node.value for child in entry]
        else:
            children = node.value
        node_count += len(children)
        _validate_size(depth, node_count, character_count, node.start_mark)
        stack += [(child, depth + 1) for child in children]


def _validate_unique_keys(node: yaml.MappingNode) -> None:
    for key, count in Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)).items():
        if count > 1:
            hint = "to run a stage twice, give the second step another name and the key `stage`"
            _raise_at(node.start_mark, f"{key!r} is given twice; {hint}")


def _validate_size(depth: int, node_count: int, character_count: int, mark: Any) -> None:
    if depth > _MAX_DEPTH:
        _raise_at(mark, f"it is nested more than {_MAX_DEPTH} levels deep")
    if node_count > _MAX_NODE_COUNT or character_count > _MAX_CHARACTER_COUNT:
        limits = f"{_MAX_NODE_COUNT:,} values or {_MAX_CHARACTER_COUNT:,} characters"
        _raise_at(mark, f"it has more than {limits} once its aliases are expanded")


def _raise_at(mark: Any, problem: str) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)

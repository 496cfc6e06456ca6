"""YAML text to plain data, with each key's line.

Scalars follow YAML 1.2, not PyYAML's 1.1: `no` is a name, and `010` and `01:00.0` are text.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Self

import yaml

from rigfleet.manifest.problems import KeyPath, Problem

MOST_VALUES = 2_000_000
DEEPEST = 50

NULL = re.compile(r"|~|null|Null|NULL")
BOOLEAN = re.compile(r"true|True|TRUE|false|False|FALSE")
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,30})?\.[0-9]+")
TAG = "tag:yaml.org,2002:"


class Decimal(float):
    """A number that remembers its spelling, so that `1.10` reaches an engine as `1.10`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


@dataclass
class Document:
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def line_of(self, path: KeyPath) -> int:
        """The key's line, or that of its nearest ancestor that exists."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path, 1)


class Unreadable(Exception):
    def __init__(self, message: str, line: int = 0) -> None:
        self.problem = Problem((), message, line)


class _Composer(yaml.SafeLoader):
    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        is_plain = kind is yaml.ScalarNode and implicit[0]
        return "plain" if is_plain else f"{TAG}str"


def read(content: bytes) -> Document:
    document = Document()
    try:
        root = yaml.compose(content, _Composer)
    except yaml.MarkedYAMLError as error:
        # Not str(error): it quotes the line, which may hold a secret.
        context = (
            f" ({error.context}, from line {error.context_mark.line + 1})"
            if error.context and error.context_mark
            else ""
        )
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        raise Unreadable(f"not valid YAML: {error.problem}{context}.", line) from None
    except yaml.YAMLError:
        raise Unreadable("not a text file. Save it as UTF-8.") from None
    except RecursionError:
        raise Unreadable(f"nested more than {DEEPEST} deep.") from None
    if root is None:
        raise Unreadable("the file is empty. `rigfleet init` writes a starter.")
    document.data = _value(root, (), document)
    return document


def _value(node: yaml.Node, path: KeyPath, document: Document) -> Any:
    line = node.start_mark.line + 1
    if len(path) > DEEPEST or len(document.lines) > MOST_VALUES:
        raise Unreadable("nested too deep or too large; does an alias refer to itself?", line)
    document.lines.setdefault(path, line)
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key, (key_node, value_node) in _entries(node, path, document).items():
            document.lines[*path, key] = key_node.start_mark.line + 1
            mapping[key] = _value(value_node, (*path, key), document)
        return mapping
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, (*path, index), document) for index, item in enumerate(node.value)]
    if node.tag == "plain":
        return _scalar(node.value)
    if node.tag != f"{TAG}str":
        document.problems.append(
            Problem(path, f"YAML tags such as `{node.tag}` are not supported.")
        )
    return node.value


def _entries(
    node: yaml.MappingNode, path: KeyPath, document: Document
) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    inherited: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise Unreadable("a key must be text. Quote it if it has braces or brackets.", line)
        if (key.tag, key.value) == ("plain", "<<"):
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode) or _encloses(source, key):
                    raise Unreadable("`<<` must name another map, or a list of them.", line)
                inherited = _entries(source, path, document) | inherited
        elif key.value in own:
            first = own[key.value][0].start_mark.line + 1
            message = f"this key is already set on line {first}. Keep one of the two."
            document.problems.append(Problem((*path, key.value), message, line))
        else:
            own[key.value] = key, value
    return inherited | own


def _encloses(outer: yaml.Node, inner: yaml.Node) -> bool:
    return bool(outer.start_mark.index <= inner.start_mark.index < outer.end_mark.index)


def _scalar(text: str) -> Any:
    if NULL.fullmatch(text):
        return None
    if BOOLEAN.fullmatch(text):
        return text.lower() == "true"
    if INTEGER.fullmatch(text):
        return int(text)
    return Decimal(text) if DECIMAL.fullmatch(text) else text

"""YAML to plain data, with the line of every key.

Scalars stay text until a model asks for a type, so `no`, `010` and `1.10` are never misread.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from deployer.engine.values import MARKS
from deployer.problems import BadInput, Place, Problem, read_source

MAX_DEPTH = 64
MAX_VALUES = 200_000


class Unquoted(str):
    """A scalar written without quotes, which raw fields read as a number or a boolean if it is one."""


@dataclass
class Document:
    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # by dotted address
    problems: list[Problem] = field(default_factory=list)

    def place(self, address: str) -> Place:
        while address and address not in self.lines:
            address = address.rpartition(".")[0]
        return Place(str(self.path), self.lines.get(address, 1))

    def report(self, address: str, message: str, hint: str = "") -> None:
        self.problems.append(Problem(self.place(address), message, hint))


def join(address: str, key: object) -> str:
    return f"{address}.{key}" if address else str(key)


def read_document(path: Path) -> Document:
    text = read_source(path)
    if found := re.search(f"[{MARKS}\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", text):
        place = Place(str(path), text.count("\n", 0, found.start()) + 1)
        raise BadInput(Problem(place, f"the character U+{ord(found[0]):04X} is not allowed", "Remove it."))
    try:
        _check_depth(text, path)
        root = yaml.compose(text, Loader=yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise BadInput(_syntax_problem(error, text, path)) from None
    if not isinstance(root, yaml.MappingNode):
        hint = "Start with `name: ...`, or write a project with `deploy init`."
        raise BadInput(Problem(Place(str(path), 1), "a spec is a mapping of keys to values", hint))
    document = Document(path)
    document.data = _Reader(document).read(root, "", 0)
    return document


def _check_depth(text: str, path: Path) -> None:
    """Before composing, which recurses in C."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, Loader=yaml.CSafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        assert event.start_mark
        _check_limits(Place(str(path), event.start_mark.line + 1), depth, count // 2)


def _check_limits(place: Place, depth: int, count: int) -> None:
    if depth > MAX_DEPTH or count > MAX_VALUES:
        limits = f"{MAX_DEPTH} levels or {MAX_VALUES:,} values, with aliases written out"
        raise BadInput(Problem(place, f"the spec is over the limit of {limits}"))


def _syntax_problem(error: yaml.YAMLError, text: str, path: Path) -> Problem:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return Problem(Place(str(path)), f"not valid YAML: {error}")
    at = error.problem_mark
    line = [*text.split("\n"), ""][at.line]
    hint = ""
    if unquoted := re.match(r"\$\{[^}]*\}", line[max(at.column - 1, 0) :]):
        hint = f'Inside {{ }} or [ ], put a value with a reference in quotes: "{unquoted[0]}".'
    elif "\xa0" in text:
        first = text.count("\n", 0, text.index("\xa0")) + 1
        hint = f"Line {first} has a no-break space, as text copied from the web may. Type a plain one."
    elif "\t" in line:
        hint = "Indent with spaces, not tabs."
    elif error.context and error.context_mark:
        hint = f"Found {error.context} that starts on line {error.context_mark.line + 1}."
    return Problem(Place(str(path), at.line + 1), f"not valid YAML: {error.problem}", hint)


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._count = 0

    def read(self, node: yaml.Node, address: str, depth: int) -> Any:
        self._count += 1
        _check_limits(self._place(node), depth, self._count)
        self._document.lines.setdefault(address, node.start_mark.line + 1)
        if not node.tag.startswith("tag:yaml.org"):
            self._report(node, f"the YAML tag {node.tag} means nothing here", "Put the value in quotes.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, address, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, join(address, i), depth + 1) for i, item in enumerate(node.value)]
        if node.tag.endswith(":null"):
            return None
        if any(mark in node.value for mark in MARKS):
            self._report(node, "Unicode noncharacters are not allowed", "Remove the escape.")
            return ""
        return node.value if isinstance(node, yaml.ScalarNode) and node.style else Unquoted(node.value)

    def _mapping(self, node: yaml.MappingNode, address: str, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: list[yaml.Node] = []
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self._report(key, "a key must be plain text", "A reference is written ${...}, in quotes.")
            elif key.tag.endswith(":merge"):
                merged += value.value if isinstance(value, yaml.SequenceNode) else [value]
            elif key.value in own:
                first = self._document.lines[join(address, key.value)]
                self._report(
                    key, f"the key '{key.value}' is repeated", f"Join it with the one on line {first}."
                )
            else:
                self._document.lines.setdefault(join(address, key.value), key.start_mark.line + 1)
                own[key.value] = self.read(value, join(address, key.value), depth)
        for source in merged:
            if isinstance(source, yaml.MappingNode):
                own = self.read(source, address, depth) | own
            else:
                self._report(source, "`<<` merges mappings only", "Point it at an anchor on a mapping.")
        return own

    def _place(self, node: yaml.Node) -> Place:
        return Place(str(self._document.path), node.start_mark.line + 1)

    def _report(self, node: yaml.Node, message: str, hint: str) -> None:
        self._document.problems.append(Problem(self._place(node), message, hint))

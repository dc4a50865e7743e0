"""A YAML text with the place of each of its nodes, and the style in which to add to it."""

import re
import sys
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import yaml

from certification_pipeline import yaml_text

_LINE_BREAK = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")
_PLAIN = re.compile(r"[^\W\d][\w.@()<>/ ,;'-]*(?<! )")
_KEEPS_BLANK_LINES = re.compile(r"[|>]\d?\+")


@dataclass
class YamlNode:
    """Unlike PyYAML's own, it may be an alias, and it ends with its last character."""

    kind: Literal["scalar", "alias", "mapping", "sequence"]
    start: int
    end: int
    anchor: str | None
    """Its own, or the one that an alias names."""
    text: str = ""
    is_flow: bool = False
    indent: int = 0
    """The column of a block's keys or dashes."""
    children: list["YamlNode"] = field(default_factory=list)

    @property
    def pairs(self) -> dict[str, "YamlNode"]:
        values = self.children[1::2] if self.kind == "mapping" else []
        return {key.text: value for key, value in zip(self.children[::2], values, strict=False)}

    def walk(self) -> Iterator["YamlNode"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Document:
    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
        self._lines = [0, *(found.end() for found in _LINE_BREAK.finditer(text))]
        events = yaml_text.events(text, name)
        self.root = next((self._node(e, events) for e in events if _is_node(e)), None)

    def column(self, position: int) -> int:
        return position - self._lines[bisect_right(self._lines, position) - 1]

    def line_after(self, position: int, indent: int = sys.maxsize) -> int:
        """Where the next line starts, past the comments that are indented further than this."""
        starts = self._lines[bisect_right(self._lines, position) :]
        deeper = re.compile(r" *#")
        comments = ((start, deeper.match(self.text, start)) for start in starts)
        return next(start for start, c in comments if not c or len(c[0]) - 1 <= indent)

    def is_spaced(self, node: YamlNode) -> bool:
        """Whether a blank line stands between each two of a list's items."""
        gaps = [self.text[one.end : other.start] for one, other in pairwise(node.children)]
        return bool(gaps) and all(re.search(r"\n\s*\n", gap) for gap in gaps)

    @cached_property
    def step(self) -> int:
        return self._usual_indent("mapping")

    def block(self, value: Any, indent: int) -> str:
        """The whole lines of a mapping or a list."""
        margin = " " * indent
        if isinstance(value, list):
            items = (
                self.block(item, indent + 2).lstrip(" ")
                if is_block(item)
                else inline(item) + self.newline
                for item in value
            )
            return "".join(f"{margin}- {item}" for item in items)
        return "".join(
            f"{margin}{inline(key)}:{self.newline}{self.below(inner, indent)}"
            if is_block(inner)
            else f"{margin}{inline(key)}: {inline(inner)}{self.newline}"
            for key, inner in value.items()
        )

    def below(self, value: Any, indent_of_key: int) -> str:
        return self.block(
            value, indent_of_key + (self._dash if isinstance(value, list) else self.step)
        )

    @cached_property
    def _dash(self) -> int:
        return self._usual_indent("sequence")

    def _usual_indent(self, kind: str) -> int:
        """How far the first block of this kind stands from its key."""
        nodes = self.root.walk() if self.root else ()
        nested = ((node, value) for node in nodes for value in node.pairs.values())
        steps = (v.indent - node.indent for node, v in nested if v.kind == kind and not v.is_flow)
        return next(steps, 2)

    def _node(self, event: Any, events: Iterator[Any]) -> YamlNode:
        start, end = self._position(event.start_mark), self._position(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return YamlNode("alias", start, end, event.anchor)
        if isinstance(event, yaml.ScalarEvent):
            if event.style in ("|", ">"):
                written = self.text[start:end]
                is_kept = _KEEPS_BLANK_LINES.search(written.splitlines()[0])
                end = start + len(
                    written.removesuffix(self.newline) if is_kept else written.rstrip()
                )
            return YamlNode("scalar", start, end, event.anchor, event.value)
        node = YamlNode("mapping", start, end, event.anchor, is_flow=bool(event.flow_style))
        while _is_node(inner := next(events)):
            node.children.append(self._node(inner, events))
        node.end = self._position(inner.end_mark) if node.is_flow else node.children[-1].end
        node.indent = self.column(end)
        if isinstance(event, yaml.SequenceStartEvent):
            node.kind = "sequence"
            if self.text[end : end + 1] != "-":  # a list level with its key starts past its dash
                node.indent -= 1
        return node

    def _position(self, mark: Any) -> int:
        return int(self._lines[mark.line] + mark.column)


def is_block(value: Any) -> bool:
    """Whether it gets lines of its own. A list of plain values does not."""
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return isinstance(value, dict) and bool(value)


def inline(value: Any, in_flow: bool = False) -> str:
    if isinstance(value, dict):
        pairs = (f"{inline(key, True)}: {inline(inner, True)}" for key, inner in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, True) for item in value) + "]"
    if not isinstance(value, str):
        return yaml.safe_dump([value], default_flow_style=True).strip()[1:-1]
    is_plain = _PLAIN.fullmatch(value) and not (in_flow and "," in value)
    if is_plain and yaml.safe_load(value) == value:  # a bare `no` would be false
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def _is_node(event: yaml.Event) -> bool:
    return isinstance(event, yaml.NodeEvent)

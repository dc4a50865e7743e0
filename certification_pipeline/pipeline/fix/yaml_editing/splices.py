"""One pass of edits that bring a document nearer to the content that is wanted."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from certification_pipeline.pipeline.fix.yaml_editing.document import (
    Document,
    YamlNode,
    inline,
    is_block,
)

_MERGE = "<<"
_ABSENT = object()


class Unwritable(Exception):
    """Why, as the end of a sentence."""


class _Splice(NamedTuple):
    start: int
    end: int
    text: str
    can_wait: bool = False
    """An edit of an anchor may yet make it needless."""


class Splicer:
    """An edit inside an anchor reaches its aliases, so it is made only if they all want it.

    Otherwise the anchor or the alias goes under `<<`, and the next pass adds the keys beside it.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._wanted_at_aliases: dict[str | None, list[Any]] = defaultdict(list)

    def spliced(self, present: Any, wanted: Any) -> str:
        text, root = self._document.text, self._document.root
        if root is None or root.kind != "mapping":
            return text + self._document.block(wanted, 0)
        self._note_aliases(root, present, wanted)
        splices = list(self._of_mapping(root, present, wanted))
        pieces: list[str] = []
        done = 0
        for splice in sorted(
            [s for s in splices if not s.can_wait] or splices, key=lambda s: s.start
        ):
            pieces += text[done : splice.start], splice.text
            done = splice.end
        return "".join([*pieces, text[done:]])

    def _note_aliases(self, node: YamlNode, old: Any, new: Any) -> None:
        merged = node.pairs.get(_MERGE)
        for alias in (node, *((merged, *merged.children) if merged else ())):
            if alias.kind == "alias":
                self._wanted_at_aliases[alias.anchor].append(new)
        for child in _children(node, old, new):
            self._note_aliases(*child)

    def _of_value(self, node: YamlNode, old: Any, new: Any, parent: YamlNode) -> Iterator[_Splice]:
        if old == new:
            return
        both_map = isinstance(old, dict) and isinstance(new, dict)
        if node.kind == "alias":
            splices = self._merged(node, parent) if both_map else self._replaced(node, new, parent)
            yield from (splice._replace(can_wait=True) for splice in splices)
        elif not all(_agrees(old, new, other) for other in self._wanted_at_aliases[node.anchor]):
            if not both_map:
                raise Unwritable(f"the edit would also change what uses the anchor &{node.anchor}")
            yield from self._merged(node, parent)
        elif not node.children or type(old) is not type(new):
            yield from self._replaced(node, new, parent)
        else:
            yield from (self._of_mapping if both_map else self._of_sequence)(node, old, new)

    def _of_mapping(self, node: YamlNode, old: Any, new: Any) -> Iterator[_Splice]:
        own = node.pairs
        before = own.get(_MERGE) or next(iter(own.values()), None)
        for key, value in new.items():
            if key in own:
                before = own[key]
                yield from self._of_value(before, old[key], value, node)
            elif old.get(key, _ABSENT) != value:
                yield self._added(node, {key: value}, before)._replace(can_wait=_MERGE in own)

    def _of_sequence(self, node: YamlNode, old: Any, new: Any) -> Iterator[_Splice]:
        before = None
        for index, value in zip(_aligned(old, new), new, strict=True):
            if index is None:
                yield self._added(node, [value], before)
            else:
                before = node.children[index]
                yield from self._of_value(before, old[index], value, node)

    def _added(self, node: YamlNode, entry: Any, before: YamlNode | None) -> _Splice:
        """`entry` is a mapping or a list of one, whose content follows `before` or comes first."""
        document = self._document
        if node.is_flow:
            text = inline(entry)[1:-1]
            if before:
                return _Splice(before.end, before.end, f", {text}")
            at = node.children[0].start if node.children else node.end - 1
            return _Splice(at, at, text + ", " * bool(node.children))
        if before:
            at = document.line_after(before.end, node.indent)
        else:  # below the list's key, so that the first item keeps its comments
            above = document.text[: node.children[0].start]
            first_item = re.search(r"(?m)(?:^ *#.*\n)*^ *-\s*\Z", above)
            at = first_item.start() if first_item else node.start
        text = document.block(entry, node.indent)
        if node.kind == "sequence" and document.is_spaced(node):
            text = document.newline + text if before else text + document.newline
        return _Splice(at, at, text)

    def _replaced(self, node: YamlNode, new: Any, parent: YamlNode) -> Iterator[_Splice]:
        start = self._start_of_gap(node)
        if is_block(new) and not parent.is_flow:
            below = self._document.line_after(node.end)
            yield _Splice(start, node.end, "")
            yield _Splice(below, below, self._document.below(new, parent.indent))
        else:
            gap = "" if start < node.start else " "
            yield _Splice(node.start, node.end, gap + inline(new, parent.is_flow))

    def _merged(self, node: YamlNode, parent: YamlNode) -> Iterator[_Splice]:
        document = self._document
        written = document.text[node.start : node.end]
        if parent.is_flow:
            yield _Splice(node.start, node.end, f"{{{_MERGE}: {written}}}")
            return
        start, lead, column = node.start, "", document.column(node.start)
        if parent.kind == "mapping" and document.text[start - column : start].strip():
            start, column = self._start_of_gap(node), parent.indent + document.step
            lead = document.newline + " " * column
        shift = document.step if node.is_flow else column + document.step - node.indent
        indented = re.sub(r"\n(?=[^\r\n])", "\n" + " " * shift, written)
        yield _Splice(start, node.end, f"{lead}{_MERGE}: {indented}")

    def _start_of_gap(self, node: YamlNode) -> int:
        line = self._document.text[node.start - self._document.column(node.start) : node.start]
        return node.start - (len(line) - len(line.rstrip(" \t")))


def _agrees(old: Any, new: Any, wanted_at_alias: Any) -> bool:
    """A list has no `<<`, so an alias that must change anyway is written out if need be."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return bool(wanted_at_alias != old)
    changed = (key for key in new if old.get(key, _ABSENT) != new[key])
    return all(wanted_at_alias.get(key, _ABSENT) == new[key] for key in changed)


def _children(node: YamlNode, old: Any, new: Any) -> Iterator[tuple[YamlNode, Any, Any]]:
    if node.kind == "mapping" and isinstance(new, dict):
        yield from ((child, old[k], new[k]) for k, child in node.pairs.items() if k in old)
    elif node.kind == "sequence" and isinstance(new, list):
        kept = zip(_aligned(old, new), new, strict=True)
        yield from ((node.children[i], old[i], value) for i, value in kept if i is not None)


def _aligned(old: list[Any], new: list[Any]) -> Iterator[int | None]:
    """For each new item, the index of the old one that it is."""
    index = 0
    for item in new:
        is_kept = index < len(old) and _identity(old[index]) == _identity(item)
        yield index if is_kept else None
        index += is_kept


def _identity(item: Any) -> Any:
    name = item.get("name", item.get("v")) if isinstance(item, dict) else None
    return item if name is None else str(name).lower()

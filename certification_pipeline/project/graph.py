"""A parsed project, and the questions that gates ask of it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.project.nodes import (
    CompiledUnitTest,
    CompileFailure,
    Exposure,
    Flags,
    Hooks,
    Macro,
    Model,
    Node,
    Relation,
)
from certification_pipeline.project.selectors import is_a_search, selected
from certification_pipeline.redaction import mask_values

T = TypeVar("T")


@dataclass(frozen=True)
class Project:
    name: str
    adapter: str
    """The dbt adapter's type, such as `bigquery`."""
    nodes: Mapping[str, Node]
    exposures: tuple[Exposure, ...] = ()
    macros: Mapping[str, Macro] = field(default_factory=dict)
    compiled: Mapping[str, str] = field(default_factory=dict)
    """Full-refresh SQL of models and tests, by unique id, with ephemeral parents inlined."""
    compile_failures: Mapping[str, CompileFailure] = field(default_factory=dict)
    root: Path | None = None
    """Where its files can be read, if anywhere."""
    incremental: Mapping[str, str] = field(default_factory=dict)
    """The SQL of each incremental model where `is_incremental()` is true."""
    incremental_failures: Mapping[str, CompileFailure] = field(default_factory=dict)
    hooks: Mapping[str, Hooks] = field(default_factory=dict)
    """Of the compiled models that have any, in the order in which they run."""
    incremental_hooks: Mapping[str, Hooks] = field(default_factory=dict)
    """The same, where `is_incremental()` is true."""
    unit_tests: Mapping[str, CompiledUnitTest | CompileFailure] = field(default_factory=dict)
    queried: frozenset[str] = frozenset()
    """The models and tests that ran a query while they compiled, and so saw production."""
    inspected: Mapping[str, frozenset[Relation]] = field(default_factory=dict)
    """For each model or test, the relations whose given columns it asked for while it compiled."""
    flags: Flags = field(default_factory=Flags)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """The values that `env_var` gave."""

    @cached_property
    def macro_names(self) -> frozenset[str]:
        return frozenset(macro.name for macro in self.macros.values())

    @cached_property
    def models(self) -> dict[str, Model]:
        return {key: node for key, node in sorted(self.nodes.items()) if isinstance(node, Model)}

    def derived(self, build: Callable[["Project"], T]) -> T:
        """What `build` makes of this project, computed once."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return cast(T, self._derived[build])

    def why_not_compiled(self, unique_id: str) -> CompileFailure:
        missing = CompileFailure("not_compiled", "the manifest holds no compiled SQL for it")
        return self.compile_failures.get(unique_id, missing)

    def why_unread(self, model: Model, is_read: bool) -> str | None:
        """Why rules about SQL cannot speak for all of the model, if they cannot."""
        if model.language != "sql":
            return "It is a Python model."
        if not is_read:
            return "Its SQL could not be read."
        if failure := self.incremental_failures.get(model.unique_id):
            return f"Its incremental SQL is not compiled: {failure.message.rstrip('.')}."
        return None

    def mask(self, text: str) -> str:
        """For SQL or a message that is about to be shown or stored."""
        return mask_values(text, self.secrets)

    def macros_reached(self, unique_ids: Iterable[str]) -> list[Macro]:
        """These macros, and all that they call."""
        named = set(unique_ids)
        called = _reachable(named, lambda k: self.macros[k].macros if k in self.macros else ())
        return [self.macros[key] for key in sorted(named | called) if key in self.macros]

    def ancestors(self, unique_ids: Iterable[str]) -> set[str]:
        return _reachable(unique_ids, self.parents)

    def descendants(self, unique_ids: Iterable[str]) -> set[str]:
        return _reachable(unique_ids, self.children)

    def parents(self, unique_id: str) -> Sequence[str]:
        return self.nodes[unique_id].parents if unique_id in self.nodes else ()

    def children(self, unique_id: str) -> Sequence[str]:
        return self._children.get(unique_id, ())

    def inlined_parents(self, parents: Iterable[str]) -> list[Model]:
        """The ephemeral models that become part of the SQL of whatever has these parents."""
        direct = list(filter(self._is_ephemeral, parents))
        further = _reachable(direct, lambda key: filter(self._is_ephemeral, self.parents(key)))
        return [self.models[key] for key in sorted({*direct, *further})]

    def tables_read(self, parents: Sequence[str]) -> list[Node]:
        """The parents that exist in the warehouse, looking through ephemeral ones."""
        keys = {
            *parents,
            *(key for model in self.inlined_parents(parents) for key in model.parents),
        }
        return [
            self.nodes[k] for k in sorted(keys) if k in self.nodes and not self._is_ephemeral(k)
        ]

    def under(self, globs: Sequence[str]) -> list[Model]:
        return [model for model in self.models.values() if model.is_in_scope(globs)]

    def select(self, selectors: Sequence[str], applies_to: Sequence[str] = ()) -> list[Model]:
        """The models that these mean. Each must mean at least one.

        A search, such as `+fct_fees`, keeps those under `applies_to` if it finds any there.
        """
        chosen: dict[str, Model] = {}
        for selector in selectors:
            meant = [self.models[k] for k in sorted(selected(self, selector)) if k in self.models]
            if not meant:
                nearest = did_you_mean(selector, {m.label for m in self.models.values()})
                raise InputError(f"No model matches `{selector}`.{nearest}")
            if is_a_search(selector):
                meant = [model for model in meant if model.is_in_scope(applies_to)] or meant
            chosen |= {model.unique_id: model for model in meant}
        return list(chosen.values())

    @cached_property
    def _derived(self) -> dict[object, object]:
        return {}

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for key, node in self.nodes.items():
            for parent in node.parents:
                children[parent].append(key)
        return children

    def _is_ephemeral(self, unique_id: str) -> bool:
        return unique_id in self.models and self.models[unique_id].is_ephemeral


def with_built_sources(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """A source whose relation the project itself builds gets that node as its parent."""
    linked = dict(nodes)
    builders = {
        str(node.relation).lower(): key
        for key, node in nodes.items()
        if node.kind in ("seed", "snapshot") or (isinstance(node, Model) and not node.is_ephemeral)
    }
    for key, node in sorted(nodes.items()):
        if node.kind == "source" and (builder := builders.get(str(node.relation).lower())):
            above = _reachable([builder], lambda k: linked[k].parents if k in linked else ())
            if key not in above:  # a model may read its own last build, or a descendant's
                linked[key] = replace(node, parents=(builder,))
    return linked


def _reachable(starts: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found: set[str] = set()
    pending = list(starts)
    while pending:
        new = set(step(pending.pop())) - found
        found |= new
        pending.extend(new)
    return found

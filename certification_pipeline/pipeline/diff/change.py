"""Which models a change can reach, and which nodes must be built to see it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from certification_pipeline.errors import InputError
from certification_pipeline.overlay import can_build, reached_by
from certification_pipeline.pipeline.builds import built_and_read
from certification_pipeline.pipeline.selection import select
from certification_pipeline.project.fingerprint import build_digests
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.project.workspace import Workspace


@dataclass(frozen=True)
class ModelPair:
    """One model at the base and at the head. It may be missing from one."""

    base: Model | None
    head: Model | None

    @property
    def model(self) -> Model:
        model = self.head or self.base
        assert model
        return model


@dataclass(frozen=True)
class CodeChange:
    base: Project
    head: Project
    changed: Collection[str]
    """The nodes whose own code differs."""
    pairs: Sequence[ModelPair]
    """The models to compare."""
    unmerged: Collection[str]
    """The nodes whose code at the base is not the code that built production."""

    @classmethod
    def between(
        cls,
        base: Workspace,
        head: Workspace,
        selectors: Sequence[str],
        unmerged: Collection[str],
        renamed: Mapping[str, str],
    ) -> Self:
        """`renamed` gives the former unique id of models that have a new table too."""
        old, new = base.project, head.project
        digests = build_digests(old, old.nodes).items() ^ build_digests(new, new.nodes).items()
        changed = {key for key, _ in digests}
        if base.policy.dbt.vars != head.policy.dbt.vars:
            changed |= {*old.models, *new.models}
        if selectors:
            wanted = {key for selector in selectors for key in _select(base, head, selector)}
        else:
            covered = [*old.under(base.policy.applies_to), *new.under(head.policy.applies_to)]
            if not covered:
                select(new, head.policy, ())  # refuses a policy that covers nothing
            wanted = {model.unique_id for model in covered}
            wanted &= changed | old.descendants(changed) | new.descendants(changed)
        pairs = [
            pair
            for pair in _pairs(old, new, renamed)
            if any(model and model.unique_id in wanted for model in (pair.base, pair.head))
        ]
        return cls(old, new, changed, pairs, unmerged)

    @property
    def base_keys(self) -> list[str]:
        return [pair.base.unique_id for pair in self.pairs if pair.base]

    @property
    def head_keys(self) -> list[str]:
        return [pair.head.unique_id for pair in self.pairs if pair.head]

    @cached_property
    def reached(self) -> set[str]:
        return {*self.changed, *self.head.descendants(self.changed)}

    @cached_property
    def differing(self) -> set[str]:
        """The nodes that each side builds for itself."""
        return self._reached_by(self.changed)

    def overlaid(self, is_missing: Callable[[Node], bool]) -> set[str]:
        """Those, the compared models, and the unchanged nodes whose production tables won't do."""
        built = {
            *self._reached_by({*self.changed, *self.unmerged}),
            *self.base_keys,
            *self.head_keys,
        }
        while more := {key for pair in self.pairs for key in self._unfit(pair, built, is_missing)}:
            built |= more
        return built

    def _unfit(
        self, pair: ModelPair, built: Collection[str], is_missing: Callable[[Node], bool]
    ) -> Iterator[str]:
        """The parents that production lacks, and those by which only one side reads some data.

        One path to that data may be fresher than the other, so both are built back to where they
        meet.
        """
        old, new = (
            (project, built_and_read(project, model, built)[1] if model else set())
            for project, model in ((self.base, pair.base), (self.head, pair.head))
        )
        for (project, read), (other, theirs) in ((old, new), (new, old)):
            their_data = theirs | other.ancestors(theirs)
            for key in (key for key in read if can_build(project.nodes[key])):
                is_another_path = key not in theirs and project.ancestors([key]) & their_data
                if is_another_path or is_missing(project.nodes[key]):
                    yield key

    def _reached_by(self, nodes: Collection[str]) -> set[str]:
        at_the_base = reached_by(self.base, nodes, self.base_keys)
        return at_the_base | reached_by(self.head, nodes, self.head_keys)


def counterpart(node: Node, own: Project, other: Project) -> Node | None:
    """The same node in the other project. One that was renamed is known by its table."""
    gone = (each for key, each in other.nodes.items() if key not in own.nodes)
    renamed = (each for each in gone if (each.kind, each.relation) == (node.kind, node.relation))
    return other.nodes.get(node.unique_id) or next(renamed, None)


def _pairs(base: Project, head: Project, renamed: Mapping[str, str]) -> Iterator[ModelPair]:
    unpaired = {key: model for key, model in base.models.items() if not model.is_ephemeral}
    for key, model in head.models.items():
        if not model.is_ephemeral:
            earlier = counterpart(model, head, base)
            former = earlier.unique_id if earlier else renamed.get(key, "")
            is_free = earlier or former not in head.models
            yield ModelPair(unpaired.pop(former, None) if is_free else None, model)
    yield from (ModelPair(model, None) for model in unpaired.values())


def _select(base: Workspace, head: Workspace, selector: str) -> list[str]:
    """A model that the change removes is known only at the base."""
    models = []
    with suppress(InputError):
        models = base.project.select([selector], base.policy.applies_to)
    try:
        models += head.project.select([selector], head.policy.applies_to)
    except InputError:
        if not models:
            raise
    if all(model.is_ephemeral for model in models):
        raise InputError(
            f"`{models[0].label}` is ephemeral, so it has no table. Name a model that reads it."
        )
    return [model.unique_id for model in models]

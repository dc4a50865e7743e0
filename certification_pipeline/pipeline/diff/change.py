"""Which models a change can reach, and which nodes must be built to see it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from certification_pipeline.errors import InputError
from certification_pipeline.overlay import can_build, reached_by
from certification_pipeline.pipeline.selection import select
from certification_pipeline.project.fingerprint import build_digests
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.project.workspace import Workspace


@dataclass(frozen=True)
class Subject:
    """One model at the base and at the head. It may be missing from one."""

    base: Model | None
    head: Model | None

    @property
    def model(self) -> Model:
        model = self.head or self.base
        assert model
        return model


@dataclass(frozen=True)
class Change:
    base: Project
    head: Project
    changed: Collection[str]
    """The nodes whose own code differs."""
    subjects: Sequence[Subject]
    unmerged: Collection[str] = ()
    """The nodes whose code at the base is not the code that built production."""

    @classmethod
    def between(
        cls, base: Workspace, head: Workspace, selectors: Sequence[str], unmerged: Collection[str]
    ) -> Self:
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

        before = {key: model for key, model in old.models.items() if not model.is_ephemeral}
        subjects = []
        for model in (model for model in new.models.values() if not model.is_ephemeral):
            earlier = counterpart(model, new, old)
            subjects.append(
                Subject(before.pop(earlier.unique_id, None) if earlier else None, model)
            )
        subjects += [Subject(model, None) for model in before.values()]
        chosen = [s for s in subjects if wanted & {m.unique_id for m in (s.base, s.head) if m}]
        return cls(old, new, changed, chosen, unmerged)

    @property
    def sides(self) -> list[tuple[Project, list[str]]]:
        """Each project, and the unique ids of the subjects that it has."""
        return [
            (self.base, [each.base.unique_id for each in self.subjects if each.base]),
            (self.head, [each.head.unique_id for each in self.subjects if each.head]),
        ]

    @cached_property
    def reached(self) -> set[str]:
        return {*self.changed, *self.head.descendants(self.changed)}

    def differing(self) -> set[str]:
        """The nodes that each side builds for itself."""
        return self._reached_by(self.changed)

    def overlaid(self, is_missing: Callable[[Node], bool]) -> set[str]:
        """Those, the subjects, and the unchanged nodes whose production tables will not do.

        Where a change reads the same data by another path, one path may be fresher in production
        than the other. Then both are built anew, back to where they meet.
        """
        built = self._reached_by({*self.changed, *self.unmerged})
        built.update(key for _, keys in self.sides for key in keys)
        while True:
            more = set()
            for subject in self.subjects:
                old, new = (
                    (project, lineage(project, model, built)[1] if model else set())
                    for project, model in ((self.base, subject.base), (self.head, subject.head))
                )
                for (project, read), (other, theirs) in ((old, new), (new, old)):
                    their_data = theirs | other.ancestors(theirs)
                    more |= {
                        key
                        for key in read
                        if can_build(project.nodes[key])
                        and (
                            (key not in theirs and project.ancestors([key]) & their_data)
                            or is_missing(project.nodes[key])
                        )
                    }
            if not more:
                return built
            built |= more

    def _reached_by(self, nodes: Collection[str]) -> set[str]:
        return {key for project, keys in self.sides for key in reached_by(project, nodes, keys)}


def counterpart(node: Node, own: Project, other: Project) -> Node | None:
    """The same node in the other project. One that was renamed is known by its table."""
    gone = (each for key, each in other.nodes.items() if key not in own.nodes)
    renamed = (each for each in gone if (each.kind, each.relation) == (node.kind, node.relation))
    return other.nodes.get(node.unique_id) or next(renamed, None)


def lineage(project: Project, model: Node, overlaid: Collection[str]) -> tuple[set[str], set[str]]:
    """The overlaid nodes that it needs, itself too, and the nodes that those read in production."""
    built, read, pending = {model.unique_id}, set(), list(model.parents)
    while pending:
        node = project.nodes.get(pending.pop())
        if node is None or node.unique_id in built:
            continue
        if is_inlined(node) and (node.parents or node.kind != "source"):
            pending += node.parents
        elif node.unique_id in overlaid:
            built.add(node.unique_id)
            pending += node.parents
        else:
            read.add(node.unique_id)
    return built, read


def is_inlined(node: Node) -> bool:
    """An ephemeral model is part of its readers' SQL, and a source is only a name in it."""
    return node.kind == "source" or (isinstance(node, Model) and node.is_ephemeral)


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

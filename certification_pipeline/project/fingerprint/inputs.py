"""A project's source text as parts, with the links that lead from each node to its inputs.

`("build", unique_id)` leads to what decides a node's rows and columns, and `("verdict", unique_id)`
to all that it is judged by.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.files import PROJECT_FILE, source_name
from certification_pipeline.project.fingerprint.parts import (
    EVERY_BUILD,
    EVERY_VERDICT,
    OWN_METADATA,
    PACKAGES,
    Graph,
    Key,
    Part,
    levels,
    link,
)
from certification_pipeline.project.fingerprint.places import Places, packages_of
from certification_pipeline.project.fingerprint.reader import Reader, read_settings
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Model, Node
from certification_pipeline.reasons import Reason

_OF_EVERY_BUILD = (EVERY_BUILD, ("folders", "macro"), ("search order", "dbt"))
_OF_EVERY_VERDICT = (EVERY_VERDICT, ("folders", "test"), PACKAGES)


class Inputs:
    """Without the policy, since the one in force may not be the project's file."""

    def __init__(self, project: Project) -> None:
        if project.root is None:
            raise Inconclusive(
                Reason.NO_SOURCE, "The project's files are not here, only its manifest."
            )
        self.project, self.root = project, project.root
        self.settings = {
            package: read_settings((self.root / package.path_of(PROJECT_FILE)).read_bytes())
            for package in packages_of(self.root)
        }
        self.places = Places(self.settings.items())
        reader = Reader(project)
        self.files = {
            place: reader.parts(place, (self.root / place.path).read_bytes())
            for place in self.places.under(self.root)
            if place.path != POLICY_FILE
        }
        self._parts = [each for parts in self.files.values() for each in parts]
        self._parts += (each for node in project.nodes.values() for each in self._links(node))
        self._parts += (
            link(("build", key), *_metadata(project.nodes[key]))
            for key in Graph(self._parts).users("build", {OWN_METADATA: ""})
        )
        self._keys = {key for each in self._parts if each.digest for key in each.keys}

    def graph(self, more: Iterable[Part] = ()) -> Graph:
        return Graph([*self._parts, *more])

    def require_source(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.kind != "source" and code_key(node) not in self._keys:
                raise Inconclusive(Reason.NO_SOURCE, f"Cannot find the source file {node.path}.")

    def changed_keys(self, before: Mapping[Part, str], after: Mapping[Part, str]) -> dict[Key, str]:
        """Given some files' parts with their paths, the keys whose text differs, and where."""
        by_text = defaultdict(list)
        for each in before.keys() ^ after.keys():
            by_text[each.digest].append(each)
        changed = [
            (after.get(one) or before[one], key)
            for one, *moved in by_text.values()
            # The same text in another folder is a change only if a folder configures it.
            if not moved or (one.uses ^ moved[0].uses) & self._keys
            for key in one.keys
        ]
        return {key: path for path, key in sorted(changed)}

    def _links(self, node: Node) -> Iterator[Part]:
        """What only dbt can tell: versions, resolved config, and refs that a macro computes."""
        build = [code_key(node)]
        if node.kind != "source":
            build += [*_OF_EVERY_BUILD, ("folders", node.kind), *self._inlined(node.parents)]
            build += (("own config", name) for name in _names(node))
            materialized = node.materialized if isinstance(node, Model) else node.kind
            build.append(("macro", f"materialization_{materialized}"))
        if node.package != self.project.name:
            build += [("vars of", node.package), PACKAGES]
        referred_to_as = _names(node)
        if isinstance(node, Model):
            build += _model_build(node)
            if node.version != node.latest_version:
                referred_to_as = [node.label]
            if node.is_ephemeral:
                yield from (link(("ref", n), ("build", node.unique_id)) for n in referred_to_as)
        yield link(("build", node.unique_id), *build)
        yield link(
            ("verdict", node.unique_id),
            *(("build", node.unique_id), code_key(node), ("policy", node.unique_id)),
            *_OF_EVERY_VERDICT,
            *_metadata(node),
            *((kind, name) for kind in ("tests reading", "measures") for name in referred_to_as),
            *(key for test in node.tests for key in self._test(test)),
        )

    def _inlined(self, parents: Iterable[str]) -> Iterator[Key]:
        for parent in filter(None, map(self.project.nodes.get, parents)):
            if parent.kind == "source":
                yield code_key(parent)
            elif isinstance(parent, Model) and parent.is_ephemeral:
                yield ("build", parent.unique_id)

    def _test(self, test: DataTest) -> Iterator[Key]:
        yield from self._inlined(test.parents)
        yield ("unreadable", test.path)
        if not test.generic:
            yield ("test", f"{test.package}.{test.name}")
        elif place := self.places.of(test.path):
            yield from levels("config", *place.full_name("data_tests", test.name))


def code_key(node: Node) -> Key:
    """Leads to a node's own SQL or CSV, or to where a source's table is."""
    if node.kind == "source":
        return ("source", node.name)
    file = source_name(node.path)
    return ("code", f"{node.package}.{file.stem if file and node.kind == 'model' else node.name}")


def _names(node: Node) -> list[str]:
    return [node.label, node.name] if isinstance(node, Model) else [node.name]


def _model_build(model: Model) -> Iterator[Key]:
    yield from levels("config", "models", *model.fqn)
    yield ("macro", f"get_incremental_{model.incremental_strategy}_sql")
    if model.contract_enforced:
        yield from (("contract", name) for name in _names(model))


def _metadata(node: Node) -> Iterator[Key]:
    yield ("path", code_key(node)[1])
    yield from (("entry", name) for name in _names(node))
    if isinstance(node, Model):
        yield from levels("metadata", "models", *node.fqn)
        yield ("group", str(node.config.get("group")))
        for path in (node.yaml_path, *(test.path for test in node.unit_tests)):
            yield ("unreadable", path or "")

"""A project's source text as a graph of parts, and which of them are each model's inputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy import POLICY_FILE, Policy
from certification_pipeline.project.fingerprint.code_files import code_key, model_key, stem
from certification_pipeline.project.fingerprint.folders import PROJECT_FILE, Folders, packages_of
from certification_pipeline.project.fingerprint.parts import (
    PACKAGES,
    SETTINGS,
    Key,
    Part,
    levels,
    link,
)
from certification_pipeline.project.fingerprint.policy_parts import policy_parts
from certification_pipeline.project.fingerprint.reader import Reader, load_settings
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Model
from certification_pipeline.reasons import Reason

_USED_BY_EVERY_MODEL = (
    PACKAGES,
    SETTINGS,
    *(("macro", f"generate_{what}_name") for what in ("database", "schema", "alias")),
)


class Inputs:
    def __init__(self, project: Project, policy: Policy, models: Sequence[Model]) -> None:
        if project.root is None:
            raise Inconclusive(
                Reason.NO_SOURCE, "The project's files are not here, only its manifest."
            )
        self.project = project
        self.reader = Reader(project, models)
        self.settings = {
            package: load_settings((project.root / package.folder / PROJECT_FILE).read_bytes())
            for package in packages_of(project.root)
        }
        self.folders = Folders()
        self.uses: defaultdict[Key, set[Key]] = defaultdict(set)
        self.texts: defaultdict[Key, set[tuple[str, str]]] = defaultdict(set)
        """For each key that has text, the file and digest of each piece of it."""

        for package, settings in self.settings.items():
            self.folders.add(package, settings)
        for path, place in self.folders.files(project.root):
            if path != POLICY_FILE:  # the policy in force may be another
                self._add(path, self.reader.parts(place, (project.root / path).read_bytes()))
        self._add(POLICY_FILE, policy_parts(policy, project, models))
        for model in project.models.values():
            self._add(model.path, self._links_from_manifest(model))

    def of(self, model: Model) -> set[Key]:
        if code_key(model.package, model.path) not in self.texts:
            raise Inconclusive(Reason.NO_SOURCE, f"Cannot find the source file {model.path}.")
        return self.reached(model, [("node", model.unique_id)], set())

    def reached(self, model: Model, starts: Iterable[Key], known: set[Key]) -> set[Key]:
        """The keys that `starts` lead to, themselves included, beyond those already known."""
        scopes = {model.package, *(m.package for m in self.project.inlined_parents(model.parents))}
        found: set[Key] = set()
        pending = list(starts)
        while pending:
            key = kind, name = pending.pop()
            if key not in found and key not in known:
                found.add(key)
                pending += self.uses.get(key, ())
                if kind == "var" and name.partition(".")[0] not in scopes:
                    pending += [(kind, f"{scope}.{name}") for scope in scopes]
        return found

    def _add(self, path: str, parts: Iterable[Part]) -> None:
        for key, digest, uses in parts:
            self.uses[key] |= uses
            if digest:
                self.texts[key].add((path, digest))

    def _links_from_manifest(self, model: Model) -> Iterator[Part]:
        """What only dbt can tell: versions, resolved config, and refs that a macro computes."""
        names = [model.label, model.name]
        referred_to_as = names if model.version == model.latest_version else names[:1]
        code = code_key(model.package, model.path)
        yield link(
            code,
            *levels("model config", model.fqn),
            *(("config", name) for name in names),
            *self._parents(model.parents),
        )
        if model.materialized == "ephemeral":
            yield from (link(("ref", name), code) for name in referred_to_as)
        yield link(
            ("node", model.unique_id),
            model_key(model.package, model.path),
            ("policy", model.unique_id),
            ("macro", f"materialization_{model.materialized}"),
            ("group", str(model.config.get("group"))),
            ("unreadable", model.yaml_path or ""),
            *(("entry", name) for name in names),
            *(("about", name) for name in referred_to_as),
            *(key for test in model.tests for key in self._test(test)),
            *_USED_BY_EVERY_MODEL,
        )

    def _parents(self, parents: Iterable[str]) -> Iterator[Key]:
        for parent in filter(None, map(self.project.nodes.get, parents)):
            if isinstance(parent, Model) and parent.materialized == "ephemeral":
                yield code_key(parent.package, parent.path)
            elif parent.unique_id.startswith("source."):
                yield ("source", parent.name)

    def _test(self, test: DataTest) -> Iterator[Key]:
        yield from self._parents(test.parents)
        if not test.generic:
            yield ("test", f"{test.package}.{stem(test.path)}")
        elif place := self.folders.place(test.path):
            yield levels("test config", (test.package, *place.subfolders, test.name))[-1]

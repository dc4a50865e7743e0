"""The scratch copy in which a proposed patch is tried."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from certification_pipeline import globs
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.budget import Budget
from certification_pipeline.pipeline.checkout import Checkout
from certification_pipeline.pipeline.diff import diff_workspaces
from certification_pipeline.pipeline.request import OpenWarehouse, RunRequest
from certification_pipeline.pipeline.run import run_models
from certification_pipeline.pipeline.triage.failure import Failure
from certification_pipeline.pipeline.warehouse import authorise
from certification_pipeline.project.fingerprint import build_digests, fingerprints
from certification_pipeline.project.graph import Project
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.report import Result
from certification_pipeline.report.diff import ModelDiff
from certification_pipeline.sql.parsing import dialect_of
from certification_pipeline.triage.verification import Version, Workbench

_WHY_A_REHEARSAL = "It tries a proposed patch in a scratch copy."


@contextmanager
def open_workbench(
    failure: Failure, ledger: Ledger, open_warehouse: OpenWarehouse
) -> Iterator[Workbench]:
    with failure.open() as workspace, ExitStack() as stack:
        policy, subject = workspace.policy, failure.result.subject
        inputs = failure.inputs(workspace, workspace.project.select([subject])[0])
        allowed = {
            path: text
            for path, text in inputs.items()
            if any(globs.matches(path, glob) for glob in policy.triage.allow_patch_paths)
        }
        certified = failure.as_certified(allowed)
        scratch = _Scratch(failure, workspace, ledger, open_warehouse, stack)
        failing = scratch.version(workspace)
        workspace.dbt.close()
        yield Workbench(
            files={failure.prefix + path: text for path, text in allowed.items()},
            certified_files={failure.prefix + path: text for path, text in certified.items()},
            max_patch_lines=policy.triage.max_patch_lines,
            dialect=dialect_of(workspace.project.adapter),
            failing=failing,
            certified=scratch.certified,
            rehearse=scratch.rehearse,
            moves=scratch.moves,
        )


@dataclass(frozen=True)
class _Scratch:
    failure: Failure
    failing: Workspace
    ledger: Ledger
    open_warehouse: OpenWarehouse
    stack: ExitStack
    _copies: dict[frozenset[tuple[str, str]], Workspace] = field(default_factory=dict)

    def version(self, workspace: Workspace) -> Version:
        subject = self.failure.result.subject
        keys = [model.unique_id for model in workspace.project.select([subject])]
        with authorise(workspace, keys, self.open_warehouse) as warehouse:
            budget = Budget.of(workspace, warehouse, self.ledger)
            with budget.compiling(workspace.policy.sandbox) as connection:
                project = workspace.compile(keys, connection)
        return Version(project.compiled.get(subject), _declarations(project))

    def certified(self) -> Version | None:
        commit, repository = self.failure.certified_commit, self.failure.repository
        if not (commit and repository and repository.resolve(commit)):
            return None
        with open_commit(self.failure.settings, repository, commit) as earlier:
            return self.version(earlier)

    def rehearse(
        self, files: Mapping[str, str], approve: Callable[[Version], None]
    ) -> list[Result]:
        failure, patched = self.failure, self._patched(files)
        approve(self.version(patched))
        old, new, policy = self.failing.project, patched.project, self.failing.policy
        subject = failure.result.subject
        before, after = fingerprints(old, policy), fingerprints(new, policy)
        others = [
            model
            for model in new.under(policy.applies_to)
            if not model.is_ephemeral
            and model.unique_id != subject
            and after[model.unique_id] != before.get(model.unique_id)
        ]
        built, rebuilt = build_digests(old, old.nodes), build_digests(new, new.nodes)
        changed = {key for key, digest in rebuilt.items() if digest != built.get(key)}
        checkout = Checkout(
            patched,
            _WHY_A_REHEARSAL,
            failure.repository,
            failure.result.commit,
            after,
            frozenset({*changed, *self._unmerged}),
        )
        # The sandbox must run although an earlier commit still lacks its ticket.
        request = RunRequest(
            keep_going=True, started_by="triage", open_warehouse=self.open_warehouse
        )
        models = [new.models[subject], *others]
        return list(
            run_models(failure.settings, request, self.ledger, checkout, models, lambda _: None)
        )

    def moves(self, files: Mapping[str, str]) -> list[ModelDiff]:
        found = diff_workspaces(
            self.failure.settings,
            self.failing,
            self._patched(files),
            self._unmerged,
            opener=self.open_warehouse,
            ledger=self.ledger,
        )
        return list(found.models)

    @property
    def _unmerged(self) -> tuple[str, ...]:
        """The ancestors that the failed run did not read from production."""
        gate = self.failure.result.gate("sandbox")
        return gate.sandbox.overlaid if gate and gate.sandbox else ()

    def _patched(self, files: Mapping[str, str]) -> Workspace:
        """One copy serves a patch's rehearsal and its diff."""
        if (key := frozenset(files.items())) not in self._copies:
            failure, policy, root = self.failure, self.failing.policy, self.failing.project.root
            assert root
            with _replaced({root / p.removeprefix(failure.prefix): t for p, t in files.items()}):
                copy = open_working_tree(failure.settings, policy, root)
                self._copies[key] = self.stack.enter_context(copy)
        return self._copies[key]


@contextmanager
def _replaced(texts: Mapping[Path, str]) -> Iterator[None]:
    before = {path: path.read_bytes() for path in texts}
    try:
        for path, text in texts.items():
            path.unlink()  # so that a link is not written through
            path.write_bytes(text.encode())
        yield
    finally:
        for path, data in before.items():
            path.write_bytes(data)


def _declarations(project: Project) -> object:
    return {
        key: (
            model.config,
            model.grain,
            model.constraints,
            [(column.name, column.data_type, column.meta, column.tags) for column in model.columns],
            sorted(model.tests, key=lambda test: test.unique_id),
        )
        for key, model in project.models.items()
    }

"""The scratch copy in which a proposed patch is tried."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from certification_pipeline import globs
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.checkout import Checkout
from certification_pipeline.pipeline.diff.change import Change
from certification_pipeline.pipeline.diff.models import compare_models
from certification_pipeline.pipeline.failure import Failure
from certification_pipeline.pipeline.request import OpenWarehouse, RunRequest
from certification_pipeline.pipeline.run import run_models
from certification_pipeline.pipeline.warehouse import Refusal, authorise
from certification_pipeline.project.fingerprint import build_digests, fingerprints
from certification_pipeline.project.graph import Project
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.report import Result
from certification_pipeline.report.diff import ModelDiff
from certification_pipeline.sql.parsing import dialect_of
from certification_pipeline.triage.verification import Version, Workbench

_WHY_A_REHEARSAL = "It tries a proposed patch in a scratch copy."


@contextmanager
def workbench(
    failure: Failure, ledger: Ledger, open_warehouse: OpenWarehouse
) -> Iterator[Workbench]:
    with failure.open() as workspace:
        policy, subject = workspace.policy, failure.result.subject
        inputs = failure.inputs(workspace, workspace.project.select([subject])[0])
        allowed = {
            path: text
            for path, text in inputs.items()
            if any(globs.matches(path, glob) for glob in policy.triage.allow_patch_paths)
        }
        failing = _version(workspace, subject, open_warehouse)
        workspace.dbt.close()
        scratch = _Scratch(failure, workspace, ledger, open_warehouse)
        yield Workbench(
            files={failure.prefix + path: text for path, text in allowed.items()},
            certified_files={
                failure.prefix + p: t for p, t in failure.as_certified(allowed).items()
            },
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
    workspace: Workspace
    ledger: Ledger
    open_warehouse: OpenWarehouse

    def certified(self) -> Version | None:
        failure = self.failure
        commit = failure.last_certified.commit if failure.last_certified else None
        if not (commit and failure.repository and failure.repository.resolve(commit)):
            return None
        with open_commit(failure.settings, failure.repository, commit) as earlier:
            return _version(earlier, failure.result.subject, self.open_warehouse)

    def rehearse(
        self, files: Mapping[str, str], approve: Callable[[Version], None]
    ) -> list[Result]:
        failure, policy = self.failure, self.workspace.policy
        before = fingerprints(self.workspace.project, policy)
        subject = failure.result.subject
        built = build_digests(self.workspace.project, self.workspace.project.nodes)
        with self._patched(files) as patched:
            approve(_version(patched, subject, self.open_warehouse))
            after = fingerprints(patched.project, policy)
            others = [
                model
                for model in patched.project.under(policy.applies_to)
                if not model.is_ephemeral
                and model.unique_id != subject
                and after[model.unique_id] != before.get(model.unique_id)
            ]
            rebuilt = build_digests(patched.project, patched.project.nodes)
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
            models = [patched.project.models[subject], *others]
            return list(
                run_models(failure.settings, request, self.ledger, checkout, models, lambda _: None)
            )

    def moves(self, files: Mapping[str, str]) -> list[ModelDiff]:
        settings, failing = self.failure.settings, self.workspace
        with self._patched(files) as patched:
            change = Change.between(failing, patched, (), self._unmerged)
            return compare_models(settings, failing, patched, change, self.open_warehouse)[0]

    @property
    def _unmerged(self) -> tuple[str, ...]:
        """The ancestors that the failed run did not read from production."""
        gate = self.failure.result.gate("sandbox")
        return gate.sandbox.overlaid if gate and gate.sandbox else ()

    @contextmanager
    def _patched(self, files: Mapping[str, str]) -> Iterator[Workspace]:
        failure, policy, root = self.failure, self.workspace.policy, self.workspace.project.root
        assert root
        with ExitStack() as stack:
            with _replaced({root / p.removeprefix(failure.prefix): t for p, t in files.items()}):
                copy = stack.enter_context(open_working_tree(failure.settings, policy, root))
            yield copy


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


def _version(workspace: Workspace, subject: str, open_warehouse: OpenWarehouse) -> Version:
    keys = [model.unique_id for model in workspace.project.select([subject])]
    with authorise(workspace, keys, open_warehouse) as warehouse:
        project = workspace.compile(
            keys, None if isinstance(warehouse, Refusal) else warehouse.compile_output()
        )
    return Version(project.compiled.get(subject), _declarations(project))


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

"""`certify doctor`: tests each thing that a run needs. It bills nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.sandbox import relations_touched
from certification_pipeline.gates.traceability.starts import find_start, refuse_shallow
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.selection import catalog_of, policy_of, select
from certification_pipeline.policy import POLICY_FILE, Policy, default_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace, open_working_tree
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import mask_error
from certification_pipeline.report.base import Record
from certification_pipeline.settings import Settings
from certification_pipeline.triage.agent import api_key, refusal
from certification_pipeline.warehouses import open_warehouse

_TABLES_TRIED = 20


class Diagnosis(Record):
    check: str
    status: Literal["ok", "failed", "skipped"]
    detail: str
    remedy: str | None = None


class Examination(Record):
    schema_version: Literal[1] = 1
    checks: tuple[Diagnosis, ...]


class _Fault(Exception):
    """What is wrong, and what to do."""


class _Skip(Exception):
    """Why there is nothing to test."""


def examine(settings: Settings) -> Iterator[Diagnosis]:
    doctor = _Doctor(settings, default_policy())
    for name, check, remedy in (
        ("policy", doctor.read_policy, "Mend that line of the policy."),
        ("git", doctor.git, "Mend the repository, so that `git log` and `git fetch` work."),
        ("dbt", doctor.dbt, "Mend what it names. `dbt parse` must succeed in the project."),
        ("warehouse", doctor.warehouse, "Mend the production target in profiles.yml."),
        ("catalog", doctor.catalog, "Name another with --catalog or CERTIFY_CATALOG."),
        ("ledger", doctor.ledger, "Name one that can be written with --ledger or --state-dir."),
        ("agent", doctor.agent, "Check ANTHROPIC_BASE_URL and the network."),
    ):
        yield _diagnose(name, check, remedy)


def _diagnose(name: str, check: Callable[[], str], remedy: str) -> Diagnosis:
    try:
        return Diagnosis(check=name, status="ok", detail=check())
    except _Skip as why:
        return Diagnosis(check=name, status="skipped", detail=str(why))
    except _Fault as fault:
        detail, remedy = fault.args
    except Inconclusive as doubt:
        detail = doubt.reason
        remedy = doubt.code.advice.what_to_do
    except InputError as error:
        detail = str(error)
    except Exception as error:  # the other checks still have their say
        detail = f"{type(error).__name__}: {mask_error(str(error))}"
    return Diagnosis(check=name, status="failed", detail=detail, remedy=remedy)


@dataclass
class _Doctor:
    settings: Settings
    policy: Policy
    project: Project | None = None
    workspace: Workspace | None = None

    def read_policy(self) -> str:
        if not self.settings.policy and not (self.settings.project_dir / POLICY_FILE).exists():
            raise _Fault(f"There is no {POLICY_FILE}.", "`certify init` writes one.")
        self.policy = policy_of(self.settings)
        return f"It applies to {', '.join(self.policy.applies_to)}."

    def git(self) -> str:
        origin = Origin.of(self.settings)
        if not origin or not origin.repository.resolve("HEAD"):
            raise _Fault(
                "The project is not committed to git, so it can only be rehearsed.",
                "Install git if need be, run `git init`, and commit the project.",
            )
        refuse_shallow(origin.repository)
        find_start(origin.repository, "HEAD", None, self.policy.traceability.baseline)
        branch = origin.branch()
        head = origin.head(branch)
        if origin.repository.resolve(head) and origin.repository.read(head, POLICY_FILE) is None:
            raise _Fault(
                f"The head of `{branch}` has no {POLICY_FILE}, so every run is a rehearsal.",
                f"Commit the policy, and push or merge it to `{branch}`.",
            )
        return f"The head of `{branch}` is {head[:8]}."

    def dbt(self) -> str:
        with open_working_tree(self.settings, policy=self.policy) as workspace:
            models = select(workspace.project, self.policy, ())
            self.project, self.workspace = workspace.project, workspace
        return f"It parses {len(self.project.models):,} models, {len(models):,} under applies_to."

    def warehouse(self) -> str:
        project = self._parsed()
        assert self.workspace
        target = self.workspace.production_target()
        open_warehouse(target, self.policy.sandbox).authorize(self._tables(project))
        return f"The {target.type} target `{target.name}` answers, and the sandbox cannot write."

    def catalog(self) -> str:
        if not self.settings.catalog_source:
            if self.policy.catalog.required:
                raise Inconclusive(Reason.CATALOG_REQUIRED, "The policy requires a catalog.")
            raise _Skip("None is configured, so names go unchecked. Name one with --catalog.")
        project = self._parsed()
        catalog = catalog_of(self.settings, project, self.policy)
        assert catalog
        names = sorted(table.parts for table in self._tables(project))
        tried = names[:: len(names) // _TABLES_TRIED + 1]
        if not (known := catalog.datasets(tried)):
            detail = f"It knows none of the project's tables, such as {'.'.join(tried[0])}."
            raise Inconclusive(Reason.CATALOG_EMPTY, detail)
        return f"{catalog.info.source} knows {len(known)} of the {len(tried)} tables tried."

    def ledger(self) -> str:
        with Ledger(self.settings.ledger_url()) as ledger:
            with ledger.database.write():
                pass
            return f"{ledger.database.name} opens, and knows {len(ledger.states()):,} models."

    def agent(self) -> str:
        if not api_key():
            raise _Skip("ANTHROPIC_API_KEY is not set, so triage uses its rules alone.")
        model = self.policy.triage.model
        if fault := refusal(model):
            raise _Fault(*fault)
        return f"The key is accepted, and can see `{model}`."

    def _parsed(self) -> Project:
        if self.project is None:
            raise _Skip("It cannot be tested until dbt's check passes.")
        return self.project

    def _tables(self, project: Project) -> set[Relation]:
        return relations_touched(select(project, self.policy, ()), project)

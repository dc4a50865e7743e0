"""`certify doctor`: tests each thing that a run needs. It bills nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.traceability.starts import find_start, refuse_shallow
from certification_pipeline.ledger import Ledger
from certification_pipeline.logs import step
from certification_pipeline.overlay import relations_read
from certification_pipeline.pipeline.selection import catalog_of, policy_of, select, unmatched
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
from certification_pipeline.warehouses.base import Assignment, WrongIdentity

_TABLES_TRIED = 20


class Check(Record):
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    remedy: str | None = None

    def lines(self) -> list[str]:
        remedy = (f"{'':<20}{line}" for line in (self.remedy or "").splitlines())
        return [f"{self.status:<9}{self.check:<11}{self.detail}", *remedy]


class Checks(Record):
    schema_version: Literal[1] = 1
    checks: tuple[Check, ...]

    @property
    def exit_code(self) -> int:
        return int(any(check.status == "failed" for check in self.checks))


class _Fault(Exception):
    """What is wrong, and what to do."""


class _Skip(Exception):
    """Why there is nothing to test."""


def check_setup(settings: Settings) -> Iterator[Check]:
    """Each check as soon as it is made, and then the warnings."""
    _ = settings.project_home  # outside a project, one message says more than seven failures
    setup = _Setup(settings, default_policy())
    for name, check, remedy in (
        ("policy", setup.read_policy, "Mend that line of the policy."),
        ("git", setup.git, "Mend the repository, so that `git log` and `git fetch` work."),
        ("dbt", setup.dbt, "Mend what it names. `dbt parse` must succeed in the project."),
        ("warehouse", setup.warehouse, "Mend the production target in profiles.yml."),
        ("catalog", setup.catalog, "Name another with --catalog or CERTIFY_CATALOG."),
        ("ledger", setup.ledger, "Name one that can be written with --ledger or --state-dir."),
        ("agent", setup.agent, "Check ANTHROPIC_BASE_URL and the network."),
    ):
        with step(f"Checking {name}"):
            outcome = _run(name, check, remedy)
        yield outcome
    for name, detail in setup.warnings:
        yield Check(check=name, status="warning", detail=detail)


def _run(name: str, check: Callable[[], str], remedy: str) -> Check:
    try:
        return Check(check=name, status="ok", detail=check())
    except _Skip as why:
        return Check(check=name, status="skipped", detail=str(why))
    except _Fault as fault:
        detail, remedy = fault.args
    except Inconclusive as doubt:
        detail = doubt.reason
        remedy = doubt.remedy if isinstance(doubt, WrongIdentity) else doubt.code.advice.what_to_do
    except InputError as error:
        detail = str(error)
    except Exception as error:  # the other checks still have their say
        detail = f"{type(error).__name__}: {mask_error(str(error))}"
    return Check(check=name, status="failed", detail=detail, remedy=remedy)


@dataclass
class _Setup:
    settings: Settings
    policy: Policy
    workspace: Workspace | None = None
    warnings: list[tuple[str, str]] = field(default_factory=list)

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
            self.workspace, project = workspace, workspace.project
        self.warnings += (("dbt", warning) for warning in workspace.warnings)
        self.warnings += (("policy", entry) for entry in unmatched(self.policy, project))
        models = select(project, self.policy, ())
        return f"It parses {len(project.models):,} models, {len(models):,} under applies_to."

    def warehouse(self) -> str:
        project, target = self._parsed().project, self._parsed().production_target()
        tables = self._tables(project)
        with closing(open_warehouse(target, self.policy.sandbox)) as warehouse:
            # A close and a rehearsal read further up, so the grants that it prints must too.
            warehouse.authorize(relations_read(project, project.nodes))
            with warehouse.session(Assignment("doctor", self.policy.sandbox, "doctor")) as session:
                for table in () if warehouse.bills else sorted(tables, key=str):
                    session.columns(table)  # which raises if the table may not be read
        return f"The {target.type} target `{target.name}` answers, and the sandbox cannot write."

    def catalog(self) -> str:
        if not self.settings.catalog_source:
            if self.policy.catalog.required:
                raise Inconclusive(Reason.CATALOG_REQUIRED, "The policy requires a catalog.")
            raise _Skip("None is configured, so names go unchecked. Name one with --catalog.")
        project = self._parsed().project
        catalog = catalog_of(self.settings, project, self.policy)
        assert catalog
        names = sorted(table.parts for table in self._tables(project))
        tried = names[:: len(names) // _TABLES_TRIED + 1]
        if not (known := catalog.datasets(tried)):
            detail = f"It knows none of the project's tables, such as {'.'.join(tried[0])}."
            raise Inconclusive(Reason.CATALOG_EMPTY, detail)
        return f"{catalog.info.source} knows {len(known)} of the {len(tried)} tables tried."

    def ledger(self) -> str:
        with Ledger.of(self.settings) as ledger:
            with ledger.database.write():
                pass
            return f"{ledger.name} opens, and knows {len(ledger.states()):,} models."

    def agent(self) -> str:
        if not self.policy.triage.agent:
            raise _Skip(
                "Triage uses its rules alone. To ask for the agent, set `triage.agent: true` in "
                "the policy, and ANTHROPIC_API_KEY."
            )
        if not api_key():
            raise _Skip("ANTHROPIC_API_KEY is not set here, so triage uses its rules alone.")
        model = self.policy.triage.model
        if fault := refusal(model):
            raise _Fault(*fault)
        return f"The key is accepted, and can see `{model}`."

    def _parsed(self) -> Workspace:
        if self.workspace is None:
            raise _Skip("It cannot be tested until dbt's check passes.")
        return self.workspace

    def _tables(self, project: Project) -> set[Relation]:
        return relations_read(project, (m.unique_id for m in select(project, self.policy, ())))

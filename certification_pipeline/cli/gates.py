"""The commands that check code: `run`, `check`, `sql`, `pull-request` and `explain`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.reasons import Reason
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.report import Report


@options.shared()
def run(
    settings: Settings,
    models: options.Models = None,
    publish: Annotated[bool, Option("--publish", help="Also write to the catalog.")] = False,
    triage: Annotated[bool, Option("--triage", help="Triage what does not pass.")] = False,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Rehearse the sandbox despite earlier failures.")
    ] = False,
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="Print each script and its estimate. Bill and record nothing."),
    ] = False,
    format: options.ReportFormat = options.Format.text,
    output: options.Output = None,
    show_all: options.ShowAll = False,
) -> None:
    """Run every gate, and record the verdicts."""
    from certification_pipeline.cli.output import emit, progress
    from certification_pipeline.pipeline.run import RunRequest, run

    if publish:
        from certification_pipeline.publish import require_destination

        require_destination(settings)
    request = RunRequest(models or (), keep_going=keep_going, dry_run=dry_run)
    report = run(settings, request, progress)
    if triage and not dry_run:
        from certification_pipeline.pipeline.triage import triage_report

        report = triage_report(settings, report, progress)
    delivered = _publish(settings, report) if publish else True
    emit(report, format, output, show_all, settings.project_dir)
    if dry_run and _all_previewed(report):
        return
    raise Exit(report.exit_code or (0 if delivered else 3))


def _publish(settings: Settings, report: "Report") -> bool:
    from certification_pipeline.cli.output import progress
    from certification_pipeline.ledger import Ledger
    from certification_pipeline.publish import publish

    if all(result.mode == "rehearsal" for result in report.results):
        progress("A rehearsal publishes nothing.")
        return True
    with Ledger(settings.ledger_url()) as ledger:
        # Not only these models: the head that this run saw may have withdrawn other labels.
        delivery = publish(ledger, settings)
    progress("\n".join(delivery.lines()))
    return delivery.complete


def _all_previewed(report: "Report") -> bool:
    gates = (gate for result in report.results for gate in result.gates)
    return all(not gate.blocks or gate.reason_code == Reason.DRY_RUN for gate in gates)


class FreeGate(StrEnum):
    static = "static"
    catalog = "catalog"
    traceability = "traceability"


@options.shared(but={"ledger"})
def check(
    settings: Settings,
    models: options.Models = None,
    manifest: Annotated[
        Path | None,
        Option(envvar="CERTIFY_MANIFEST", help="Read this compiled manifest, and run no dbt."),
    ] = None,
    changed_since: Annotated[
        str | None,
        Option(metavar="REF", help="Only models changed since REF. Adds traceability."),
    ] = None,
    gate: Annotated[list[FreeGate] | None, Option(help="Only this gate. Repeatable.")] = None,
    format: options.ReportFormat = options.Format.text,
    output: options.Output = None,
    show_all: options.ShowAll = False,
) -> None:
    """Run the static and catalog gates. Needs no warehouse, and records nothing."""
    from certification_pipeline.cli.output import emit, progress
    from certification_pipeline.pipeline.check import CheckRequest, check
    from certification_pipeline.report import GATES

    gates = [name for name in GATES if name in (gate or ())]
    report = check(settings, CheckRequest(models or (), gates, manifest, changed_since), progress)
    emit(report, format, output, show_all, settings.project_dir)
    raise Exit(report.exit_code)


@options.shared("policy", "state_dir", "catalog")
def sql(
    settings: Settings,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="SQL files or folders.")],
    dialect: Annotated[
        str,
        Option(envvar="CERTIFY_DIALECT", help="bigquery, snowflake, postgres or duckdb."),
    ],
    default_database: Annotated[
        str | None,
        Option(envvar="CERTIFY_DEFAULT_DATABASE", help="For tables named without one."),
    ] = None,
    default_schema: Annotated[
        str | None,
        Option(envvar="CERTIFY_DEFAULT_SCHEMA", help="For tables named without one."),
    ] = None,
    publish: Annotated[
        bool, Option("--publish", help="Record the outcome on each dataset in the catalog.")
    ] = False,
    fix: Annotated[
        bool, Option("--fix", help="Propose a verified patch for each failure. Applies none.")
    ] = False,
    format: options.ReportFormat = options.Format.text,
    output: options.Output = None,
    show_all: options.ShowAll = False,
) -> None:
    """Run the catalog gate on plain SQL files."""
    from certification_pipeline.cli.output import emit, progress
    from certification_pipeline.pipeline.sql import check_files, open_checker

    checker = open_checker(settings, dialect, default_database, default_schema)
    checked = check_files(checker, paths)
    exit_code = checked.report.exit_code
    if publish:
        from certification_pipeline.publish import publish_sql

        delivery = publish_sql(settings, checked.outcomes)
        progress("\n".join(delivery.lines()))
        exit_code = exit_code or (0 if delivery.complete else 3)
    report = checked.report
    if fix:
        from certification_pipeline.pipeline.sql_fix import propose_fixes

        report = propose_fixes(settings, checker, report)
    emit(report, format, output, show_all)
    raise Exit(exit_code)


@options.shared(but={"policy", "repo"})
def pull_request(
    settings: Settings,
    sandbox: Annotated[bool, Option("--sandbox", help="Also rehearse the sandbox.")] = False,
    sql: Annotated[
        list[str] | None, Option(metavar="PATH", help="Plain SQL in the repository. Repeatable.")
    ] = None,
    dialect: Annotated[str | None, Option(envvar="CERTIFY_DIALECT", help="For --sql.")] = None,
    default_database: Annotated[
        str | None, Option(envvar="CERTIFY_DEFAULT_DATABASE", help="For --sql.")
    ] = None,
    default_schema: Annotated[
        str | None, Option(envvar="CERTIFY_DEFAULT_SCHEMA", help="For --sql.")
    ] = None,
    comment: Annotated[bool, Option(help="Keep a comment on the pull request.")] = True,
    sarif: Annotated[Path | None, Option(help="Write the findings to this SARIF file.")] = None,
) -> None:
    """On GitHub Actions, check a pull request by its base branch's policy and report on it."""
    from certification_pipeline.cli.output import write
    from certification_pipeline.pull_request.action import act
    from certification_pipeline.pull_request.review import Scope
    from certification_pipeline.render.sarif import log

    scope = Scope(sandbox, sql or (), dialect, default_database, default_schema)
    outcome = act(settings, scope, comment, lambda line: write(f"{line}\n", None))
    if isinstance(outcome, int):
        raise Exit(outcome)
    if sarif:
        write(log(outcome), sarif)
    raise Exit(outcome.exit_code)


_WIDTH = 96


def explain(
    rule: Annotated[str | None, Argument(help="A rule's id. Default: list them all.")] = None,
) -> None:
    """Say what a rule requires, why, and how to meet it."""
    print("\n".join(_one(rule) if rule else _all()))


def _all() -> Iterator[str]:
    from certification_pipeline.report import GATES
    from certification_pipeline.rules import rules_of

    for gate in GATES:
        yield f"The {gate} gate\n"
        for rule in rules_of(gate):
            yield f"  {rule.id}\n{_hanging(' ' * 6, rule.standard)}"
        yield ""
    yield "`certify explain RULE` gives a rule's reason and remedy."


def _one(rule_id: str) -> Iterator[str]:
    from certification_pipeline.rules import find

    rule = find(rule_id)
    yield f"{rule.id}, a rule of the {rule.gate} gate\n"
    yield _hanging("Standard    ", rule.standard)
    yield _hanging("Why         ", rule.why)
    yield _hanging("What to do  ", rule.remedy)
    if not rule.waivable:
        yield _hanging("Exceptions  ", "It cannot be waived or turned off.")
        return
    yield _hanging("Exceptions  ", "Only in certification.yml, for all models or for one:")
    yield f"""
  rules: {{{rule.id}: warning}}    # or off
  waivers:
    - {{model: NAME, rule: {rule.id}, reason: WHY, approver: WHO, expires: YYYY-MM-DD}}"""


def _hanging(label: str, text: str) -> str:
    indent = " " * len(label)
    return fill(
        text, _WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )

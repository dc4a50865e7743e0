"""The commands that check code: `run`, `check`, `sql`, `pull-request` and `explain`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.cli.output import emit, progress, write
from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.publish import Delivery
    from certification_pipeline.report import Report


@options.shared(runs_dbt=True)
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
    format: options.ReportFormat = "text",
    output: options.Output = None,
    show_all: options.ShowAll = False,
) -> None:
    """Run every gate, and record the verdicts."""
    from certification_pipeline.pipeline.run import RunRequest, run

    if publish:
        from certification_pipeline.publish import publish_after, require_destination

        require_destination(settings)
    request = RunRequest(models or (), keep_going=keep_going, dry_run=dry_run)
    report = run(settings, request, progress)
    if triage and not dry_run:
        from certification_pipeline.pipeline.triage import triage_report

        report = triage_report(settings, report, progress)
    exit_code = report.exit_code
    if publish:
        exit_code = _shown(publish_after(report, settings), exit_code)
    emit(report, format, output, show_all, settings)
    raise Exit(exit_code)


def _shown(delivery: "Delivery | None", exit_code: int) -> int:
    """Says what was published. A pass that could not be delivered exits with 3."""
    progress("\n".join(delivery.lines()) if delivery else "A rehearsal publishes nothing.")
    return exit_code or (3 if delivery and not delivery.complete else 0)


class FreeGate(StrEnum):
    static = "static"
    catalog = "catalog"
    traceability = "traceability"


@options.shared(but={"ledger"}, runs_dbt=True)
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
    format: options.ReportFormat = "text",
    output: options.Output = None,
    show_all: options.ShowAll = False,
) -> None:
    """Run the static and catalog gates. Needs no warehouse, and records nothing."""
    from certification_pipeline.report import GATES

    gates = [name for name in GATES if name in (gate or ())]
    if manifest and changed_since:
        raise InputError("--changed-since compares two commits, so it cannot read a --manifest.")
    if manifest:
        from certification_pipeline.pipeline.check_manifest import check_manifest

        report = check_manifest(settings, manifest, models or (), gates)
    else:
        from certification_pipeline.pipeline.check import CheckRequest, check_project

        request = CheckRequest(models or (), gates, changed_since)
        report = check_project(settings, request, progress).report
    emit(report, format, output, show_all, settings)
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
    format: options.ReportFormat = "text",
    output: options.Output = None,
    show_all: options.ShowAll = False,
) -> None:
    """Run the catalog gate on plain SQL files."""
    from certification_pipeline.pipeline.sql import check_files, open_checker

    checker = open_checker(settings, dialect, default_database, default_schema)
    checked = check_files(checker, paths)
    exit_code = checked.report.exit_code
    if publish:
        from certification_pipeline.publish import publish_sql

        exit_code = _shown(publish_sql(settings, checked.outcomes), exit_code)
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
    figures: Annotated[
        bool, Option(help="With --sandbox, show amounts and rows. Never in a public repository.")
    ] = True,
    mutate: Annotated[
        bool, Option("--mutate", help="Show the mistakes in changed lines that no test notices.")
    ] = False,
    fail_under: Annotated[
        float | None, options.fail_under("Mutate, and fail on a lower score.")
    ] = None,
    sarif: Annotated[Path | None, Option(help="Write the findings to this SARIF file.")] = None,
) -> None:
    """On GitHub Actions, check a pull request by its base branch's policy and report on it."""
    from certification_pipeline.pull_request.action import act
    from certification_pipeline.pull_request.review import ReviewOptions
    from certification_pipeline.render.sarif import log

    def keep(report: "Report") -> None:
        if sarif:
            write(log(report), sarif)

    plain_sql = (sql or (), dialect, default_database, default_schema)
    scope = ReviewOptions(sandbox, *plain_sql, figures, mutate, fail_under)
    raise Exit(act(settings, scope, comment, lambda line: write(f"{line}\n", None), keep))


@options.shared("project_dir", "policy")
def explain(
    settings: Settings,
    rule: Annotated[str | None, Argument(help="A rule's id. Default: list them all.")] = None,
) -> None:
    """Say what a rule requires, why, and how to meet it."""
    from certification_pipeline.pipeline.selection import policy_of
    from certification_pipeline.render import explanation

    try:
        policy = policy_of(settings)
    except InputError as error:  # whoever is mending the policy needs the rules most
        progress(f"Team rules are left out. {error}")
        policy = None
    write(explanation.of_rule(rule, policy) if rule else explanation.of_all(policy), None)

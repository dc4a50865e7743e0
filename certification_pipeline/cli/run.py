"""`certify run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.report import Report


def run(
    models: options.Models = None,
    publish: Annotated[bool, typer.Option("--publish", help="Also write to the catalog.")] = False,
    triage: Annotated[bool, typer.Option("--triage", help="Triage what does not pass.")] = False,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Rehearse the sandbox despite earlier failures.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Print each script and its estimate. Bill and record nothing."
        ),
    ] = False,
    format: options.ReportFormat = options.Format.text,
    output: options.Output = None,
    show_all: options.ShowAll = False,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    profiles_dir: options.ProfilesDir = None,
    target: options.TargetName = None,
    policy: options.PolicyFile = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
    catalog: options.CatalogSource = None,
    dbt_executable: options.DbtExecutable = None,
) -> None:
    """Run every gate, and record the verdicts."""
    settings = Settings.from_options(locals())
    from certification_pipeline.cli.output import emit, progress
    from certification_pipeline.pipeline.running import RunRequest, run

    if publish:
        from certification_pipeline.publish import require_destination

        require_destination(settings)
    request = RunRequest(models or (), keep_going=keep_going, dry_run=dry_run)
    report = run(settings, request, progress)
    if triage and not dry_run:
        from certification_pipeline.pipeline.triaging import triage_report

        report = triage_report(settings, report, progress)
    delivered = _publish(settings, report) if publish else True
    emit(report, format, output, show_all, settings.project_dir)
    if dry_run and _all_previewed(report):
        return
    raise typer.Exit(report.exit_code or (0 if delivered else 3))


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
    return all(not gate.blocks or gate.reason_code == "dry_run" for gate in gates)

"""`certify audit`"""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from certification_pipeline.cli import options
from certification_pipeline.settings import Settings

_DAY = ["%Y-%m-%d"]
From = Annotated[
    datetime | None,
    Option("--from", formats=_DAY, metavar="DATE", help="The export's first day, UTC."),
]
To = Annotated[
    datetime | None,
    Option("--to", formats=_DAY, metavar="DATE", help="Its last day. Default: today."),
]
Folder = Annotated[
    Path | None, Option("--output", metavar="DIR", help="Export the evidence to this folder.")
]
Against = Annotated[
    Path | None,
    Option(
        "--against",
        metavar="DIR",
        help="An earlier export, or its heads.json: shows a chain that was cut short or rebuilt.",
    ),
]
Rebuild = Annotated[
    bool, Option("--rebuild", help="First restore stored states from their intact chains.")
]


def audit(
    first: From = None,
    last: To = None,
    output: Folder = None,
    against: Against = None,
    rebuild: Rebuild = False,
    format: options.AnswerFormat = options.PlainFormat.text,
    project_dir: options.ProjectDir = None,
    repo: options.Repo = None,
    state_dir: options.StateDir = None,
    ledger: options.LedgerUrl = None,
) -> None:
    """Verify the ledger's hash chains, and export the evidence."""
    from certification_pipeline.audit import auditing
    from certification_pipeline.audit.summary import Summary
    from certification_pipeline.cli.output import progress, write
    from certification_pipeline.ledger import Ledger

    settings = Settings.from_options(locals())
    earlier = Summary.load(against) if against else None
    with Ledger(settings.ledger_url(), create=False) as book:
        for subject in auditing.rebuild(book, earlier) if rebuild else ():
            progress(f"Rebuilt the stored state of {subject}.")
        period = auditing.period_of(book, first and first.date(), last and last.date())
        if output is None:
            summary, exported = auditing.verify(book, earlier), False
        else:
            summary, exported = auditing.export(book, output, period, earlier)
    if format == options.PlainFormat.json:
        write(summary.model_dump_json(indent=2) + "\n", None)
    else:
        write(summary.text(), None)
    if output and exported:
        progress(f"The evidence is in {output / 'index.html'}.")
    elif output:
        progress(f"The export in {output} is evidence, so it was kept. Export to a new folder.")
    raise Exit(0 if summary.intact else 1)

"""The list of commands. Each imports what is heavy only when it runs."""

from typing import Annotated

from typer import Exit, Option, Typer

from certification_pipeline.cli import gates, periods, record, review, setup, triage

app = Typer(
    help="Certify dbt models by a logged process.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, which may be secrets
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"certify {version('certification-pipeline')}")
        raise Exit


@app.callback()
def _options(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


app.command()(setup.demo)
app.command()(setup.init)
app.command()(setup.fix)
app.command()(setup.doctor)
app.command()(gates.run)
app.command()(gates.check)
app.command()(review.diff)
app.command()(review.mutate)
app.command()(gates.sql)
app.command()(gates.pull_request)
app.command()(record.status)
app.command()(record.history)
app.command()(record.hold)
app.command()(record.release)
app.command()(periods.close)
app.command()(periods.approve)
app.command()(periods.verify)
app.command()(periods.reopen)
app.command()(periods.periods)
app.command()(record.audit)
app.command()(gates.explain)
app.command("eval")(triage.evaluate)
app.command()(triage.guard)
app.command()(setup.snapshot)
app.command()(record.publish)

"""The list of commands. Each imports what is heavy only when it runs."""

from typer import Typer

from certification_pipeline.cli.audit import audit
from certification_pipeline.cli.check import check
from certification_pipeline.cli.demo import demo
from certification_pipeline.cli.doctor import doctor
from certification_pipeline.cli.evaluate import evaluate
from certification_pipeline.cli.explain import explain
from certification_pipeline.cli.guard import guard
from certification_pipeline.cli.history import history
from certification_pipeline.cli.hold import hold, release
from certification_pipeline.cli.init import init
from certification_pipeline.cli.publish import publish
from certification_pipeline.cli.pull_request import pull_request
from certification_pipeline.cli.run import run
from certification_pipeline.cli.snapshot import snapshot
from certification_pipeline.cli.sql import sql
from certification_pipeline.cli.status import status

app = Typer(
    help="Certify dbt models by a logged process.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, which may be secrets
)

app.command()(demo)
app.command()(init)
app.command()(doctor)
app.command()(run)
app.command()(check)
app.command()(sql)
app.command()(pull_request)
app.command()(status)
app.command()(history)
app.command()(hold)
app.command()(release)
app.command()(audit)
app.command()(explain)
app.command("eval")(evaluate)
app.command()(guard)
app.command()(snapshot)
app.command()(publish)

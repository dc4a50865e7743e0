"""The list of commands. Each imports what is heavy only when it runs."""

import importlib

from typer import Typer

app = Typer(
    help="Certify dbt models by a logged process.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, which may be secrets
)

for _module, _name in [
    *(
        (n, n)
        for n in [
            "demo",
            "run",
            "check",
            "sql",
            "status",
            "history",
            "hold",
            "audit",
            "init",
            "doctor",
            "explain",
        ]
    ),
    ("hold", "release"),
    *((n, n) for n in ["snapshot", "publish"]),
    ("evaluate", "evaluate"),
    ("guard", "guard"),
    ("pull_request", "pull_request"),
]:
    try:
        _command = getattr(importlib.import_module(f"certification_pipeline.cli.{_module}"), _name)
    except Exception:  # TEMPORARY, while commands land
        continue
    app.command({"evaluate": "eval"}.get(_name))(_command)

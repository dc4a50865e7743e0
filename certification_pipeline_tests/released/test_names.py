"""Each name that the first release's manual shows still exists."""

import inspect
from pathlib import Path
from typing import get_args

import typer
import yaml
from pydantic import BaseModel

import certification_pipeline
from certification_pipeline.cli.app import app
from certification_pipeline.ledger.standing import Code
from certification_pipeline.policy import Policy
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Report
from certification_pipeline.rules import all_rules

NAMES = yaml.safe_load(Path(__file__).with_name("names.yml").read_text())


def lost(kind, present):
    return set(NAMES[kind]) - set(present)


def keys(annotation, prefix=""):
    """The dotted path of every field within a type."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()
        for name, field in annotation.model_fields.items():
            yield prefix + name
            yield from keys(field.annotation, f"{prefix}{name}.")
    for inner in get_args(annotation):
        yield from keys(inner, prefix)


def test_commands_and_flags():
    commands = typer.main.get_command(app).commands
    for name, flags in NAMES["commands"].items():
        assert set(flags) <= {flag for option in commands[name].params for flag in option.opts}


def test_policy_keys_and_report_keys():
    assert not lost("policy_keys", keys(Policy))
    assert not lost("report_keys", keys(Report))


def test_rules_and_reason_codes():
    assert not lost("rules", all_rules())
    assert not lost("reason_codes", Reason)
    assert not lost("label_codes", get_args(Code))


def test_dagsters_names(ledger):
    build = certification_pipeline.build_definitions
    assert not lost("build_definitions", inspect.signature(build).parameters)
    defs = build(ledger=ledger)
    graph = defs.resolve_asset_graph()
    assert not lost("asset_keys", (key.to_user_string() for key in graph.get_all_asset_keys()))
    assert not lost("checks", (key.name for key in graph.asset_check_keys))
    named = [*defs.jobs, *defs.sensors, *defs.schedules]
    assert not lost("jobs_sensors_and_schedules", (each.name for each in named))

"""A short, commented policy that fits a project. It relaxes no standard."""

import json
from collections.abc import Iterator
from functools import partial

from certification_pipeline.adoption import survey
from certification_pipeline.errors import InputError
from certification_pipeline.project.graph import Project
from certification_pipeline.project.origin import Origin

_MOST_VARS = 6
_yaml = partial(json.dumps, ensure_ascii=False)  # JSON is YAML, and quotes whatever needs it


def draft(project: Project, origin: Origin | None, target: str | None) -> str:
    if not project.models:
        raise InputError("The project has no models, so there is nothing to certify.")
    sections = (_scope(project), _history(origin), _tests(project), _dbt(project, target), _rules())
    texts = ("".join(f"  {line}\n" for line in section) for section in sections)
    return (
        "# What a model must meet to be certified. Keys left out keep their defaults,\n"
        "# and `certify explain` lists the rules.\n"
        "certification:\n"
    ) + "\n".join(filter(None, texts))


def _scope(project: Project) -> Iterator[str]:
    globs = survey.marts(project)
    yield f"# {len(project.under(globs)):,} of the {len(project.models):,} models. To start small,"
    yield "# name one folder or file."
    yield f"applies_to: {_yaml(globs)}"


def _history(origin: Origin | None) -> Iterator[str]:
    if not origin or not (head := origin.repository.resolve("HEAD")):
        return
    tickets = survey.tickets(origin.repository)
    yield "# Only the head of this branch is certified."
    yield f"branch: {_yaml(origin.branch())}"
    yield "traceability:"
    yield f"  # {tickets.citing:,} of the last {tickets.commits:,} commits cite such a ticket."
    yield f"  ticket_pattern: '{tickets.pattern}'"
    yield "  # This commit and those before it need none."
    yield f"  baseline: {_yaml(head)}"


def _tests(project: Project) -> Iterator[str]:
    if aliases := survey.aliases_in_use(project):
        yield "static:"
        yield "  # Your own tests, matched by name alone. Remove any that proves less."
        yield "  test_aliases:"
        yield from (f"    {required}: {_yaml(names)}" for required, names in aliases.items())


def _dbt(project: Project, target: str | None) -> Iterator[str]:
    yield "dbt:"
    yield "  # The production target of profiles.yml. Null is the profile's default."
    yield f"  target: {_yaml(target)}"
    if names := survey.date_vars(project)[:_MOST_VARS]:
        yield "  # These stand at fixed dates. If tests filter on them, let them move:"
        yield "  # vars:"
        for name in names:
            is_start = {"start", "from", "min", "begin", "since"} & set(name.lower().split("_"))
            yield f"  #   {name}: {_yaml('{window_start}' if is_start else '{today}')}"


def _rules() -> Iterator[str]:
    yield "# To adopt a standard later, make it a warning for now:"
    yield "# rules: {contract: warning}"

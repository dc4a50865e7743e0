"""A short, commented policy that fits a project."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from textwrap import wrap
from typing import Self

from certification_pipeline.adoption import conventions, own_tests, survey
from certification_pipeline.errors import InputError
from certification_pipeline.policy.static import StaticPolicy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.origin import Origin
from certification_pipeline.words import in_backticks

_yaml = partial(json.dumps, ensure_ascii=False)  # JSON is YAML, and quotes whatever needs it


@dataclass(frozen=True)
class Note:
    """A choice that the user must know of: a comment in the file, and also said aloud."""

    words: str


Section = Sequence[str | Note]


@dataclass(frozen=True)
class FirstPolicy:
    sections: tuple[Section, ...]
    relaxed: Sequence[str] = ()
    """The rules that it makes warnings."""

    @classmethod
    def of(
        cls, project: Project, origin: Origin | None, target: str | None, database: str | None
    ) -> Self:
        if not project.models:
            raise InputError("The project has no models, so there is nothing to certify.")
        globs, dates = survey.marts(project), own_tests.date_vars(project)
        sections = (
            _scope(project, globs),
            _history(origin),
            _dbt(target, dates),
            _production(database),
            _static(project, globs, dates),
        )
        return cls(tuple(map(list, sections)))

    @property
    def notes(self) -> list[str]:
        return [line.words for lines in self._all for line in lines if isinstance(line, Note)]

    @property
    def text(self) -> str:
        return (
            "# What a model must meet to be certified. Keys left out keep their defaults,\n"
            "# and `certify explain` lists the rules.\n"
            "certification:\n"
        ) + "\n".join("".join(_written(lines)) for lines in self._all if lines)

    @property
    def _all(self) -> tuple[Section, ...]:
        return (*self.sections, list(_rules(self.relaxed)), _AGENT)


_AGENT: Section = (
    Note(
        "Failures are triaged by rules alone. To let Claude see the code and masked rows of the "
        "others, set `triage.agent: true` and ANTHROPIC_API_KEY."
    ),
    "# triage: {agent: true}",
)


def _written(section: Iterable[str | Note]) -> Iterator[str]:
    for line in section:
        if isinstance(line, Note):
            yield from (f"  # {piece}\n" for piece in wrap(line.words, 84))
        else:
            yield f"  {line}\n"


def _scope(project: Project, globs: Sequence[str]) -> Iterator[str | Note]:
    yield f"# {len(project.under(globs)):,} of the {len(project.models):,} models. To start small,"
    yield "# name one folder or file."
    if any(glob.startswith("!") for glob in globs):
        yield Note("The models of installed packages are left out.")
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


def _dbt(target: str | None, dates: own_tests.DateVars) -> Iterator[str | Note]:
    if dates.moving:
        yield Note(
            f"Tests filter on {in_backticks(dates.moving)}, which `dbt.vars` moves with the window."
        )
    for name, why in dates.fixed.items():
        yield Note(
            f"Tests filter on `{name}`, which stands at a fixed date, so they may see no recent "
            f"row. It could not be set in `dbt.vars`: {why}."
        )
    yield "dbt:"
    yield "  # The production target of profiles.yml. Null is the profile's default."
    yield f"  target: {_yaml(target)}"
    if dates.moving:
        yield "  vars:"
        yield from (f"    {name}: {_yaml(value)}" for name, value in dates.moving.items())


def _production(database: str | None) -> Iterator[str | Note]:
    if database:
        yield Note(f"Only a run on `{database}` certifies. Check that it is production.")
        yield from ("production:", f"  database: {_yaml(database)}")
    else:
        yield Note("`production.database` could not be set. Name production's database in it.")
        yield "# production: {database: NAME}"


def _static(
    project: Project, globs: Sequence[str], dates: own_tests.DateVars
) -> Iterator[str | Note]:
    fitted = conventions.prefixes(project.under(globs))
    for layer, prefixes in fitted.items():
        allowed = f"start with {in_backticks(prefixes)}" if prefixes else "be anything"
        yield Note(f"`naming` is relaxed to fit the project: a name under `{layer}` may {allowed}.")
    aliases = own_tests.aliases(project, dates.fixed)
    for name in aliases.refused:
        yield Note(f"`{name}` may select no row, so it does not count as a required test.")
    if fitted or aliases.accepted:
        yield "static:"
    if fitted:
        yield f"  prefixes: {_yaml(StaticPolicy().prefixes | fitted)}"
    if aliases.accepted:
        yield "  # Your own tests, matched by their names. Remove any that proves less."
        yield "  test_aliases:"
        yield from (f"    {test}: {_yaml(names)}" for test, names in aliases.accepted.items())


def _rules(relaxed: Sequence[str]) -> Iterator[str | Note]:
    if relaxed:
        yield Note(f"Relaxed to a warning, since no model meets it yet: {in_backticks(relaxed)}.")
        yield "rules:"
        yield from (f"  {rule}: warning" for rule in relaxed)
    else:
        yield "# To adopt a standard later, make it a warning for now:"
        yield "# rules: {contract: warning}"

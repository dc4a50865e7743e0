"""Rules on the data tests that a model must have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from certification_pipeline.gates.static.coverage import Coverage
from certification_pipeline.gates.static.known import known_grain
from certification_pipeline.gates.static.subject import Breach, Subject, parents_of
from certification_pipeline.policy.static import DEFAULT_TESTS, StaticPolicy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Model
from certification_pipeline.rules import rule
from certification_pipeline.sql.parsing import dialect_of

_PROPOSED = {
    "relationships": "proposes its parent",
    "accepted_values": "proposes the values that it has today",
}


@rule("static", waivable=True, on_if=lambda policy: policy.static.required_tests.grain)
def grain_tests(subject: Subject) -> Iterator[Breach]:
    """A model declares its grain (`meta.grain`, else the primary key, else `unique_key`), tests
    that exactly those columns are unique, and tests that none is null. A test that one bad row
    would not fail does not count.

    A join that fans out doubles amounts without any error. Only a test of the grain sees it.

    Declare `config.meta.grain`, and test it with `unique_combination_of_columns` (or `unique`,
    for one column) and with `not_null` on each column.
    """
    grain = subject.model.grain
    if not grain:
        message = f"{subject.model.label} declares no grain."
        known = known_grain(subject)
        offer = f"writes it from {known[1]}" if known else "proposes one that is unique today"
        yield Breach(message, subject.at("config", "meta", "grain"), fix=offer)
        return
    for test in subject.settings.required_tests.grain or DEFAULT_TESTS["grain"]:
        coverage = Coverage(subject, test)
        fix = "adds it, if it passes" if coverage.family[0] in ("unique", "not_null") else None
        if "unique" in test:
            yield from coverage.of_exactly(grain, fix)
        else:
            for column in grain:
                yield from coverage.of(column, "is in the grain", fix)


@rule("static", waivable=True, on_if=lambda policy: policy.static.required_tests.foreign_keys)
def foreign_key_tests(subject: Subject) -> Iterator[Breach]:
    """A foreign key has a `relationships` test that can fail. That is a column with a foreign key
    constraint, or one named like the one-column grain of another `dim_` model, unless that is
    `id` or this model's own whole grain.

    Rows that point at nothing drop out of every report that joins on them.

    Add a `relationships` test to the column.
    """
    tests = subject.settings.required_tests.foreign_keys or DEFAULT_TESTS["foreign_keys"]
    yield from _untested(subject, _foreign_keys(subject), tests)


@rule("static", waivable=True, on_if=lambda policy: policy.static.required_tests.status)
def status_tests(subject: Subject) -> Iterator[Breach]:
    """A column named `status` or `*_status` has an `accepted_values` test that can fail.

    Reports filter on statuses, so rows with a new one silently go missing from them.

    Add an `accepted_values` test to the column.
    """
    tests = subject.settings.required_tests.status or DEFAULT_TESTS["status"]
    yield from _untested(subject, statuses(subject), tests)


def requirements(
    model: Model, project: Project, settings: StaticPolicy
) -> Iterator[list[DataTest]]:
    """For each test that the model must have, those of its tests that could serve."""
    subject = Subject(model, project, settings, dialect_of(project.adapter), None)
    required = settings.required_tests
    for names, columns in (
        (required.grain, model.grain),
        (required.foreign_keys, _foreign_keys(subject)),
        (required.status, statuses(subject)),
    ):
        for name in names:
            coverage = Coverage(subject, name)
            if "unique" in name:
                yield coverage.on_exactly(model.grain)
            else:
                yield from map(coverage.on, columns)


def _foreign_keys(subject: Subject) -> dict[str, str]:
    model = subject.model
    dimensions = subject.project.derived(_dimensions_by_key)
    own_grain = [name.lower() for name in model.grain]
    keys = {}
    for column in subject.columns:
        name = column.name.lower()
        other = next((dim for dim in dimensions.get(name, ()) if dim != model.name), None)
        if other and name != "id" and [name] != own_grain:
            keys[name] = f"is the grain of {other}"
    for constraint in model.constraints:
        if constraint.type == "foreign_key":
            keys |= {name.lower(): "has a foreign key constraint" for name in constraint.columns}
    return keys


def statuses(subject: Subject) -> dict[str, str]:
    # No column test can reach a field inside an array.
    arrays = {c.name.lower() for c in subject.columns if "array" in (c.data_type or "")[:5].lower()}
    return {
        column.name: "is a status"
        for column in subject.columns
        if f"_{column.name.lower()}".endswith(("_status", ".status"))
        and arrays.isdisjoint(parents_of(column))
    }


def _untested(subject: Subject, roles: dict[str, str], tests: Sequence[str]) -> Iterator[Breach]:
    for test in tests:
        coverage = Coverage(subject, test)
        for column, role in roles.items():
            yield from coverage.of(column, role, _PROPOSED.get(coverage.family[0]))


def _dimensions_by_key(project: Project) -> dict[str, list[str]]:
    dimensions = defaultdict(list)
    for model in project.models.values():
        if model.name.lower().startswith("dim_") and len(model.grain) == 1:
            dimensions[model.grain[0].lower()].append(model.name)
    return dimensions

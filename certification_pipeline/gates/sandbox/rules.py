"""The sandbox's rules."""

from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.report import Finding, Severity
from certification_pipeline.rules import rule, rules_of


@rule("sandbox")
def build() -> None:
    """The model's full-refresh SQL is one query, and builds on production's inputs.

    A model that cannot be built from scratch cannot be checked, or restored after a loss.

    Correct the model's SQL, or the upstream data that it cannot process.
    """


@rule("sandbox")
def contract_mismatch() -> None:
    """The columns that the model really returns are those of its enforced contract, with the same
    types, and its rows keep the constraints that the warehouse enforces.

    dbt would refuse to build it, and its consumers rely on the contract.

    Make the SQL return what the contract says, or change the contract in a new version.
    """


@rule("sandbox")
def data_test() -> None:
    """Each of the model's dbt data tests passes on what this code makes of production's inputs.
    Where dbt would warn, this is a warning.

    Tests of the production table speak of the code that built it, not of this commit.

    Run the test's query to see the rows, then correct the model or its upstream data.
    """


@rule("sandbox")
def production_grain() -> None:
    """The production table has no duplicate or null grain keys in the window. In a rehearsal this
    is only a warning.

    People read the table, not the code. An incremental run can duplicate rows that a full refresh
    would not.

    Production is wrong, not this code. Rebuild the table with `dbt run --full-refresh`.
    """


@rule("sandbox")
def stale_data() -> None:
    """The production table's newest partition is at most `sandbox.max_stale_partitions` old. In a
    rehearsal this is only a warning.

    A table that has stopped loading passes every test, and still gives wrong totals.

    Restart the job that builds the table or loads its sources. If it loads rarely by design, raise
    `sandbox.max_stale_partitions` for it under `overrides`.
    """


def finding(
    rule: str,
    message: str,
    where: Location,
    name: str | None = None,
    severity: Severity = "error",
    evidence: tuple[str, ...] = (),
) -> Finding:
    return Finding(
        rule=rule,
        severity=severity,
        message=message,
        name=name,
        path=where.path,
        line=where.line,
        remedy=next(each.remedy for each in rules_of("sandbox") if each.id == rule),
        evidence=evidence,
    )

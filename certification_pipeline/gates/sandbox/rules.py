"""The sandbox's rules, as the manual and `certify explain` give them."""

from certification_pipeline.gates.rule import RuleDoc
from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.report import Finding
from certification_pipeline.report.findings import Severity

BUILD = RuleDoc(
    "build",
    standard="The model's full-refresh SQL is one query, and builds on production's inputs.",
    why="A model that cannot be built from scratch cannot be checked, or restored after a loss.",
    remedy="Correct the model's SQL, or the upstream data that it cannot process.",
)
CONTRACT_MISMATCH = RuleDoc(
    "contract_mismatch",
    standard="The columns that the model really returns are those of its enforced contract, with"
    " the same types, and its rows keep the constraints that the warehouse enforces.",
    why="dbt would refuse to build it, and its consumers rely on the contract.",
    remedy="Make the SQL return what the contract says, or change the contract in a new version.",
)
DATA_TEST = RuleDoc(
    "data_test",
    standard="Each of the model's dbt data tests passes on what this code makes of production's"
    " inputs. Where dbt would warn, this is a warning.",
    why="Tests of the production table speak of the code that built it, not of this commit.",
    remedy="Run the test's query to see the rows, then correct the model or its upstream data.",
)
PRODUCTION_GRAIN = RuleDoc(
    "production_grain",
    standard="The production table has no duplicate or null grain keys in the window. In a"
    " rehearsal this is only a warning.",
    why="People read the table, not the code. An incremental run can duplicate rows that a full"
    " refresh would not.",
    remedy="Production is wrong, not this code. Rebuild the table with `dbt run --full-refresh`.",
)
STALE_DATA = RuleDoc(
    "stale_data",
    standard="The production table's newest partition is at most `sandbox.max_stale_partitions`"
    " old. In a rehearsal this is only a warning.",
    why="A table that has stopped loading passes every test, and still gives wrong totals.",
    remedy="Restart the job that builds the table or loads its sources. If it loads rarely by"
    " design, raise `sandbox.max_stale_partitions` for it under `overrides`.",
)

RULES = (BUILD, CONTRACT_MISMATCH, DATA_TEST, PRODUCTION_GRAIN, STALE_DATA)


def finding(
    rule: RuleDoc,
    message: str,
    where: Location,
    name: str | None = None,
    severity: Severity = "error",
    evidence: tuple[str, ...] = (),
) -> Finding:
    return Finding(
        rule=rule.id,
        severity=severity,
        message=message,
        name=name,
        path=where.path,
        line=where.line,
        remedy=rule.remedy,
        evidence=evidence,
    )

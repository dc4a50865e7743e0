"""The static gate: a model's standards, judged from the manifest and its SQL alone."""

from certification_pipeline.gates.static import (
    declarations,
    incremental,
    queries,
    required_tests,
    sums,
)
from certification_pipeline.gates.static.gate import check, rules_to_mend, rules_under

__all__ = [
    "check",
    "declarations",
    "incremental",
    "queries",
    "required_tests",
    "rules_to_mend",
    "rules_under",
    "sums",
]

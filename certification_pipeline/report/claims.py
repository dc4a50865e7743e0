"""What a label can claim. Every sentence about what a label means is written from these."""

from collections.abc import Mapping
from typing import Literal, get_args

Claim = Literal[
    "standards",
    "names",
    "tickets",
    "data_tests",
    "unit_tests",
    "production_grain",
    "production_fresh",
    "production_tests",
    "reconciled",
    "closed_periods",
]
ClaimState = Literal["held", "broken", "unchecked"]
Claims = dict[Claim, ClaimState]

CLAIMS: tuple[Claim, ...] = get_args(Claim)

STATEMENTS: dict[Claim, str] = {
    "standards": "the code meets the standards",
    "names": "the names in its SQL agree with the catalog",
    "tickets": "every change cites a ticket",
    "data_tests": "its data tests pass on what the code makes of production's inputs",
    "unit_tests": "its unit tests pass",
    "production_grain": "the production table has rows and holds its grain",
    "production_fresh": "the production table is fresh",
    "production_tests": "the production table passes the data tests",
    "reconciled": "the production table is what the code gives",
    "closed_periods": "its closed periods are as they were closed",
}

GATE_CHECKS = {
    "static_gates": f"Checks that {STATEMENTS['standards']}.",
    "catalog": f"Checks that {STATEMENTS['names']}.",
    "sandbox": f"Checks that {STATEMENTS['data_tests']}, and looks at the production table.",
    "traceability": f"Checks that {STATEMENTS['tickets']}.",
}
"""Each gate's name and description in Dagster and DataHub."""

_OPENINGS: dict[ClaimState, str] = {
    "held": "The run showed that",
    "broken": "It is not so that",
    "unchecked": "The run did not check that",
}


def sentence(claims: Mapping[Claim, ClaimState], state: ClaimState) -> str:
    """One sentence about the claims in that state, or nothing if there is none."""
    said = [STATEMENTS[claim] for claim in CLAIMS if claims.get(claim, "unchecked") == state]
    if len(said) > 1:
        said[-1] = f"{'and' if state == 'held' else 'or'} {said[-1]}"
    return f"{_OPENINGS[state]} {'; '.join(said)}." if said else ""

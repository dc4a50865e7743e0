"""The data behind the sample project, and the mistakes that the demo makes in it."""

from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from pathlib import Path

import duckdb

_ACCRUALS = "models/marts/finance/fct_fee_accrual_daily.sql"


@dataclass(frozen=True)
class Mistake:
    path: str
    """Relative to the dbt project."""
    old: str
    new: str
    message: str
    """For its commit."""

    def apply(self, project_dir: Path) -> None:
        file = project_dir / self.path
        file.write_text(file.read_text("utf-8").replace(self.old, self.new), "utf-8")


FAN_OUT = Mistake(
    _ACCRUALS,
    old="tiered.basis_date < discounts.valid_to",
    new="tiered.basis_date <= discounts.valid_to",
    message="FIN-212: Apply a discount on its last day too",
)
"""On the day that one discount replaces another, both match and the fee accrues twice."""

LOWER_CAP = Mistake(
    "dbt_project.yml",
    old="largest_discount: 0.25",
    new="largest_discount: 0.15",
    message="FIN-214: Lower the largest discount",
)
"""Passes every test, and raises one client's fees."""

MISSPELLING = Mistake(
    _ACCRUALS,
    old="discounts.discount_rate",
    new="discounts.discount_rat",
    message="FIN-215: Tidy the discount lookup",
)
"""Compiles, because dbt does not look at column names."""


def load_sources(database: Path, today: date) -> None:
    """Write the raw tables, replacing any earlier ones. `dbt run` builds the rest from them."""
    with duckdb.connect(database) as connection:
        connection.execute("set variable today = ?", [today])
        connection.execute(files(__package__).joinpath("sources.sql").read_text("utf-8"))

"""Reservations against the daily budgets. What finished runs have billed counts as spent."""

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "certify_spending",
        Column("id", Text, primary_key=True),
        Column("budget", Text, nullable=False),
        Column("at", DateTime, nullable=False),
        Column("amount", BigInteger, nullable=False),
    )
    op.execute(
        "INSERT INTO certify_spending (id, budget, at, amount) "
        "SELECT run_id, 'bytes', at, bytes_billed FROM certify_events WHERE bytes_billed > 0"
    )

"""The first release's tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "certify_events",
        Column("subject", Text, primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("body", Text, nullable=False),
        Column("hash", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("at", DateTime, nullable=False),
        Column("run_id", Text),
        Column("failure_key", Text),
        Column("bytes_billed", BigInteger),
    )
    op.create_index("certify_events_by_run", "certify_events", ["run_id"])
    op.create_index("certify_events_by_failure", "certify_events", ["failure_key"])
    op.create_index("certify_events_by_time", "certify_events", ["kind", "at"])
    op.create_table(
        "certify_chains",
        Column("subject", Text, primary_key=True),
        Column("position", Integer, nullable=False),
        Column("hash", Text, nullable=False),
        Column("fold_version", Integer, nullable=False),
        Column("state", Text, nullable=False),
    )
    op.create_table(
        "certify_head",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("commit", Text, nullable=False),
        Column("seen_at", DateTime, nullable=False),
        Column("problem", Text),
        Column("fingerprints", Text, nullable=False),
    )
    op.create_table(
        "certify_samples",
        Column("digest", Text, primary_key=True),
        Column("rows", Text, nullable=False),
        Column("expires_at", DateTime, nullable=False),
    )
    op.create_index("certify_samples_by_expiry", "certify_samples", ["expires_at"])
    op.create_table(
        "certify_blobs",
        Column("name", Text, primary_key=True),
        Column("content", LargeBinary, nullable=False),
    )

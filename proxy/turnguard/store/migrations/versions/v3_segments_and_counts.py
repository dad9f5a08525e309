"""Moves contents from volumes to shared pieces, and adds counts, losses and limits."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text, false

from turnguard.store import tables
from turnguard.store.migrations.volumes import convert
from turnguard.store.old_records import backfill_records, drop_damaged_records, save_earlier_pruning

revision = "3"
down_revision = "2"

_NEW = ("pieces", "segments", "uses", "manifests", "unindexed", "losses", "limits")


def upgrade() -> None:
    connection = op.get_bind()
    op.drop_table("said")
    op.drop_table("volumes")
    op.drop_index("exchanges_to_index")
    op.rename_table("pieces", "old_pieces")
    for column in (
        Column("release", Text),
        Column("segment", BigInteger),
        Column("contents_lost", Text),
        Column("model", Text),
        Column("calls", Text),
        Column("would_block_built_in", Boolean, nullable=False, server_default=false()),
    ):
        op.add_column("exchanges", column)
    for column in tables.usage_columns():
        op.add_column("exchanges", column)
    op.add_column("findings", Column("issue", Text))
    op.create_index("findings_by_issue", "findings", ["issue", "time"])
    # A later format that changes one of these tables must first spell out today's form here.
    for name, table in tables.metadata.tables.items():
        if name in _NEW or name.endswith("_counts"):
            table.create(connection)
    tables.create_special_indexes(connection)

    save_earlier_pruning(connection)
    drop_damaged_records(connection)
    convert(connection)
    backfill_records(connection)

    op.drop_table("old_pieces")
    for name in ("volume", "contents", "indexed"):
        op.execute(f"ALTER TABLE exchanges DROP COLUMN {name}")
    op.drop_column("toolsets", "used")

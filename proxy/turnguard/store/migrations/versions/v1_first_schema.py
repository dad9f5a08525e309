"""The first schema."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "1"
down_revision = None

RowId = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "turns",
        Column("id", RowId, primary_key=True, autoincrement=False),
        Column("exchange", Text, nullable=False),
        Column("conversation", Text, nullable=False),
        Column("credential", Text, nullable=False),
        Column("question", Text, nullable=False),
        Column("tools", Text),
        Column("facts", Text, nullable=False),
    )
    op.create_table(
        "anchors",
        Column("anchor", BigInteger, primary_key=True),
        Column("context", BigInteger, primary_key=True),
        Column("facts", BigInteger, primary_key=True),
        Column("turn", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "toolsets",
        Column("key", Text, primary_key=True),
        Column("used", Double, nullable=False),
        Column("tools", LargeBinary, nullable=False),
    )
    op.create_table(
        "volumes",
        Column("id", RowId, primary_key=True, autoincrement=False),
        Column("written", Double, nullable=False),
        Column("bytes", BigInteger, nullable=False),
    )
    op.create_table(
        "pieces",
        Column("volume", BigInteger, primary_key=True),
        Column("id", Integer, primary_key=True),
        Column("parent", Integer),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "exchanges",
        Column("sequence", RowId, primary_key=True),
        Column("id", Text, nullable=False),
        Column("time", Double, nullable=False),
        Column("conversation", Text, nullable=False),
        Column("volume", BigInteger, nullable=False),
        Column("contents", Integer),
        Column("status", Integer),
        Column("action", Text, nullable=False),
        Column("verdict", Text),
        Column("link", Text),
        Column("flagged", Boolean, nullable=False),
        Column("would_block", Boolean, nullable=False),
        Column("words", Text, nullable=False),
        Column("record", LargeBinary, nullable=False),
        Index("exchanges_by_id", "id", unique=True),
        Index("exchanges_by_time", "time"),
        Index("exchanges_by_conversation", "conversation"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "findings",
        Column("exchange", Text, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("time", Double, nullable=False),
        Column("rule", Text),
        Column("severity", Text),
        Column("incident", Text),
        Index("findings_by_incident", "incident", "time"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "digest_keys",
        Column("fingerprint", Text, primary_key=True),
        Column("seen", Double, nullable=False),
    )

"""The current schema. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

SCHEMA_VERSION = "3"
# Only INTEGER makes a key SQLite's own row id, and there it is 64 bits wide.
RowId = BigInteger().with_variant(Integer, "sqlite")


_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
USAGE = (*_TOKENS, "cost", "unpriced")


def usage_columns() -> list[Column[Any]]:
    """`cost` is in dollars. It leaves out the requests that `unpriced` counts."""
    return [
        Column(name, Double if name == "cost" else BigInteger, nullable=False, server_default="0")
        for name in USAGE
    ]


metadata = MetaData()

# Alembic's version table, under a name that the user's own application does not use.
version = Table("turnguard_version", metadata, Column("version_num", Text, primary_key=True))

turns = Table(
    "turns",
    metadata,
    Column("id", RowId, primary_key=True, autoincrement=False),
    Column("exchange", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("credential", Text, nullable=False),
    Column("question", Text, nullable=False),
    Column("tools", Text),
    Column("facts", Text, nullable=False),
)

anchors = Table(
    "anchors",
    metadata,
    Column("anchor", BigInteger, primary_key=True),
    Column("context", BigInteger, primary_key=True),
    # Part of the key, so that responses with equal facts share a row.
    Column("facts", BigInteger, primary_key=True),
    Column("turn", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

toolsets = Table(
    "toolsets",
    metadata,
    Column("key", Text, primary_key=True),
    Column("tools", LargeBinary, nullable=False),
)

# `segments.py` explains the next four.
pieces = Table(
    "pieces",
    metadata,
    Column("id", RowId, primary_key=True),
    # Null once the piece has been rewritten.
    Column("digest", LargeBinary),
    Column("data", LargeBinary, nullable=False),
    Index("pieces_by_digest", "digest", unique=True),
)

segments = Table(
    "segments",
    metadata,
    Column("id", RowId, primary_key=True, autoincrement=False),
    Column("written", Double, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("flagged", Boolean, nullable=False),
    # The row outlives its contents, so that the writer knows not to store them all again.
    Column("evicted", Boolean, nullable=False),
)

uses = Table(
    "uses",
    metadata,
    Column("segment", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("piece", BigInteger, nullable=False),
    # The sequence number of the exchange that a search for the piece finds.
    Column("exchange", BigInteger),
    Index("uses_by_piece", "piece"),
    sqlite_with_rowid=False,
)

manifests = Table(
    "manifests",
    metadata,
    Column("exchange", RowId, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

# The documents that the search index does not hold yet.
unindexed = Table(
    "unindexed", metadata, Column("document", RowId, primary_key=True, autoincrement=False)
)

exchanges = Table(
    "exchanges",
    metadata,
    Column("sequence", RowId, primary_key=True),
    Column("id", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("status", Integer),
    Column("action", Text, nullable=False),
    Column("verdict", Text),
    Column("link", Text),
    Column("flagged", Boolean, nullable=False),
    Column("would_block", Boolean, nullable=False),
    Column("words", Text, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Column("outcome", Text, nullable=False, server_default="answered"),
    Column("tag", Text),
    # Only for a model request that was not checked: its path, without names and ids.
    Column("unchecked", Text),
    Column("cache_cause", Text),
    Column("cache_tokens", BigInteger),
    Column("release", Text),
    # Null for an exchange without contents. If it had some, `contents_lost` says why they are gone.
    Column("segment", BigInteger),
    Column("contents_lost", Text),
    Column("model", Text),
    # The names of the tools that its response calls, each between two newlines.
    Column("calls", Text),
    Column("would_block_built_in", Boolean, nullable=False, server_default=false()),
    *usage_columns(),
    Index("exchanges_by_id", "id", unique=True),
    Index("exchanges_by_time", "time"),
    Index("exchanges_by_conversation", "conversation"),
    # Pruning can empty the table, and `log --follow` must never see a number twice.
    sqlite_autoincrement=True,
)

findings = Table(
    "findings",
    metadata,
    Column("exchange", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("time", Double, nullable=False),
    # Null in the row for a failure, and in that for a cache miss.
    Column("rule", Text),
    Column("severity", Text),
    # Both null for a note that nobody needs to see. A cache miss has only an issue.
    Column("incident", Text),
    Column("issue", Text),
    Index("findings_by_incident", "incident", "time"),
    Index("findings_by_issue", "issue", "time"),
    sqlite_with_rowid=False,
)

digest_keys = Table(
    "digest_keys",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("seen", Double, nullable=False),
)


def _counts(name: str, *columns: Column[Any] | Index) -> Table:
    """Defines a table that `counts.py` fills."""
    return Table(
        name,
        metadata,
        Column("period", BigInteger, primary_key=True),
        Column("key", BigInteger, primary_key=True),
        Column("first", Double, nullable=False),
        Column("last", Double, nullable=False),
        Column("tag", Text),
        Column("release", Text),
        Column("requests", BigInteger, nullable=False),
        *columns,
        sqlite_with_rowid=False,
    )


request_counts = _counts(
    "request_counts",
    *(Column(name, Text) for name in ("model", "action", "outcome", "verdict", "link")),
    Column("status", Integer),
    Column("would_block", Boolean, nullable=False),
    Column("would_block_built_in", Boolean, nullable=False),
    Column("flagged", Boolean, nullable=False),
    Column("unchecked", Text),
    Column("cache_cause", Text),
    Column("cache_tokens", BigInteger, nullable=False),
    *usage_columns(),
)

long_request_counts = request_counts.to_metadata(metadata, name="long_request_counts")

rule_counts = _counts("rule_counts", *(Column(n, Text) for n in ("rule", "severity", "verdict")))

issue_counts = _counts("issue_counts", Column("issue", Text), Column("conversation", Text))

conversation_counts = _counts(
    "conversation_counts",
    Column("conversation", Text),
    *usage_columns(),
    Index("counts_by_conversation", "conversation"),
)

release_counts = _counts("release_counts")

issue_release_counts = _counts(
    "issue_release_counts",
    *(Column(name, Text) for name in ("issue", "rule", "subject", "source", "severity")),
)

losses = Table(
    "losses",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("first", Double, primary_key=True),
    Column("last", Double, nullable=False),
)

limits = Table(
    "limits",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
)

# Declared as an Index, these would load SQLAlchemy's PostgreSQL support at every start.
_PARTIAL_INDEXES = [
    "CREATE INDEX IF NOT EXISTS exchanges_by_tag ON exchanges (tag) WHERE tag IS NOT NULL",
    "CREATE INDEX exchanges_by_segment ON exchanges (segment) WHERE segment IS NOT NULL",
    "CREATE INDEX exchanges_by_flag ON exchanges (flagged, time)",
]

# Each engine has its own kind of search index. SQLite's keeps no second copy of the text.
_SEARCH_INDEX = {
    "sqlite": ["CREATE VIRTUAL TABLE said USING fts5(words, content='', tokenize=ascii)"],
    "postgresql": [
        "CREATE TABLE said (document BIGINT NOT NULL, words TSVECTOR NOT NULL)",
        "CREATE INDEX said_by_document ON said (document)",
        # The list of pending entries takes 4 MB by default, which a small cap would feel.
        "CREATE INDEX said_by_words ON said USING gin (words) WITH (gin_pending_list_limit = 512)",
    ],
}


def create_special_indexes(connection: Connection) -> None:
    for statement in _PARTIAL_INDEXES + _SEARCH_INDEX[connection.dialect.name]:
        connection.exec_driver_sql(statement)

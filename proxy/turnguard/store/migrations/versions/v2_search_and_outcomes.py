"""Adds outcomes, tags, cache misses and the search index, which is filled later.

It removes nothing, so a proxy of format 1 that is still running can go on writing.
"""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text, false

from turnguard.store.old_records import backfill_failures

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for column in (
        Column("outcome", Text, nullable=False, server_default="answered"),
        Column("tag", Text),
        Column("unchecked", Text),
        Column("cache_cause", Text),
        Column("cache_tokens", BigInteger),
        Column("indexed", Boolean, nullable=False, server_default=false()),
    ):
        op.add_column("exchanges", column)
    op.execute("CREATE INDEX exchanges_by_tag ON exchanges (tag) WHERE tag IS NOT NULL")
    op.execute("CREATE INDEX exchanges_to_index ON exchanges (sequence) WHERE NOT indexed")
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE said USING fts5(words, content='', tokenize=ascii)")
    else:
        op.execute("CREATE TABLE said (exchange BIGINT NOT NULL, words TSVECTOR NOT NULL)")
        op.execute("CREATE INDEX said_by_exchange ON said (exchange)")
        op.execute("CREATE INDEX said_by_words ON said USING gin (words)")
    backfill_failures(op.get_bind())

"""Stores that released versions wrote. Never regenerate one."""

import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine

from turnguard.store.database import FILE_NAME, store_url

FORMATS = Path(__file__).parent


def restore(dump, data_dir, store=None):
    data_dir.mkdir()
    with closing(sqlite3.connect(data_dir / FILE_NAME)) as connection:
        connection.executescript((FORMATS / dump).read_text())
    if store:
        _copy(*(create_engine(store_url(url, data_dir)) for url in (None, store)))


def _copy(source, target):
    """The rows of a SQLite store, into a PostgreSQL one of the same format."""
    dumped, made = MetaData(), MetaData()
    dumped.reflect(source)
    with source.connect() as reading, target.begin() as writing:
        config = Config(attributes={"connection": writing})
        config.set_main_option("script_location", "turnguard.store:migrations")
        command.upgrade(config, reading.scalar(dumped.tables["turnguard_version"].select()))
        made.reflect(writing)
        for table in dumped.tables.values():
            rows = reading.execute(table.select()).mappings().all()
            # Each engine has its own search index, which is built anew.
            if rows and not table.name.startswith(("turnguard_version", "said")):
                writing.execute(made.tables[table.name].insert(), rows)
        writing.exec_driver_sql("SELECT setval('exchanges_sequence_seq', 1000)")
        if "unindexed" in made.tables:
            writing.exec_driver_sql("SELECT setval('pieces_id_seq', 1000)")
            writing.exec_driver_sql(
                "INSERT INTO unindexed SELECT id FROM pieces UNION SELECT -sequence FROM exchanges "
                "ON CONFLICT DO NOTHING"
            )
    source.dispose()
    target.dispose()

"""Alembic's entry point. The caller owns the connection, its lock and its transaction."""

from alembic import context

from turnguard.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()

"""Alembic's entry point. The caller owns the connection, its lock and its transaction."""

from alembic import context

from turnguard.store.tables import version

context.configure(connection=context.config.attributes["connection"], version_table=version.name)
context.run_migrations()

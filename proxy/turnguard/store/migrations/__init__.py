"""Forward-only schema migrations. An empty store is made from `tables` directly."""

from sqlalchemy import Connection


def upgrade(connection: Connection) -> None:
    # Importing Alembic at start-up would add a fifth to its time, and 11 MB.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "turnguard.store:migrations")
    command.upgrade(config, "head")

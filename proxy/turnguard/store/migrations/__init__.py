"""Forward-only schema migrations. An empty store is made from `tables` directly."""

from sqlalchemy import Connection


def upgrade(connection: Connection) -> None:
    # Imported only now: Alembic would be a fifth of the start-up time and 11 MB.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "turnguard.store:migrations")
    command.upgrade(config, "head")

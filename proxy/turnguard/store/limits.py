"""The limits of a store. The store remembers them, and no command's defaults replace them."""

from typing import NamedTuple

from sqlalchemy import select

from turnguard.config.settings import Settings
from turnguard.store.database import Database, insert
from turnguard.store.tables import exchanges, limits


class Limits(NamedTuple):
    retention: float
    max_size: float


def chosen(settings: Settings) -> dict[str, float]:
    """Returns the limits that the user set explicitly."""
    values, defaults = ({n: getattr(s, n) for n in Limits._fields} for s in (settings, Settings()))
    return {n: value for n, value in values.items() if n in settings.given or value != defaults[n]}


def remembered(database: Database) -> dict[str, float]:
    return dict(iter(database.rows(limits.select())))


def remember(database: Database, settings: Settings, is_server: bool) -> None:
    """Saves the limits that were given, and the defaults for those that the store lacks.

    Stores of formats 1 and 2 remember no limits, and only `serve` can be assumed to know them.
    """
    with database.writing() as connection:
        is_empty = connection.scalar(select(exchanges.c.id).limit(1)) is None
        for name in Limits._fields:
            adding = insert(connection.dialect, limits).values(
                name=name, value=getattr(settings, name)
            )
            if name in chosen(settings):
                changes = {"value": adding.excluded.value}
                connection.execute(
                    adding.on_conflict_do_update(index_elements=["name"], set_=changes)
                )
            elif is_server or is_empty:
                connection.execute(adding.on_conflict_do_nothing())

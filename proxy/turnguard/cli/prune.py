import shutil
import sqlite3
import time
from contextlib import suppress
from typing import Any

import click
from sqlalchemy.exc import OperationalError

from turnguard.base.errors import UserError
from turnguard.base.words import counted
from turnguard.cli.options import STORE, with_help, with_settings
from turnguard.cli.records import nothing_stored, opened_store
from turnguard.config.settings import Settings
from turnguard.store import limits, retention
from turnguard.store.database import Database
from turnguard.store.filter import Filter
from turnguard.store.limits import Limits
from turnguard.store.losses import Loss, save_loss
from turnguard.store.reader import Reader

# With less free space than this, SQLite's write-ahead log of a deletion may not fit.
FULL_BYTES = 8 << 20


@with_help(
    retention="Delete older records.  [default: the store's own limit]",
    max_size="Shrink the store to this size.  [default: the store's own limit]",
)
@click.command()
@with_settings("retention", "max_size", *STORE)
def prune(settings: Settings) -> None:
    """Delete old records now.

    The proxy does this by itself while it serves. A limit given here applies once, and the store
    keeps its own. `--retention 0` deletes everything.
    """
    with opened_store(settings) as database:
        if not database.exists:
            return click.echo(nothing_stored(database))
        try:
            defaults = Limits(Settings().retention, Settings().max_size)
            own = defaults._replace(**limits.remembered(database))
            wanted = own._replace(**limits.chosen(settings))
            pruned = retention.prune(database, wanted, is_early=wanted.retention < own.retention)
        except (OperationalError, sqlite3.OperationalError):
            if database.file is None or shutil.disk_usage(database.file).free > FULL_BYTES:
                raise
            return _replace_store(database, settings)
        deleted, kept = counted(pruned.exchanges, "exchange"), Reader(database).count(Filter())
        without_contents = (
            f", {pruned.contents:,} of them now without contents" if pruned.contents else ""
        )
        return click.echo(f"Deleted {deleted}, and kept {kept:,}{without_contents}.")


def _replace_store(database: Database, settings: Settings) -> None:
    if settings.retention:
        raise UserError(
            "the disk is so full that SQLite cannot delete a part of the store. "
            "Free a few megabytes, or delete all of it with --retention 0."
        )
    own: dict[str, Any] = {}
    with suppress(OperationalError):
        own = {name: f"{value:f}" for name, value in limits.remembered(database).items()}
    database.delete_file()
    limits.remember(database, Settings(**own), is_server=True)
    with database.writing() as connection:
        save_loss(connection, Loss("uncounted", 0, time.time()))
    click.echo("The disk was full, so the store's file was deleted and a new one was begun.")

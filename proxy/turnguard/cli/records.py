"""What the commands that read the store have in common."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
from sqlalchemy.exc import DBAPIError

from turnguard.base.errors import UserError
from turnguard.base.output import inert, json_line
from turnguard.config.settings import Settings
from turnguard.store.database import Database, reason_of

tag_option = click.option(
    "--tag",
    metavar="TAG",
    callback=lambda _, __, tag: tag and inert(tag),
    help="Only requests sent with this x-turnguard-tag.",
)


@contextmanager
def opened_store(settings: Settings) -> Iterator[Database]:
    database = Database.of(settings)
    try:
        yield database
    except DBAPIError as error:
        raise UserError(f"cannot use the store {database.name}: {reason_of(error)}") from error
    finally:
        database.close()


def nothing_stored(database: Database) -> str:
    return f"No exchanges in {database.name} yet. Start `turnguard serve`, or try `turnguard demo`."


def print_json(value: object) -> None:
    sys.stdout.buffer.write(json_line(value))

"""Flags and helpers for the commands that read the store."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click
from sqlalchemy.exc import DBAPIError

from turnguard.base.errors import UserError
from turnguard.base.output import escape_controls, json_line
from turnguard.cli.options import Command
from turnguard.config.settings import Settings
from turnguard.config.units import parse_moment
from turnguard.config.values import nearest
from turnguard.store.counts import RELEASES
from turnguard.store.database import Database, reason_of
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader


def with_window(command: Command) -> Command:
    """Adds the flags that choose a tag, a release and a time, and passes them on as `where`."""

    @click.option("--tag", metavar="TAG", help="Only requests sent with this x-turnguard-tag.")
    @click.option("--release", metavar="NAME", help="Only those with this x-turnguard-release.")
    @click.option(
        "--since",
        metavar="TIME",
        callback=_moment,
        help="From so long ago (30m, 2h, 7d), or from an ISO date or time.",
    )
    @click.option(
        "--until", metavar="TIME", callback=_moment, help="Up to then, in the same forms."
    )
    @wraps(command)
    def run(
        tag: str | None,
        release: str | None,
        since: float | None,
        until: float | None,
        **others: Any,
    ) -> None:
        if since is not None and until is not None and until < since:
            raise click.UsageError("--until is earlier than --since.")
        tag, release = tag and escape_controls(tag), release and escape_controls(release)
        command(where=Filter(tag=tag, release=release, since=since, before=until), **others)

    return run


def _moment(_: click.Context, option: click.Parameter, value: str | None) -> float | None:
    try:
        return None if value is None else parse_moment(value, time.time(), option.name == "until")
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def warn_of_unknown_names(reader: Reader, where: Filter) -> bool:
    """Prints a warning and returns True if the store has never seen the filter's tag or release."""
    for kind, among in (("tag", Filter()), ("release", Filter(tag=where.tag))):
        name = getattr(where, kind)
        if name is None:
            continue
        known = [row[kind] or "" for row in reader.counts(RELEASES, among, (kind,))]
        if name not in known:
            whose = f" of {among.tag}" if among.tag else ""
            close = nearest(name, filter(None, known), cutoff=0)
            click.echo(
                escape_controls(f"turnguard: no request{whose} has the {kind} {name!r}{close}"),
                err=True,
            )
            return True
    return False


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

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import get_args

import click

from turnguard.base.output import escape_controls
from turnguard.base.record import Record, Verdict
from turnguard.cli.options import STORE, json_option, limit_option, with_settings
from turnguard.cli.records import (
    nothing_stored,
    opened_store,
    print_json,
    warn_of_unknown_names,
    with_window,
)
from turnguard.config.settings import Settings
from turnguard.explain.issues import find_issue_id
from turnguard.render.manual import require_rule
from turnguard.render.terminal.feed import Feed
from turnguard.render.terminal.listing import print_incidents
from turnguard.render.terminal.screen import Screen
from turnguard.store.filter import Filter
from turnguard.store.follow import Follower
from turnguard.store.reader import Reader

DEFAULT_LIMIT = 30
POLL_SECONDS = 0.25
# Indexing this many exchanges takes about a second.
NOTICEABLE_BACKLOG = 5000


@click.command()
@click.option("--all", "everything", is_flag=True, help="Healthy exchanges too.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing new ones.")
@click.option("--rule", "rule_id", metavar="ID", help="Only those with a finding of this rule.")
@click.option("--search", metavar="TEXT", default="", help="Those with this text, healthy or not.")
@click.option(
    "--verdict", type=click.Choice(get_args(Verdict)), help="Only those with this verdict."
)
@click.option("--conversation", metavar="ID", help="Only this one. The start of its id will do.")
@click.option("--issue", metavar="ID", help="Each exchange of this issue, from `turnguard issues`.")
@click.option(
    "--call", metavar="TOOL", help="Those whose response calls this tool, healthy or not."
)
@with_window
@limit_option(f"Only the newest N.  [default: {DEFAULT_LIMIT}; with --json, every match]")
@json_option
@with_settings(*STORE)
def log(
    settings: Settings,
    everything: bool,
    follow: bool,
    rule_id: str | None,
    search: str,
    verdict: str | None,
    conversation: str | None,
    issue: str | None,
    call: str | None,
    where: Filter,
    limit: int | None,
    as_json: bool,
) -> None:
    """List what went wrong, oldest first, or search what was said.

    That is every exchange with an error or a warning, and those that got no whole answer. One
    fault is shown once, with its count, and one issue no more than three times. --all, --issue
    and --json show each exchange.

    --search finds all of its words in messages, tool names, errors and ids. A word may be the
    start of a longer one, and "words in quotes" must stand together.
    """
    everything = everything or bool(search or issue or call)
    most = DEFAULT_LIMIT if limit is None else limit
    screen, stderr = Screen(), Screen(stderr=True)
    with opened_store(settings) as database:
        reader, feed = Reader(database), Feed(screen)
        warn_of_unknown_names(reader, where)
        where = replace(
            where,
            flagged=not everything,
            rule=require_rule(rule_id) if rule_id else None,
            verdict=verdict,
            issue=find_issue_id(reader, issue) if issue else None,
            call=call and escape_controls(call),
            conversation=reader.find_conversation(conversation) if conversation else None,
            search=search,
        )
        if search and (backlog := reader.search_backlog()) > NOTICEABLE_BACKLOG:
            stderr.line((f"Reading {backlog:,} exchanges that are not indexed yet.", "dim"))
        follower = Follower(reader, where) if follow else None

        def emit(records: Sequence[Record]) -> int:
            excerpts = {} if as_json else reader.excerpts([r["id"] for r in records], search)
            for record in records:
                if as_json:
                    print_json(record)
                else:
                    feed.add(record, excerpts.get(record["id"], ""))
                if follower:
                    follower.skip(record)
            return len(records)

        if as_json and limit is None:
            shown = sum(emit([record]) for record in reader.every(where))
        elif as_json or everything:
            shown = emit(reader.newest(where, most)[::-1])
        else:
            shown = print_incidents(screen, reader, where, most)

        if not reader.latest_sequence():
            stderr.line(nothing_stored(database))
        elif not as_json and not shown and limit != 0:
            stderr.line(
                "Nothing matches." + ("" if everything else " --all adds healthy exchanges.")
            )
        elif not as_json and limit is None and shown == most:
            stderr.line((f"These are the newest {most}. --limit shows more.", "dim"))

        with suppress(KeyboardInterrupt):
            while follower:
                emit(follower.poll())
                sys.stdout.flush()
                time.sleep(POLL_SECONDS)

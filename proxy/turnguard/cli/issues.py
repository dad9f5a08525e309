import sys

import click

from turnguard.cli.options import STORE, json_option, limit_option, with_settings
from turnguard.cli.records import (
    nothing_stored,
    opened_store,
    print_json,
    warn_of_unknown_names,
    with_window,
)
from turnguard.config.settings import Settings
from turnguard.explain.issues import list_issues, with_examples
from turnguard.render.terminal.issues import print_issues, print_uncounted
from turnguard.render.terminal.screen import Screen
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

DEFAULT_LIMIT = 20


@click.command()
@with_window
@click.option("--fail-on-new", is_flag=True, help="Exit with 1 if an issue is new or regressed.")
@limit_option(f"Only the N most pressing.  [default: {DEFAULT_LIMIT}; with --json, all]")
@json_option
@with_settings(*STORE)
def issues(
    settings: Settings, where: Filter, fail_on_new: bool, limit: int | None, as_json: bool
) -> None:
    """List each distinct fault once, across conversations, the most pressing first.

    An issue is what one change of code would fix: one tag, one rule or kind of failure, and one
    tool or field. Whether it is new, regressed, ongoing or gone follows from the releases that
    clients name in the x-turnguard-release header.
    """
    stderr = Screen(stderr=True)
    with opened_store(settings) as database:
        reader = Reader(database)
        is_mistyped = warn_of_unknown_names(reader, where)
        found = list_issues(reader, where)
        most = DEFAULT_LIMIT if limit is None and not as_json else limit
        shown = with_examples(reader, found[:most], where)
        if as_json:
            for issue in shown:
                print_json(issue.as_json())
        elif found:
            print_issues(Screen(), shown, found)
        elif not is_mistyped:
            has_traffic = reader.latest_sequence() or reader.losses(Filter())
            stderr.line("No issues." if has_traffic else nothing_stored(database))
        print_uncounted(stderr, reader.losses(where))
    if fail_on_new and (is_mistyped or any(issue.is_new for issue in found)):
        sys.exit(1)

import sys

import click

from turnguard.cli.options import STORE, json_option, with_settings
from turnguard.cli.records import (
    nothing_stored,
    opened_store,
    print_json,
    warn_of_unknown_names,
    with_window,
)
from turnguard.config.settings import Settings
from turnguard.explain.report import build_report
from turnguard.render.terminal.report import print_report
from turnguard.render.terminal.screen import Screen
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

# The report groups this many contradicted, and this many unexplained, exchanges by cause.
MAX_GROUPED = 1000


@click.command()
@with_window
@click.option("--check", is_flag=True, help="Exit with 1 unless blocking is safe.")
@json_option
@with_settings(*STORE)
def report(settings: Settings, where: Filter, check: bool, as_json: bool) -> None:
    """Count findings, tokens and cost, and say whether it is safe to block."""
    with opened_store(settings) as database:
        reader = Reader(database)
        warn_of_unknown_names(reader, where)
        built = build_report(reader, where, None if as_json else MAX_GROUPED)
        if as_json:
            print_json(built.as_json())
        elif built.requests or built.unchecked or built.losses:
            print_report(Screen(), built)
        elif reader.latest_sequence():
            click.echo("No checked request matches.")
        else:
            click.echo(nothing_stored(database))
    if check and not built.safe_to_block:
        sys.exit(1)

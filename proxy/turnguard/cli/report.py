import click

from turnguard.cli.options import STORE, json_option, since_option, with_settings
from turnguard.cli.records import nothing_stored, opened_store, print_json, tag_option
from turnguard.config.settings import Settings
from turnguard.explain.report import build_report
from turnguard.render.terminal.report import print_report
from turnguard.render.terminal.screen import Screen
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

# Of the contradicted, and of the unexplained. Enough to show what is common among them.
MOST_GROUPED = 1000


@click.command()
@tag_option
@since_option
@json_option
@with_settings(*STORE)
def report(settings: Settings, tag: str | None, since: float | None, as_json: bool) -> None:
    """Count findings by rule and verdict: is it safe to block?"""
    with opened_store(settings) as database:
        reader = Reader(database)
        built = build_report(
            reader, Filter(tag=tag, since=since), None if as_json else MOST_GROUPED
        )
        if as_json:
            print_json(built.as_json())
        elif built.requests or built.unchecked or built.losses:
            print_report(Screen(), built)
        elif reader.latest_sequence():
            click.echo("No checked request matches.")
        else:
            click.echo(nothing_stored(database))

import sys

import click

from turnguard.cli.options import STORE, with_settings
from turnguard.cli.records import opened_store
from turnguard.explain.recording import recording
from turnguard.settings import Settings
from turnguard.store.reader import Reader


@click.command()
@click.argument("id")
@click.option("--format", "form", type=click.Choice(["jsonl"]), default="jsonl")
@with_settings(*STORE)
def export(settings: Settings, id: str, form: str) -> None:
    """Print an exchange's conversation, redacted, for a bug report."""
    with opened_store(settings) as database:
        reader = Reader(database)
        sys.stdout.buffer.writelines(recording(reader, reader.find(id)))

import sys

import click

from turnguard.cli.options import STORE, with_settings
from turnguard.cli.records import opened_store
from turnguard.config.settings import Settings
from turnguard.explain.selection import select
from turnguard.store.reader import Reader


@click.command()
@click.argument("id")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "markdown", "html"]),
    default="jsonl",
    show_default=True,
    help="jsonl is for `turnguard check`; the others are for people.",
)
@click.option("--whole", is_flag=True, help="Every exchange, however large that gets.")
@click.option(
    "--minimal",
    is_flag=True,
    help="The smallest conversation with the same finding, and placeholders for all your text.",
)
@with_settings(*STORE)
def export(settings: Settings, id: str, form: str, whole: bool, minimal: bool) -> None:
    """Print an exchange's conversation, redacted, for a bug report.

    If the conversation is too large for that, only the exchanges that reproduce the finding are
    printed.

    Secrets are masked, but prompts and tool output are not: read it before you share it.
    For a public tracker, use --minimal.
    """
    if minimal and (whole or form != "jsonl"):
        raise click.UsageError("--minimal is JSON Lines for `turnguard check`, and is never whole.")
    # This is imported late, so that --help does not load the templates.
    from turnguard.render.exports import FORMATS

    with opened_store(settings) as database:
        reader = Reader(database, caches_contents=True)
        selection = select(reader, reader.find(id), whole)
        sys.stdout.buffer.writelines(
            FORMATS["minimal" if minimal else form].write(reader, selection)
        )
        if selection.note and not minimal:
            click.echo(f"turnguard: {selection.note}", err=True)

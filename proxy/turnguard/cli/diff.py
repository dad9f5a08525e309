import click

from turnguard.base.errors import UserError
from turnguard.cli.options import STORE, json_option, with_settings
from turnguard.cli.records import opened_store, print_json
from turnguard.config.settings import Settings
from turnguard.explain.history import History
from turnguard.render.terminal.diff import print_comparison
from turnguard.render.terminal.screen import Screen
from turnguard.store.reader import Reader


@click.command()
@click.argument("id")
@click.argument("against", required=False)
@json_option
@with_settings(*STORE)
def diff(settings: Settings, id: str, against: str | None, as_json: bool) -> None:
    """Say what the request ID changed in what was sent before.

    It is compared with the request that it continues, or with AGAINST. The echoed reply, the
    new turn and a moved cache marker are no change. The start of an id will do.
    """
    with opened_store(settings) as database:
        reader = Reader(database, caches_contents=True)
        record = reader.find(id)
        compared = History(reader).compare(record, reader.find(against) if against else None)
    # An empty list would say that nothing changed.
    if compared.note and (compared.against or record["parent"]):
        raise UserError(f"cannot compare {record['id']}: {compared.note}")
    if as_json:
        print_json(compared.as_json())
    else:
        print_comparison(Screen(), record, compared)

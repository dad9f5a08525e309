import click

from turnguard.base.record import incidents_of
from turnguard.cli.options import STORE, json_option, with_settings
from turnguard.cli.records import opened_store, print_json
from turnguard.config.settings import Settings
from turnguard.explain.exchange_view import ExchangeView, as_document
from turnguard.explain.usage import conversation_usage, exchange_usage
from turnguard.render.terminal.feed import MAX_FINDINGS
from turnguard.render.terminal.listing import recurrence
from turnguard.render.terminal.screen import Screen
from turnguard.render.terminal.show import print_exchange_view, print_usage
from turnguard.store.reader import Reader


@click.command()
@click.argument("id")
@json_option
@with_settings(*STORE)
def show(settings: Settings, id: str, as_json: bool) -> None:
    """Open one exchange at its offending block.

    ID comes from `turnguard log` or the x-turnguard-exchange header. Its start will do.
    """
    with opened_store(settings) as database:
        reader = Reader(database, caches_contents=True)
        record = reader.find(id)
        own = exchange_usage(reader, record["id"])
        whole = conversation_usage(reader, record["conversation"])
        if as_json:
            usage = {"tokens": own.as_json(), "conversation_tokens": whole.as_json()}
            return print_json(as_document(reader, record) | usage)
        incidents = map(reader.incident, incidents_of(record)[:MAX_FINDINGS])
        remarks = {incident.id: recurrence(incident) for incident in incidents if incident}
        print_exchange_view(screen := Screen(), ExchangeView(reader, record), remarks)
        return print_usage(screen, own, whole)

import asyncio
import secrets

import click
from sqlalchemy.exc import OperationalError

from turnguard.cli.options import STORE, with_settings
from turnguard.cli.records import opened_store
from turnguard.config.settings import Settings
from turnguard.pipeline.custom.loading import load_custom_rules
from turnguard.store.database import Database, reason_of

# A browser cannot open a wildcard address.
_REACHABLE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command()
@with_settings(
    *STORE, "rule_files", view_host="host", view_port="port", view_allowed_hosts="allow_host"
)
def view(settings: Settings) -> None:
    """Browse issues, incidents and conversations in a web viewer.

    It prints a link with a token, which every page needs. TURNGUARD_VIEW_TOKEN fixes the token.
    """
    if settings.rule_files:
        # The viewer loads custom rules only to show their pages.
        load_custom_rules(settings)
    with opened_store(settings) as database:
        _try_store(database)
        asyncio.run(_view(settings, database))


def _try_store(database: Database) -> None:
    """Raises if the store can never be read, but only warns if it is unreachable for now."""
    try:
        if database.exists:
            database.prepare()
    except OperationalError as error:
        reason = f"the store {database.name} does not answer yet: {reason_of(error)}"
        click.echo(f"turnguard: {reason}", err=True)


async def _view(settings: Settings, database: Database) -> None:
    # These are imported late, so that --help does not load the server and its templates.
    from yarl import URL

    from turnguard.base.listening import until_signalled
    from turnguard.viewer.app import running_viewer

    fixed = settings.view_token or ""
    token = fixed or secrets.token_urlsafe(24)
    address = (settings.view_host, settings.view_port)
    async with running_viewer(database, token, *address, settings.view_allowed_hosts) as url:
        if reachable := _REACHABLE.get(settings.view_host):
            url = str(URL(url).with_host(reachable))
        click.echo(f"Viewing {database.name}")
        # A fixed token outlives this process, and stdout may be a container's log.
        if fixed:
            click.echo(f"Open {url}/ and enter the token that you set (TURNGUARD_VIEW_TOKEN).")
        else:
            click.echo(f"Open {url}/?token={token}")
        await until_signalled()

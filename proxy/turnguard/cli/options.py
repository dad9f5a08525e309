"""Flags, made from the settings that they set."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from turnguard.config.settings import SETTINGS, SWITCH, load_settings
from turnguard.config.units import parse_duration

STORE = ("data_dir", "store")
POLICY = ("strict", "rule", "max_same_errors", "max_same_results")
PROXY = (
    *("upstream", "host", "port", "mode", *POLICY, "unsafe_fixes", "block_status"),
    *("redact_upstream", "sign_aws"),
    *("log_format", "outbound_proxy", "ca_file", "upstream_timeout", "grace", "cache_size"),
    *("max_round_trips", "max_open_time", *STORE, "store_content", "retention", "max_size"),
)

Command = Callable[..., None]


def with_settings(*names: str, **renamed: str) -> Callable[[Command], Command]:
    """Adds a flag for each setting, and passes the command the `Settings` as its first argument.

    `renamed` maps a setting to a flag of another name.
    """
    flags = {name: name for name in names} | renamed | {"config": "config"}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in flags}
            given = {name: value for name, value in values.items() if value not in (None, ())}
            command(load_settings(given), **arguments)

        for name, flag in reversed(flags.items()):
            run = _option(name, flag.replace("_", "-"))(run)  # type: ignore[assignment]
        return run

    return decorate


def _option(name: str, flag: str) -> Callable[[Command], Command]:
    setting = SETTINGS[name]
    kind, help, default = setting.metadata["kind"], setting.metadata["help"], setting.default
    if kind is SWITCH:
        help += f"  [default: {'on' if default else 'off'}]"
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=help)
    help += f"  [default: {default}]" if default else ""
    return click.option(f"--{flag}", name, metavar=kind.metavar, multiple=default == (), help=help)


def _moment(_: click.Context, __: click.Parameter, value: str | None) -> float | None:
    try:
        return None if value is None else time.time() - parse_duration(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


since_option = click.option(
    "--since", metavar="DURATION", callback=_moment, help="Only the last 30m, 2h, 7d and so on."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

"""Builds command-line flags from the definitions of the settings."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from turnguard.config.settings import SETTINGS, SWITCH, load_settings

STORE = ("data_dir", "store")
POLICY = ("strict", "rule", "rule_files", "rule_timeout", "max_same_errors", "max_same_results")
PROXY = (
    *("upstream", "host", "port", "mode", *POLICY, "unsafe_fixes", "block_status"),
    *("redact_upstream", "sign_aws"),
    *("log_format", "outbound_proxy", "ca_file", "upstream_timeout", "grace", "cache_size"),
    *("max_round_trips", "max_open_time", *STORE, "store_content", "retention", "max_size"),
)

# A flag that can be repeated is singular.
_FLAG_NAMES = {"rule_files": "rule_file"}

Command = Callable[..., None]


def with_settings(*names: str, **renamed: str) -> Callable[[Command], Command]:
    """Adds a flag for each setting, and passes the command the `Settings` as its first argument.

    `renamed` maps a setting to a flag of another name.
    """
    flags = {name: _FLAG_NAMES.get(name, name) for name in names} | renamed | {"config": "config"}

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


def with_help(**texts: str) -> Callable[[click.Command], click.Command]:
    """Replaces the help of the settings that mean something else to this command."""

    def decorate(command: click.Command) -> click.Command:
        for option in command.params:
            if isinstance(option, click.Option):
                option.help = texts.get(option.name or "", option.help)
        return command

    return decorate


def _option(name: str, flag: str) -> Callable[[Command], Command]:
    setting = SETTINGS[name]
    kind, help, default = setting.metadata["kind"], setting.metadata["help"], setting.default
    if kind is SWITCH:
        help += f"  [default: {'on' if default else 'off'}]"
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=help)
    help += f"  [default: {default}]" if default else ""
    return click.option(f"--{flag}", name, metavar=kind.metavar, multiple=default == (), help=help)


def limit_option(help: str) -> Callable[[Command], Command]:
    return click.option("--limit", "-n", metavar="N", type=click.IntRange(0, 2**31), help=help)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

"""The `turnguard` command. Each subcommand is one module, imported only when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module

import click

from turnguard.base.errors import UserError
from turnguard.base.output import escape_controls
from turnguard.base.process import GC_THRESHOLD

# The summaries are repeated here so that --help imports none of the commands.
COMMANDS = {
    "serve": "Run the proxy.",
    "run": "Run a command behind a proxy of its own.",
    "demo": "Watch broken tool turns being caught.",
    "issues": "List each distinct fault, and say which are new.",
    "log": "List what went wrong, or search what was said.",
    "show": "Open one exchange at the offending block.",
    "diff": "Say what a request changed in what was sent before.",
    "report": "Say whether blocking is safe, and what traffic cost.",
    "export": "Print a redacted conversation for a bug report.",
    "view": "Read the records in a browser.",
    "prune": "Delete old records now.",
    "check": "Check saved requests and sessions.",
    "fix": "Repair a saved request or session.",
    "mock": "Serve a strict stand-in for the API.",
    "rules": "List the rules, or show one rule's page.",
    "probe": "Try the rules against an API, with your own key.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except BrokenPipeError:
            # Click would exit with 1, which here means a broken turn.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"turnguard.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="turnguard")
def turnguard() -> None:
    """A transparent proxy that explains broken tool turns in Anthropic Messages API traffic.

    Start with `turnguard demo`. A setting comes from its flag, then from TURNGUARD_<NAME>,
    then from the TOML file that --config names.
    """
    if not gc.isenabled():
        # The command's modules are now imported and hold no garbage, so exempt them from
        # collection.
        gc.freeze()
        gc.enable()


def main() -> None:
    # A character that the locale lacks must not crash the command.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    gc.set_threshold(GC_THRESHOLD)
    gc.disable()
    # A last collection would only slow the exit.
    atexit.register(gc.freeze)
    try:
        turnguard()
    except UserError as error:
        click.echo(f"turnguard: {escape_controls(str(error))}", err=True)
        sys.exit(2)

"""`turnguard rules` prints with click where it can, because Rich is slow to import."""

import os
import shutil
import sys

import click

from turnguard.base.errors import UserError
from turnguard.cli.options import with_settings
from turnguard.config.settings import Settings
from turnguard.pipeline.custom.loading import load_custom_rules
from turnguard.pipeline.custom.pages import KNOWN_RULES, AnyRule
from turnguard.render.manual import grades, headings, no_such_rule, reference
from turnguard_rules import Severity

# A terminal this wide fits a rule's id, severity, fix and summary on one line.
WIDE = 130
COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}


@click.command()
@click.argument("id", required=False)
@click.option("--markdown", is_flag=True, help="Print the whole reference as Markdown.")
@with_settings("rule_files")
def rules(settings: Settings, id: str | None, markdown: bool) -> None:
    """List the rules, or show one rule's page."""
    load_custom_rules(settings)
    if id is not None and id not in KNOWN_RULES:
        raise UserError(no_such_rule(id))
    if id is not None:
        _print_page(KNOWN_RULES[id], markdown)
    elif markdown:
        click.echo(reference(), nl=False)
    else:
        _print_list()


def _print_page(rule: AnyRule, markdown: bool) -> None:
    _print(f"{click.style(rule.id, bold=True)} {_severity(rule)} {_fix(rule)}")
    if sys.stdout.isatty() and not markdown:
        from rich.markdown import Markdown

        from turnguard.render.terminal.screen import Screen

        Screen().console.print(Markdown(rule.page, code_theme="ansi_dark", hyperlinks=False))
    else:
        click.echo(rule.page)


def _print_list() -> None:
    width = max(map(len, KNOWN_RULES))
    is_narrow = sys.stdout.isatty() and shutil.get_terminal_size().columns < WIDE
    _print(click.style("`turnguard rules ID` shows a rule's page.", dim=True))
    for heading, group in headings().items():
        _print("\n" + click.style(heading, bold=True))
        for rule in group:
            row = f"  {rule.id:<{width}}  {_severity(rule, 7)}  {_fix(rule):<15}"
            if is_narrow:
                _print(row)
                _print(click.style(f"    {rule.summary}", dim=True))
            else:
                _print(f"{row}  {rule.summary}")


def _severity(rule: AnyRule, width: int = 0) -> str:
    return click.style(f"{rule.severity:<{width}}", fg=COLOURS[rule.severity], bold=True)


def _fix(rule: AnyRule) -> str:
    return f"{'/'.join(grades(rule))} fix" if grades(rule) else ""


def _print(line: str) -> None:
    click.echo(line.rstrip(), color=False if os.environ.get("NO_COLOR") else None)

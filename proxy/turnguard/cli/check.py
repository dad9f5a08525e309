import sys
from pathlib import Path

import click

from turnguard.base.output import json_line
from turnguard.base.process import collect_seldom
from turnguard.cli.options import POLICY, json_option, with_settings
from turnguard.cli.result_files import result_options, write_results
from turnguard.config.settings import Settings
from turnguard.files.checking import CheckedRequest, FileChecker
from turnguard.files.errors import BrokenFileError
from turnguard.files.names import STDIN
from turnguard.files.tally import CheckTotals
from turnguard.render.terminal import lint
from turnguard.render.terminal.screen import Screen


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@json_option
@result_options
@with_settings(*POLICY)
def check(
    settings: Settings,
    files: tuple[str, ...],
    as_json: bool,
    sarif: Path | None,
    junit: Path | None,
) -> None:
    """Check saved requests and sessions, with no proxy or key.

    A FILE holds a request, a list of messages, JSON Lines of either, a Claude Code session or
    its stream-json, a turnguard export, a vcrpy cassette, a HAR file, a Vercel AI SDK error or
    an MCP server's tools/list answer. It may also be a folder, the id of a Claude Code session,
    or - for stdin.

    Exits with 1 if block mode would block a request, and with 2 if a file cannot be read or
    none holds a request.
    """
    collect_seldom()
    screen, stderr = Screen(), Screen(stderr=True)
    checker = FileChecker(settings)
    tally, results = CheckTotals(), None
    if sarif or junit:
        from turnguard.render.file_results import FileResults

        results = FileResults(checker)
    for file, outcome in (each for name in files for each in checker.check_argument(name)):
        tally.add(outcome)
        if results:
            results.add_outcome(file, outcome)
        if isinstance(outcome, BrokenFileError):
            lint.print_complaint(stderr, shown_name(file), outcome, checker.redactor)
        elif isinstance(outcome, CheckedRequest) and as_json:
            sys.stdout.buffer.write(json_line(_as_json(file, outcome)))
        elif isinstance(outcome, CheckedRequest):
            lint.print_result(screen, shown_name(file), outcome)
            tally.add_cache_miss(shown_name(file), outcome)
    if tally.kinds and not as_json:
        lint.print_cache_misses(screen, tally)
        screen.line((lint.summary(tally), "bold"))
    lint.print_unchecked(stderr if as_json or not tally.kinds else screen, tally)
    if results:
        write_results(results, sarif, junit)
    sys.exit(tally.status)


def shown_name(file: str) -> str:
    return "<stdin>" if file == STDIN else click.format_filename(file)


def _as_json(file: str, result: CheckedRequest) -> object:
    return {
        "file": click.format_filename(file),
        "line": result.line(),
        "request": result.number,
        "findings": list(map(result.finding_json, result.replayed.findings)),
        "rejection": result.rejection_json(),
        "cache_miss": result.cache_miss,
    }

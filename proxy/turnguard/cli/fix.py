import sys

import click

from turnguard.base.process import collect_seldom
from turnguard.base.words import counted
from turnguard.cli.check import shown_name
from turnguard.cli.options import with_settings
from turnguard.config.settings import Settings
from turnguard.files.checking import CheckedRequest, FileChecker, opened
from turnguard.files.errors import BrokenFileError, NoRequestError
from turnguard.files.fixing import FixedFile, fix_file
from turnguard.files.names import STDIN, files_in, is_folder, resolve_session_id
from turnguard.files.saving import replace_file
from turnguard.files.tally import CheckTotals
from turnguard.files.text import read_whole
from turnguard.render.terminal import lint
from turnguard.render.terminal.repair import print_diff, print_edits
from turnguard.render.terminal.screen import Screen
from turnguard_rules import Severity


@click.command()
@click.argument("file")
@click.option("--unsafe", is_flag=True, help="Also make fixes that drop or add content.")
@click.option("--diff", is_flag=True, help="Print what changes, in place of the file.")
@click.option("--write", is_flag=True, help="Replace the file, and keep a backup beside it.")
@with_settings("rule", "rule_files")
def fix(settings: Settings, file: str, unsafe: bool, diff: bool, write: bool) -> None:
    """Repair a saved request or session.

    FILE is any JSON that `check` reads, the id of a Claude Code session, or - for stdin. The
    repaired file goes to stdout, secrets and all, and the edits to stderr. With --diff or
    --write it may be a folder.

    Exits with 1 if an error is left or the conversation still ends in a recorded rejection, and
    with 2 if a file cannot be read or written.
    """
    file = resolve_session_id(file)
    if write and file == STDIN:
        raise click.UsageError("--write needs a file, not stdin.")
    if is_folder(file) and not (write or diff):
        raise click.UsageError("A folder needs --diff or --write.")
    collect_seldom()
    checker, screen = FileChecker(settings), Screen(stderr=True)
    statuses = []
    for each in files_in(file):
        name = shown_name(each)
        try:
            with opened(each) as source:
                data = read_whole(source)
            fixed = fix_file(data, checker, unsafe)
            backup = replace_file(each, data, fixed.data) if write and fixed.data != data else None
        except BrokenFileError as error:
            if error.is_failure:
                lint.print_complaint(screen, name, error, checker.redactor)
                statuses.append(2)
            continue
        if diff:
            print_diff(Screen(), name, fixed.repaired)
        elif not write:
            sys.stdout.buffer.write(fixed.data)
            sys.stdout.buffer.flush()
        statuses.append(_report(screen, name, fixed, checker, is_done=write or not diff))
        if not unsafe and fixed.unsafe_fixes:
            more = counted(fixed.unsafe_fixes, "more fault")
            screen.line(f"--unsafe would fix {more}, by dropping or adding content.")
        if backup:
            screen.line(f"The original is kept as {click.format_filename(backup)}.")
    if not statuses:
        lint.print_complaint(screen, shown_name(file), NoRequestError(), checker.redactor)
    sys.exit(max(statuses, default=2))


def _report(
    screen: Screen, name: str, fixed: FixedFile, checker: FileChecker, is_done: bool
) -> int:
    """Returns the exit status."""
    for repaired in fixed.repaired:
        print_edits(screen, name, repaired)
        lint.print_unplaced_answer(screen, repaired.result)
    left = CheckTotals()
    for outcome in fixed.left:
        left.add(outcome)
        if isinstance(outcome, CheckedRequest):
            lint.print_result(screen, name, outcome)
        elif isinstance(outcome, BrokenFileError):
            lint.print_complaint(screen, name, outcome, checker.redactor)
    lint.print_unchecked(screen, left)
    made = sum(len(repaired.repair.edits) for repaired in fixed.repaired)
    done = (
        f"{'fixed' if is_done else 'would fix'} {counted(made, 'fault')}" if made else "unchanged"
    )
    rest = lint.findings_of(left)
    screen.line((f"{name}: {done}. {f'Left: {rest}.' if rest else 'No fault is left.'}", "bold"))
    return 1 if left.severities[Severity.ERROR] or fixed.ends_in_rejection else 0

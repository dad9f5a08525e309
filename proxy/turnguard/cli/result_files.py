"""The --sarif and --junit flags. Nothing that writes the files is loaded until one is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from turnguard.base.errors import UserError
from turnguard.cli.options import Command

if TYPE_CHECKING:
    from turnguard.render.results import Results

# Each format has a name, and a marker that appears near the start of its files.
_FORMATS = {"sarif": ("SARIF 2.1.0", b"sarif-"), "junit": ("JUnit XML", b"<testsuite")}
_START_BYTES = 1024
_FILE = click.Path(dir_okay=False, writable=True)


def result_options(command: Command) -> Command:
    for flag, (name, _) in reversed(_FORMATS.items()):
        help = f"Also write the findings to FILE, as {name}."
        command = click.option(f"--{flag}", type=_FILE, callback=_prepare, help=help)(command)
    return command


def write_results(results: "Results", sarif: Path | None, junit: Path | None) -> None:
    from turnguard.render.junit import junit as as_junit
    from turnguard.render.sarif import sarif as as_sarif

    for path, render in ((sarif, as_sarif), (junit, as_junit)):
        if path:
            with _writing(path):
                path.write_bytes(render(results))


def _prepare(context: click.Context, option: click.Parameter, value: str | None) -> Path | None:
    """Checks that the file can be written, so that the command fails before a long run."""
    if value is None:
        return None
    if not value or value.startswith("-"):
        raise click.BadParameter("it needs the name of a file")
    path, (name, mark) = Path(value).expanduser(), _FORMATS[option.name or ""]
    if path in context.params.values():
        raise click.BadParameter("each format needs a file of its own")
    with _writing(path):
        # In `--junit cassettes/*`, the first cassette would be taken as the file to overwrite.
        if path.is_file():
            with path.open("rb") as file:
                if (start := file.read(_START_BYTES)) and mark not in start:
                    raise UserError(f"{path} exists and is not {name}, so it is not written over")
        elif not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            path.resolve().unlink()
    return path


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error

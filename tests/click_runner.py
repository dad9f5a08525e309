"""Runs a command in this process, with stderr apart on every version of click."""

from inspect import signature

from click.testing import CliRunner

from turnguard.cli import turnguard

# Before 8.2, click mixes the two streams unless it is told not to.
_APART = {"mix_stderr": False} if "mix_stderr" in signature(CliRunner).parameters else {}


def invoke(*arguments, **options):
    words = list(map(str, arguments))
    return CliRunner(**_APART).invoke(turnguard, words, catch_exceptions=False, **options)

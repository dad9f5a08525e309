"""A worker process: it loads the rule files, and then runs one rule on one body at a time."""

import faulthandler
import inspect
import json
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from turnguard.pipeline.custom.jobs import LOAD_SECONDS, STOP_SECONDS, RuleJob, Setup
from turnguard.pipeline.custom.problems import NotAProblemError, problems_of
from turnguard_rules.checks.custom import CustomRule


class TimeIsUp(BaseException):
    """Not an Exception, which a rule's own `except` could swallow."""


def serve(pipe: socket.socket) -> None:
    """Runs until the other end is closed."""

    def reply(answer: dict[str, Any]) -> None:
        pipe.sendall(json.dumps(answer).encode() + b"\n")

    with pipe.makefile("rb") as questions, suppress(EOFError, OSError):
        setup: Setup = pickle.load(questions)
        sys.path[:] = setup.import_path
        rules: dict[str, CustomRule] = {}
        for number, (path, source) in enumerate(setup.sources):
            if error := _load(f"turnguard_rule_file_{number}", path, source, rules):
                return reply({"error": f"cannot load the rule file {path}: {error}"})
        reply({"rules": [(r.id, r.severity, inspect.getdoc(r.find) or "") for r in rules.values()]})
        while True:
            job: RuleJob = pickle.load(questions)
            reply(_run(rules[job.rule], job, setup))


def _load(name: str, path: str, source: bytes, rules: dict[str, CustomRule]) -> str:
    """Adds the file's rules to `rules`, or says why it cannot."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    try:
        with _time_limit(LOAD_SECONDS - 2 * STOP_SECONDS):
            exec(compile(source, path, "exec"), vars(module))
    except SyntaxError as error:
        return f"{error.msg} at {Path(error.filename or path).name}:{error.lineno}"
    except BaseException as error:  # noqa: BLE001 - sys.exit too
        words = str(error).partition("\n")[0]
        return f"{type(error).__name__}{_place(error, [path])}{words and ': '}{words}"
    found = [value for value in vars(module).values() if isinstance(value, CustomRule)]
    for rule in found:
        if rules.setdefault(rule.id, rule) is not rule:
            return f"two rules have the id {rule.id}"
    return "" if found else "it has no function with @custom_rule"


def _run(rule: CustomRule, job: RuleJob, setup: Setup) -> dict[str, Any]:
    files = [path for path, _ in setup.sources]
    try:
        with _time_limit(setup.timeout):
            return {"problems": problems_of(rule, job)}
    except TimeIsUp:
        return {"error": f"took longer than rule_timeout ({setup.timeout:g}s)", "hung": True}
    except NotAProblemError as error:
        return {"error": str(error)}
    except BaseException as error:  # noqa: BLE001 - sys.exit too
        # Its message could quote the request.
        return {"error": f"raised {type(error).__name__}{_place(error, files)}"}


def _place(error: BaseException, files: list[str]) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    return f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise TimeIsUp

    # If the rule does not stop and the parent has died, nobody else would end this process.
    faulthandler.dump_traceback_later(seconds + 2 * STOP_SECONDS, exit=True, file=2)
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    # A service manager signals every process at once, while the proxy still has requests to check.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pipe = socket.socket(fileno=int(sys.argv[1]))
    pipe.set_inheritable(False)
    pipe.setblocking(True)
    serve(pipe)
    # A plain exit would wait for any thread that a rule has started.
    os._exit(0)

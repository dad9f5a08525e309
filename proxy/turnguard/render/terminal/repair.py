"""The output of `turnguard fix`: its edits, and their diff."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

from turnguard.base.output import escape_controls
from turnguard.explain.values import pretty
from turnguard.files.fixing import RepairedRequest
from turnguard.render.terminal.screen import Screen
from turnguard_rules.history.sequences import differences
from turnguard_rules.model.edit import Safety
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object

_SAFETY_STYLES = {Safety.SAFE: "green", Safety.UNSAFE: "yellow"}
_DIFF_STYLES = {"-": "red", "+": "green", "@": "cyan"}
_FILE_HEADERS = 2


def print_edits(screen: Screen, file: str, repaired: RepairedRequest) -> None:
    result = repaired.result
    for edit in repaired.repair.edits:
        screen.line(
            (f"{file}:{result.line(edit.path)}: ", "bold"),
            (f"fixed ({edit.safety})", _SAFETY_STYLES[edit.safety]),
            (f" {edit.rule}", "bold"),
            f" at {result.location(edit.path)}",
        )
        screen.line(result.replayed.redactor.text(edit.summary), indent=2)
        screen.line()


def print_diff(screen: Screen, file: str, repaired: list[RepairedRequest]) -> None:
    """Prints a diff of masked, indented messages, since a session's line can be a megabyte long."""
    lines = [line for each in repaired for line in _diff(each)]
    for line in [f"--- {file}", f"+++ {file} (fixed)", *lines] if lines else ():
        screen.line((escape_controls(line), _DIFF_STYLES.get(line[0], "")))


def _diff(repaired: RepairedRequest) -> Iterator[str]:
    result = repaired.result

    def written(parts: list[tuple[Path, Json]]) -> list[str]:
        # Mask each part under its own field, since the path is what tells a signature from a
        # secret.
        masked = (result.replayed.redactor.json(_alone(*part)) for part in parts)
        shown = (as_object(whole).get("messages", [whole])[0] for whole in masked)
        return [line for value in shown for line in pretty(value).split("\n")]

    old, new = _parts(repaired.repair.original), _parts(repaired.repair.request)
    for removed, added in differences(*([id(value) for _, value in parts] for parts in (old, new))):
        path = old[min(removed.start, len(old) - 1)][0]
        place = f" {result.location(path)}, line {result.line(path)}"
        sides = written([old[n] for n in removed]), written([new[n] for n in added])
        for line in islice(unified_diff(*sides, lineterm=""), _FILE_HEADERS, None):
            yield line + place if line.startswith("@@") else line


def _parts(request: Object) -> list[tuple[Path, Json]]:
    fields: list[tuple[Path, Json]] = [((k,), v) for k, v in request.items() if k != "messages"]
    return fields + [(("messages", n), m) for n, m in enumerate(as_list(request.get("messages")))]


def _alone(path: Path, value: Json) -> Object:
    return {"messages": [value]} if path[0] == "messages" else {str(path[0]): value}

from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Object, as_object


@rule("lone-surrogate", Severity.ERROR, Needs.UNREADABLE, Scope.ANYWHERE, claude_only=True)
def lone_surrogate(check: RuleContext) -> Iterator[Problem]:
    """A string holds half of a character.

    ## Why it matters
    JavaScript, Java and C# count an emoji as two units. Text cut to a length can end between
    them, and the API then refuses the whole body as invalid JSON, naming only a column. Once
    such a tool result is in the history, every later request fails.

    ## Bad
    ```json
    {"messages": [{"role": "user", "content": "Lamps \\ud83d"}]}
    ```

    ## Good
    ```json
    {"messages": [{"role": "user", "content": "Lamps \\ud83d\\udca1"}]}
    ```

    ## Fix
    - Unsafe: each one becomes U+FFFD, except in signed thinking.

    ## Evidence
    - [anthropics/claude-code#56064](https://github.com/anthropics/claude-code/issues/56064)
    """
    body = check.unreadable.sanitized
    for path in check.unreadable.surrogates:
        holder = "This string" if isinstance(value_at(body, path), str) else "A key of this object"
        yield Problem(
            # Other code assumes that a path into `messages` continues with an integer index.
            path[:1] if path[:1] == ("messages",) and as_object(body["messages"]) else path,
            f"{holder} holds a lone surrogate: half of a character, such as a cut emoji.",
            "Cut text at whole characters. In JavaScript, call toWellFormed() on it.",
            fix=_fix(body, path),
        )


def _fix(body: Object, path: Path) -> Fix | None:
    if not path or as_object(value_at(body, path[:-1])).get("signature"):
        return None
    edit = Replace(path, value_at(body, path))
    return Fix(Safety.UNSAFE, "Replaced half of a character with U+FFFD.", [edit])

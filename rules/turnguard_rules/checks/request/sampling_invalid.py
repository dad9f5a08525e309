from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import Object

VERSION_WITHOUT_SAMPLING = "2026-10-21"
# Older clients send this for "not set".
_UNSET = -1


@rule("sampling-invalid", Severity.ERROR, claude_only=True)
def sampling_invalid(check: RuleContext) -> Iterator[Problem]:
    """A sampling setting is out of range, or gone from this version of the API.

    ## Why it matters
    `temperature` runs from 0 to 1 here, and to 2 at other providers. Under `anthropic-version:
    2026-10-21`, which current SDKs send, the docs allow no `temperature`, `top_p` or `top_k` at
    all. That is a warning, as no recorded refusal confirms it.

    ## Bad
    ```json
    {"temperature": 1.5, "messages": [{"role": "user", "content": "Name a lamp."}]}
    ```

    ## Good
    ```json
    {"temperature": 0.75, "messages": [{"role": "user", "content": "Name a lamp."}]}
    ```

    ## Evidence
    - [Versions](https://platform.claude.com/docs/en/api/versioning)
    """
    headers = check.request.headers
    for field, value in sampling_fields(check.request.fields).items():
        if field == "temperature" and not 0 <= value <= 1:
            yield Problem(
                (field,),
                f"temperature is {value}, and the API takes 0 to 1.",
                "Scale it to that range, or leave it out.",
                subject=field,
            )
        elif headers and headers.version == VERSION_WITHOUT_SAMPLING:
            yield Problem(
                (field,),
                f"Version {VERSION_WITHOUT_SAMPLING} of the API has no {field}.",
                "Leave it out, or send anthropic-version: 2023-06-01.",
                Severity.WARNING,
                subject=field,
            )


def sampling_fields(body: Object) -> dict[str, float]:
    return {
        field: body[field]
        for field in ("temperature", "top_p", "top_k")
        if field in body and isinstance(body[field], int | float) and body[field] != _UNSET
    }

from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, rule, skip_if_passed
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.schemas import Schema, strict_schemas
from turnguard_rules.model.shape import as_list, as_object, as_text

# The API's documented totals for one request.
MAX_STRICT_TOOLS = 20
MAX_OPTIONAL = 24
MAX_UNIONS = 16


@rule("strict-schema-limit", Severity.ERROR, claude_only=True)
@skip_if_passed
def strict_schema_limit(check: RuleContext) -> Iterator[Problem]:
    """The strict schemas together pass one of the API's totals.

    ## Why it matters
    One request may have 20 strict tools. Those and the output format may have 24 optional
    parameters between them, and 16 that are unions: an `anyOf`, or a list of types. The API
    gives only the total, so the finding points at the schema that has the most. Deferred tools
    are not counted, and a schema that is referred to twice is counted once.

    ## Bad
    ```json
    {"tools": [{"name": "order", "strict": true, "input_schema": {
       "type": "object", "additionalProperties": false, "properties": {
         "a": {"type": "string"}, "b": {"type": "string"}, "c": {"type": "string"},
         "d": {"type": "string"}, "e": {"type": "string"}, "f": {"type": "string"},
         "g": {"type": "string"}, "h": {"type": "string"}, "i": {"type": "string"},
         "j": {"type": "string"}, "k": {"type": "string"}, "l": {"type": "string"},
         "m": {"type": "string"}, "n": {"type": "string"}, "o": {"type": "string"},
         "p": {"type": "string"}, "q": {"type": "string"}, "r": {"type": "string"},
         "s": {"type": "string"}, "t": {"type": "string"}, "u": {"type": "string"},
         "v": {"type": "string"}, "w": {"type": "string"}, "x": {"type": "string"},
         "y": {"type": "string"}}}}],
     "messages": [{"role": "user", "content": "Order two lamps."}]}
    ```

    ## Good
    ```json
    {"tools": [{"name": "order", "strict": true, "input_schema": {
       "type": "object", "additionalProperties": false, "required": ["a"], "properties": {
         "a": {"type": "string"}, "b": {"type": "integer"}}}}],
     "messages": [{"role": "user", "content": "Order two lamps."}]}
    ```

    ## Evidence
    - [Schema rules](https://platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules)
    - [elie222/inbox-zero#2323](https://github.com/elie222/inbox-zero/issues/2323)
    """
    strict = strict_schemas(check.request.fields)
    schemas = [schema for schema in strict if not as_object(schema.tool).get("defer_loading")]
    tools = [schema for schema in schemas if schema.tool]
    if len(tools) > MAX_STRICT_TOOLS:
        yield Problem(
            (*tools[MAX_STRICT_TOOLS].path[:-1], "strict"),
            f"{len(tools)} tools are strict, and the API allows {MAX_STRICT_TOOLS}.",
            "Keep `strict` for the tools where a wrong input does harm.",
            subject="tools",
        )
    totals = (
        ("optional parameters", MAX_OPTIONAL, "List more of them in `required`"),
        ("parameters with a union type", MAX_UNIONS, "Give more of them one type"),
    )
    by_total = zip(*map(_counts, schemas), strict=True)
    for (what, most, advice), counts in zip(totals, by_total, strict=False):
        if sum(counts) > most:
            largest = schemas[counts.index(max(counts))]
            yield Problem(
                largest.path,
                f"The strict schemas have {sum(counts)} {what}, and the API allows {most}. "
                f"{max(counts)} of them are in {largest.owner}.",
                f"{advice}, or make fewer tools strict.",
                subject=what,
            )


def _counts(schema: Schema) -> tuple[int, int]:
    """Returns the number of optional parameters and the number of unions in the schema."""
    optional = unions = 0
    for subschema in schema.subschemas():
        parameters = as_object(subschema.keywords.get("properties"))
        required = map(as_text, as_list(subschema.keywords.get("required")))
        optional += len(parameters.keys() - required)
        for parameter in map(as_object, parameters.values()):
            unions += len(as_list(parameter.get("anyOf") or parameter.get("type"))) > 1
    return optional, unions

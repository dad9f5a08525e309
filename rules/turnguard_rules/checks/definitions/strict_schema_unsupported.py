import re
from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, rule, skip_if_passed
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.schemas import Subschema, strict_schemas
from turnguard_rules.model.shape import Object, as_list, as_text

_IN_WORDS = "Remove it, state it in the description, and check it in your own code."
_UNSUPPORTED = {
    "oneOf": "Use anyOf.",
    **dict.fromkeys(("not", "minimum", "maximum", "multipleOf", "maxItems"), _IN_WORDS),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum", "uniqueItems"), _IN_WORDS),
    **dict.fromkeys(("minLength", "maxLength"), _IN_WORDS),
}
_CONTESTED = ("minLength", "maxLength")
# Other escapes and character classes are consumed too, so that nothing inside them is flagged.
_REGEX_TOKEN = re.compile(r"(\\[1-9bB]|\(\?<?[=!])|\\.|\[(?:\\.|[^\]\\])*+")


@rule("strict-schema-unsupported", Severity.ERROR, claude_only=True)
@skip_if_passed
def strict_schema_unsupported(check: RuleContext) -> Iterator[Problem]:
    """A strict tool or the output format uses JSON Schema that the API cannot enforce.

    ## Why it matters
    These schemas are compiled to a grammar, which knows only part of JSON Schema. Every object
    must set `additionalProperties` to `false`. The API refuses `oneOf`, `not`, bounds on
    numbers and arrays, `anyOf` beside `type`, objects in an `enum`, a circular or external
    `$ref`, and a `pattern` with lookaround, a backreference or a word boundary. `minLength` and
    `maxLength` are warnings: the docs refuse them, and users report both answers. A tool that
    is not strict may use all of these.

    ## Bad
    ```json
    {"output_config": {"format": {"type": "json_schema", "schema": {
       "type": "object", "properties": {"count": {"type": "integer"}}}}},
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Good
    ```json
    {"output_config": {"format": {"type": "json_schema", "schema": {
       "type": "object", "properties": {"count": {"type": "integer"}},
       "additionalProperties": false}}},
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Evidence
    - [Schema rules](https://platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules)
    - [laravel/ai#715](https://github.com/laravel/ai/issues/715)
    - [The GenSync-JSON recordings of maruel/genai](https://github.com/maruel/genai)
    """
    for schema in strict_schemas(check.request.fields):
        for subschema in schema.subschemas():
            for keyword, what, hint in _faults(subschema):
                yield Problem(
                    (*subschema.path, keyword) if keyword else subschema.path,
                    f"The schema of {schema.owner} is strict, so it cannot have {what}.",
                    hint,
                    Severity.WARNING if keyword in _CONTESTED else None,
                    subject=schema.owner,
                )


def _faults(subschema: Subschema) -> Iterator[tuple[str, str, str]]:
    """Yields the keyword (if any), a description and a hint for each unsupported feature."""
    has = subschema.keywords
    if subschema.is_cycle:
        yield "$ref", "a circular $ref", "Write out as many levels as you need."
    if is_open_object(has):
        yield (
            "additionalProperties" if "additionalProperties" in has else "",
            "an object that allows other keys",
            'Set "additionalProperties": false on it, and list its keys in `properties`.',
        )
    for keyword, value in has.items():
        if keyword in _UNSUPPORTED and value is not None and value is not False:
            yield keyword, keyword, _UNSUPPORTED[keyword]
    if has.get("minItems") not in (None, 0, 1):
        yield "minItems", "a minItems above 1", _IN_WORDS
    if has.get("anyOf") and (has.get("type") or has.get("properties")):
        yield "anyOf", "anyOf beside type or properties", "Move those into each branch."
    if any(isinstance(value, dict | list) for value in as_list(has.get("enum"))):
        yield "enum", "objects or arrays in an enum", "Use anyOf, with a schema for each."
    if as_text(has.get("$ref"))[:1] not in ("", "#"):
        yield "$ref", "an external $ref", "Copy that schema into $defs."
    if any(_REGEX_TOKEN.findall(as_text(has.get("pattern")))):
        yield "pattern", "lookaround, a backreference or a word boundary in a pattern", _IN_WORDS


def is_open_object(keywords: Object) -> bool:
    kind = keywords.get("type")
    # A schema with `$ref` is skipped: its target may close the object, and is checked separately.
    is_object = (kind == "object" or "object" in as_list(kind)) and "$ref" not in keywords
    return is_object and keywords.get("additionalProperties") is not False

"""Generates a value that fits a JSON Schema, by guessing until a validator accepts a guess."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from rstr.xeger import Xeger

from turnguard_rules.model.paths import parse_path, value_at
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text

# A guess picks at random among branches, so a schema with `not` or `oneOf` can need several.
MAX_GUESSES = 30
# The limit on characters and values in one guess. No model would write more for a call.
MAX_SIZE = 20_000
# A part of a pattern repeats at most this many times more than its minimum.
MAX_MORE_REPEATS = 64

# The client really runs its tools on these, so no name or address here leads anywhere.
_WORD = "example"
_FORMATS = {
    "date": "2030-01-15",
    "date-time": "2030-01-15T12:00:00Z",
    "time": "12:00:00Z",
    "duration": "PT1S",
    "email": "someone@example.invalid",
    "hostname": "example.invalid",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.invalid/",
    "url": "https://example.invalid/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_IMPLIED_TYPES = {"properties": "object", "required": "object", "items": "array"}
# A guess raises these if the schema is malformed, infinite or impossible.
_BAD_GUESS = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, re.error)


def _fetch_nothing(uri: str) -> Json:
    raise ValueError("the mock follows no reference out of a schema")


def example_of(schema: Json, random: Random, given: Sequence[Json] = ()) -> Object | None:
    """Returns the first of `given` that fits, or else a generated object, or else None."""
    try:
        fits = jsonschema_rs.validator_for(schema, retriever=_fetch_nothing).is_valid
    except ValueError:
        return None
    for number in range(-len(given), MAX_GUESSES):
        with suppress(*_BAD_GUESS):
            guess = given[number] if number < 0 else _Guess(schema, random, number).of(schema)
            if isinstance(guess, dict) and fits(guess):
                return guess
    return None


class _Guess:
    def __init__(self, root: Json, random: Random, number: int) -> None:
        self._root, self._random = root, random
        self._is_first = number == 0
        """The first guess uses the schema's own examples and the simplest values."""
        self._budget = MAX_SIZE

    def of(self, given: Json, place: int = 0) -> Json:
        """Returns a guess for a schema. `place` is a list index, which makes the items differ."""
        self._spend(1)
        schema = self._flat(as_object(given))
        if "const" in schema:
            return schema["const"]
        if choices := as_list(schema.get("enum")):
            return choices[(place + self._random.randrange(len(choices))) % len(choices)]
        hints = [*as_list(schema.get("examples")), schema.get("default")]
        if self._is_first and hints[0] is not None:
            return hints[0]
        match self._type(schema):
            case "object":
                return self._object(schema, place, is_root=given is self._root)
            case "array":
                return self._array(schema)
            case "integer" | "number" as kind:
                return self._number(schema, place, kind == "integer")
            case "boolean":
                return bool(place % 2) if self._is_first else self._coin()
            case "null":
                return None
        return self._string(schema, place)

    def _flat(self, schema: Object) -> Object:
        """Returns the schema with `$ref` and `allOf` merged in, and one branch of each choice."""
        self._spend(1)
        parts = list(as_list(schema.get("allOf")))
        if reference := as_text(schema.get("$ref")):
            parts.append(self._target(reference))
        for branches in (as_list(schema.get("anyOf")), as_list(schema.get("oneOf"))):
            if branches:
                parts.append(branches[0] if self._is_first else self._random.choice(branches))
        if "if" in schema:
            parts += [schema["if"], schema.get("then")] if self._coin() else [schema.get("else")]
        flat = dict(schema)
        for part in (self._flat(as_object(part)) for part in parts):
            ours, theirs = as_object(flat.get("properties")), as_object(part.get("properties"))
            required = [*as_list(flat.get("required")), *as_list(part.get("required"))]
            flat = part | flat
            if ours and theirs:
                both = {k: {"allOf": [ours[k], theirs[k]]} for k in ours if k in theirs}
                flat["properties"] = ours | theirs | both
            if required:
                flat["required"] = required
        return flat

    def _target(self, reference: str) -> Json:
        target = self._root
        for step in unquote(reference).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            target = value_at(target, parse_path(step) if isinstance(target, list) else (step,))
        return target

    def _type(self, schema: Object) -> Json:
        kind = schema.get("type")
        if isinstance(kind, list):
            return kind[0] if self._is_first else self._random.choice(kind)
        return kind or next((kind for key, kind in _IMPLIED_TYPES.items() if key in schema), None)

    def _object(self, schema: Object, place: int, is_root: bool) -> Object:
        known = as_object(schema.get("properties"))
        names = dict.fromkeys(as_list(schema.get("required")))
        # Optional fields enable more of a real tool, so they are added only to reach a minimum.
        least = schema.get("minProperties", is_root and self._is_first and bool(known))
        self._spend(least)
        for name in (*known, *(f"{_WORD}{number}" for number in range(least))):
            if len(names) < least or (name in known and not self._is_first and self._coin(0.2)):
                names[name] = None
        for name in list(names):
            names |= dict.fromkeys(as_list(as_object(schema.get("dependentRequired")).get(name)))
        other = schema.get("additionalProperties")
        return {name: self.of(known.get(name, other), place) for name in names}

    def _array(self, schema: Object) -> list[Json]:
        fixed = as_list(schema.get("prefixItems")) or as_list(schema.get("items"))
        if "contains" in schema and not fixed:
            fixed = [{"allOf": [schema["contains"], schema.get("items")]}]
        # The list is sometimes empty, or a schema that holds a list of itself would never end.
        wanted = len(fixed) or int(self._is_first or self._coin())
        count = max(schema.get("minItems", 0), min(wanted, schema.get("maxItems", wanted)))
        rest = schema.get("items")
        return [self.of(fixed[at] if at < len(fixed) else rest, at) for at in range(count)]

    def _number(self, schema: Object, place: int, is_integer: bool) -> float:
        lows = [schema[key] for key in ("minimum", "exclusiveMinimum") if key in schema]
        highs = [schema[key] for key in ("maximum", "exclusiveMaximum") if key in schema]
        low, high = max(lows, default=-math.inf), min(highs, default=math.inf)
        step = schema.get("multipleOf", 1)
        near = round(min(max(1, low), high) / step)
        for offset in (place, place + 1, -place, -place - 1):
            value = round((near + offset) * step, 12)
            is_excluded = value in (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
            if low <= value <= high and not is_excluded:
                return int(value) if is_integer else value
        return float(low + high) / 2

    def _string(self, schema: Object, place: int) -> str:
        least, most = schema.get("minLength", 0), schema.get("maxLength", MAX_SIZE)
        self._spend(least)
        word = _FORMATS.get(as_text(schema.get("format"))) or f"{place or ''}{_WORD}"
        word, pattern = word.ljust(least, "x")[:most], as_text(schema.get("pattern"))
        if not pattern:
            return word
        fits = jsonschema_rs.validator_for({"pattern": pattern}).is_valid
        # Python knows no Unicode classes, and spells a named group in its own way.
        pattern = re.sub(r"\(\?<(?=\w)", "(?P<", re.sub(r"\\p\{L[l]?\}", "a", pattern))
        writer = Xeger(
            _SafeRandom(self._random.random(), self._spend), star_plus_limit=max(least, len(_WORD))
        )
        for _ in range(MAX_GUESSES):
            if least <= len(word) <= most and fits(word):
                break
            word = writer.xeger(pattern)
        return word

    def _coin(self, chance: float = 0.5) -> bool:
        return self._random.random() < chance

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise OverflowError


class _SafeRandom(Random):
    """Picks a letter or a digit wherever a pattern allows one, since a tool may be a shell."""

    def __init__(self, seed: float, spend: Callable[[int], None]) -> None:
        super().__init__(seed)
        self._spend = spend

    def randint(self, a: int, b: int) -> int:
        """Chooses how often a part of the pattern repeats."""
        self._spend(count := super().randint(a, min(b, a + MAX_MORE_REPEATS)))
        return count

    def choice(self, seq: Any) -> Any:
        safe = sorted(c for c in seq if isinstance(c, str) and c.isascii() and c.isalnum())
        return super().choice(safe or seq)

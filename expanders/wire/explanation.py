"""Why a document breaks its schema: the JSON path, the rule, and what arrived.

Both validators copy the value at fault into their error, and it may be most of a huge document. So
jsonschema-rs only says which branch to go down, and jsonschema explains one level at a time, from a sample.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Optional

import jsonschema
import jsonschema_rs

from expanders.support.errors import brief

Schema = dict[str, Any]

_TYPES = {"array": "an array", "integer": "an integer", "object": "an object", "null": "null"}
# No rule relates the items of a list longer than a shape.
_SAMPLE_LENGTH = 32


class Explainer:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._definitions = root.get("$defs", {})
        self._validators: dict[int, jsonschema_rs.Draft202012Validator] = {}

    def first_violation(self, document: Any) -> Optional["tuple[str, str]"]:
        """The path and the reason."""
        return self._violation(self._root, document, "$")

    def _violation(self, schema: Schema, value: Any, path: str) -> Optional["tuple[str, str]"]:
        if "$ref" in schema:
            schema = self._definitions[schema["$ref"].rpartition("/")[2]]
        if isinstance(value, (list, tuple)) and len(value) > schema.get("maxItems", len(value)):
            limit = schema["maxItems"]
            return path, f"{len(value)} items are past the limit of {limit}{' on rank' * (limit < 100)}"
        if self._surely_valid(schema, value):
            return None
        # The sample below is too shallow for a rule about members that only one branch has.
        if "then" in schema and self._surely_valid(schema["if"], value):
            for step, inner in _members(schema["then"], value):
                if "$ref" in inner and (found := self._violation(inner, value[step], path + _step(step))):
                    return found
        for violation in jsonschema.Draft202012Validator(_own_rules(schema)).iter_errors(_sample(value, 2)):
            for step in violation.absolute_path:
                path, value = path + _step(step), value[step]
            return path, _reason(violation, value)
        for step, inner in _members(schema, value):
            if found := self._violation(inner, value[step], path + _step(step)):
                return found
        return None

    def _surely_valid(self, schema: Schema, value: Any) -> bool:
        if id(schema) not in self._validators:
            whole = {**schema, "$defs": self._definitions}
            self._validators[id(schema)] = jsonschema_rs.Draft202012Validator(whole)
        # The release for Python 3.9 cannot read a 64-bit hash or deep nesting, under any key.
        with suppress(ValueError):
            return self._validators[id(schema)].is_valid(value)
        return False


def _step(step: "str | int") -> str:
    return f"[{step}]" if isinstance(step, int) else f".{step}"


def _own_rules(schema: Schema) -> Schema:
    return {**schema, "items": True, "properties": dict.fromkeys(schema.get("properties", ()), True)}


def _members(schema: Schema, value: Any) -> Iterator["tuple[str | int, Schema]"]:
    if isinstance(value, dict):
        yield from ((key, inner) for key, inner in schema.get("properties", {}).items() if key in value)
    elif isinstance(value, (list, tuple)) and "items" in schema:
        yield from ((index, schema["items"]) for index in range(len(value)))


def _sample(value: Any, depth: int) -> Any:
    if isinstance(value, dict):
        return {key: _sample(each, depth - 1) for key, each in value.items()} if depth else {}
    if isinstance(value, (list, tuple)):
        return [_sample(each, depth - 1) for each in value[:_SAMPLE_LENGTH]] if depth else []
    return value


def _reason(violation: jsonschema.ValidationError, value: Any) -> str:
    rule: Any = violation.validator_value
    if violation.validator == "required":
        return f"must have the key {next(key for key in rule if key not in value)}"
    if violation.validator == "type":
        wanted = " or ".join(
            _TYPES.get(each, f"a {each}") for each in ([rule] if isinstance(rule, str) else rule)
        )
    elif isinstance(violation.schema, dict) and "description" in violation.schema:
        wanted = violation.schema["description"]
    else:
        bounds = {
            "minimum": f"at least {rule}",
            "maximum": f"within the limit of {rule}",
            "minItems": "non-empty",
        }
        wanted = bounds.get(str(violation.validator), f"valid for {violation.validator}")
    return f"must be {wanted}, got {brief(value)}"

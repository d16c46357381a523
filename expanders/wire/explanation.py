"""Why a document breaks its schema: the JSON path, the rule, and what arrived."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Optional, Union

import jsonschema
import jsonschema_rs

from expanders.support.errors import brief
from expanders.wire import schema

Step = Union[str, int]

_TYPES = {"array": "an array", "integer": "an integer", "object": "an object", "null": "null"}
# How much of a value that is not on the way to the fault is shown to jsonschema.
_SAMPLE_LENGTH, _SAMPLE_DEPTH = 3, 3


def json_path(steps: Iterable[Step]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)


@cache
def _explainer(name: str) -> jsonschema.Draft202012Validator:
    return jsonschema.Draft202012Validator(schema.load(name))


def first_violation(name: str, document: Any) -> Optional["tuple[str, str]"]:
    """The path and the reason. jsonschema is 250 times slower, so it sees only the branch at fault."""
    try:
        steps = _place_of_fault(name, document)
    except RecursionError:
        return "$", "must fit its schema, got a value nested too deeply to say where"
    if steps is None:
        return None
    value = document
    for step in steps:
        value = value[step]
    for violation in _explainer(name).iter_errors(_branch(document, steps)):
        if _keys(violation.absolute_path) == _keys(steps):
            return json_path(steps), _reason(violation, value)
    return json_path(steps), f"does not fit the schema, got {brief(value)}"


def _place_of_fault(name: str, document: Any) -> Optional[Sequence[Step]]:
    try:
        schema.validator(name).validate(document)
    except jsonschema_rs.ValidationError as fault:
        return fault.instance_path
    except ValueError:
        # jsonschema-rs could not read the document, so it has given no verdict.
        return next((list(each.absolute_path) for each in _explainer(name).iter_errors(document)), None)
    return None


def _keys(steps: Iterable[Step]) -> "list[Optional[str]]":
    return [step if isinstance(step, str) else None for step in steps]


def _branch(value: Any, steps: Sequence[Step]) -> Any:
    if not steps:
        return [None] * len(value) if isinstance(value, (list, tuple)) else _sample(value, _SAMPLE_DEPTH)
    step, *rest = steps
    if isinstance(step, int):
        # Twice, since a rule on an item may depend on its not standing alone.
        return [_branch(value[step], rest)] * min(len(value), 2)
    return {**_sample(value, 1), step: _branch(value[step], rest)}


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
    if violation.validator == "maxItems":
        return f"{len(value)} items are past the limit of {rule}" + (" on rank" if rule < 100 else "")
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

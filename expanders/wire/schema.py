"""Validation against the schema files. jsonschema-rs says yes quickly; only a no is explained."""

import os
from functools import cache
from importlib import import_module
from typing import Any

import jsonschema_rs
import orjson

from expanders.support.errors import ExpanderError

NAMES = ("envelope", "flat", "graph", "target")


def load(name: str) -> "dict[str, Any]":
    # importlib.resources would take longer to import than all of this package.
    folder = import_module("expanders.schemas").__path__[0]
    with open(os.path.join(folder, f"{name}.json"), "rb") as file:
        schema: dict[str, Any] = orjson.loads(file.read())
    return schema


@cache
def validator(name: str) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(load(name))


def validate(name: str, document: Any, error_type: "type[ExpanderError]") -> None:
    try:
        if validator(name).is_valid(document):
            return
    except ValueError:
        pass  # The release for Python 3.9 cannot read a 64-bit hash or deep nesting, under any key.
    from expanders.wire.explanation import Explainer

    if violation := Explainer(load(name)).first_violation(document):
        path, reason = violation
        raise error_type(reason, path=path)

"""An op's signature as a JSON Schema for its requests, in either form.

A schema cannot relate one shape to another, so a request that it accepts may still be refused.
"""

from typing import Any

from expanders.expansion.annotations import any_case
from expanders.expansion.op import Op
from expanders.expansion.signature import Attr, Input, OpSignature
from expanders.ir import dtypes
from expanders.ir.signature import REQUIRED
from expanders.wire import schema

Schema = dict[str, Any]


def for_op(cell: Op) -> Schema:
    envelope, flat = schema.load("envelope"), schema.load("flat")
    return {
        "$schema": envelope["$schema"],
        "title": f"{cell.name} request",
        "type": "object",
        "if": {"required": ["expand_info"]},
        "then": {
            "properties": {
                "expand_info": {"allOf": [envelope["properties"]["expand_info"], _info(cell, False)]}
            }
        },
        "else": {"allOf": [{key: flat[key] for key in ("required", "properties")}, _info(cell, True)]},
        "$defs": envelope["$defs"],
    }


def _info(cell: Op, flat: bool) -> Schema:
    signature = cell.signature
    attrs = [attr for attr in signature.attrs.values() if not (flat and attr.annotation.envelope_only)]
    required = [attr for attr in attrs if attr.default is REQUIRED and attr.name not in cell.attrs]
    attr_list: Schema = {
        "items": {"allOf": [_attr_value(attr, attr in required, flat) for attr in attrs] or [True]}
    }
    if required:
        attr_list.update(type="array", allOf=[{"contains": _named(attr, flat)} for attr in required])
    return {
        "required": ["input_desc"] * bool(signature.fewest_inputs) + ["attr"] * bool(required),
        "properties": {
            "name": any_case((cell.name,)),
            "input_desc": _inputs(signature, flat),
            "attr": attr_list,
        },
    }


def _tensor(declared: Input) -> Schema:
    allowed = dtypes.in_order(declared.annotation.dtypes)
    return {"title": declared.name, "properties": {"data_type": any_case(allowed)}}


def _inputs(signature: OpSignature, flat: bool) -> Schema:
    items = [{"items": _tensor(each)} if flat else _tensor(each) for each in signature.inputs]
    listed: Schema = {
        "minItems": signature.fewest_inputs,
        "items": items[-1] if signature.variadic else False,
    }
    if items:
        listed["prefixItems"] = items
    # Only where each input has a group to itself can a schema tell which input is which.
    by_position = {"if": {"items": {"minItems": 1, "maxItems": 1}}, "then": listed} if flat else listed
    return {"type": "array", **by_position} if signature.fewest_inputs else by_position


def _named(attr: Attr, flat: bool) -> Schema:
    name = any_case(tuple(attr.keys))
    return {"properties": {"name": name}} if flat else {"not": {"propertyNames": {"not": name}}}


def _attr_value(attr: Attr, required: bool, flat: bool) -> Schema:
    value: Schema = (
        attr.annotation.schema if required else {"anyOf": [attr.annotation.schema, {"type": "null"}]}
    )
    value = {"title": attr.name, "description": attr.annotation.description, **value}
    if attr.default is not REQUIRED:
        value["default"] = attr.default
    if flat:
        return {"if": _named(attr, flat), "then": {"properties": {"value": value}}}
    return {"patternProperties": {any_case((attr.name,))["pattern"]: value}}

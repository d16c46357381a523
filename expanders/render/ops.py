"""An op's signature, as data and as text."""

import inspect
import json
from typing import Any

from expanders.expansion import catalogue
from expanders.expansion.op import Op
from expanders.expansion.signature import Attr, Input
from expanders.ir import dtypes
from expanders.ir.signature import REQUIRED

Description = dict[str, Any]


def describe(cell: Op) -> Description:
    signature = cell.signature
    attrs = [
        describe_attr(attr, cell.attrs.get(attr.name, attr.default)) for attr in signature.attrs.values()
    ]
    for derived in signature.derived.values():
        attrs += [
            {"name": name, "takes": "a format", "required": False, "default": None} for name in derived.attrs
        ]
    return {
        "name": cell.name,
        "family": catalogue.family_of(cell),
        "description": " ".join(inspect.cleandoc(cell.__doc__ or "").split()),
        "inputs": list(map(describe_input, signature.inputs)),
        "attrs": attrs,
        "outputs": [{"name": name, "dtype_from": source or None} for name, source in signature.outputs],
    }


def describe_input(declared: Input) -> Description:
    return {
        "name": declared.name,
        "takes": declared.annotation.description,
        "dtypes": dtypes.in_order(declared.annotation.dtypes),
        "optional": declared.optional,
        "variadic": declared.variadic,
    }


def describe_attr(attr: Attr, default: Any) -> Description:
    described = {"name": attr.name, "takes": attr.annotation.description, "required": default is REQUIRED}
    return described if default is REQUIRED else {**described, "default": default}


def input_name(described: Description) -> str:
    return f"{described['name']}{'...' if described['variadic'] else '?' if described['optional'] else ''}"


def attr_name(described: Description) -> str:
    default = "" if described["required"] else f"={json.dumps(described['default'], default=repr)}"
    return f"{described['name']}{default}"


def tensors(op: Description) -> str:
    return (
        f"{', '.join(map(input_name, op['inputs']))} -> {', '.join(each['name'] for each in op['outputs'])}"
    )


def attrs(op: Description) -> str:
    return ", ".join(map(attr_name, op["attrs"]))


def details(op: Description) -> "list[str]":
    rows = [("input", input_name(each), each["takes"]) for each in op["inputs"]]
    rows += [("attr", attr_name(each), each["takes"]) for each in op["attrs"]]
    for output in op["outputs"]:
        source = output["dtype_from"] or ""
        rows.append(
            (
                "output",
                output["name"],
                f"typed by {source}" if source and source not in dtypes.ALL else source,
            )
        )
    return [f"{op['name']} ({op['family']}): {tensors(op)}", op["description"], "", *table(rows)]


def table(rows: "list[tuple[str, str, str]]") -> "list[str]":
    width = max((len(name) for _, name, _ in rows), default=0)
    return [f"  {role:<6}  {name:<{width}}  {note}".rstrip() for role, name, note in rows]

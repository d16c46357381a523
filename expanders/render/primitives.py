"""A primitive's declaration, as data and as text."""

from textwrap import wrap

from expanders.expansion.targets import BUILT_IN
from expanders.ir import dtypes
from expanders.ir.primitive import Primitive
from expanders.ir.signature import REQUIRED, Access, Kind, Signature
from expanders.primitives.declaring import BuiltIn
from expanders.render.ops import Description, attr_name, input_name, table, tensors


def describe(primitive: Primitive) -> Description:
    return {
        "name": primitive.name,
        "family": "primitive",
        "description": _meaning(primitive),
        "inputs": [_describe_operand(each) for each in primitive.signatures if each.kind is not Kind.KEYWORD],
        "attrs": [
            {
                "name": name,
                "required": default is REQUIRED,
                **({} if default is REQUIRED else {"default": default}),
            }
            for name, default, _ in primitive.keywords
        ],
        "targets": [name for name, target in BUILT_IN.items() if target.has(primitive)],
        "lowering_rules": len(primitive.lowerings),
        "outputs": [{"name": "y"}],
    }


def _meaning(primitive: Primitive) -> str:
    """A plugin's primitive says what it means in its docstring."""
    if not isinstance(primitive, BuiltIn):
        return "" if type(primitive) is Primitive else " ".join((type(primitive).__doc__ or "").split())
    broadcasts = primitive.elementwise and len(primitive.signatures) - len(primitive.keywords) > 1
    return primitive.meaning + " Operands broadcast as in NumPy, within the target's limit." * broadcasts


def _describe_operand(operand: Signature) -> Description:
    return {
        "name": operand.name,
        "dtypes": dtypes.in_order(operand.dtypes),
        "optional": operand.default is not REQUIRED,
        "variadic": operand.kind is Kind.VARIADIC,
        "written": operand.access is Access.WRITE,
    }


def details(primitive: Description) -> "list[str]":
    rows = [
        ("writes" if each["written"] else "input", input_name(each), dtypes_of(each))
        for each in primitive["inputs"]
    ]
    rows += [("attr", attr_name(each), "") for each in primitive["attrs"]]
    return [
        f"{primitive['name']} (primitive): {tensors(primitive)}",
        *wrap(primitive["description"], 100),
        f"Built-in targets that have it: {', '.join(primitive['targets']) or 'none'}. "
        f"Rules that lower it for a target that lacks it: {primitive['lowering_rules'] or 'none'}.",
        "",
        *table(rows),
    ]


def dtypes_of(operand: Description) -> str:
    allowed = operand["dtypes"]
    return (
        "any dtype"
        if len(allowed) == len(dtypes.ALL)
        else " ".join(map(dtypes.ABBREVIATION.__getitem__, allowed))
    )

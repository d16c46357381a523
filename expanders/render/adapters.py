"""The ONNX ops that can be expanded, as data and as text. It needs the `onnx` extra."""

import inspect

from expanders.onnx.adapting import ADAPTERS, SHORTCUTS, Adapter
from expanders.onnx.protos import NEWEST_OPSET, Operator
from expanders.render import ops
from expanders.render.ops import Description

_STANDARD = "ONNX"


def described() -> "list[Description]":
    """Standard ops first, and then those of each other domain."""
    return [_describe(*key, ADAPTERS[key]) for key in sorted(ADAPTERS)]


def _describe(domain: str, name: str, adapter: Adapter) -> Description:
    signature = adapter.signature
    summary = inspect.cleandoc(adapter.function.__doc__ or "").partition("\n\n")[0]
    # An input that takes no dtype is there only to be declined by name.
    inputs = [ops.describe_input(each) for each in signature.inputs if each.annotation.dtypes]
    schema = Operator(domain, name, NEWEST_OPSET).schema
    if schema and len(inputs) == 1 and inputs[0]["variadic"] and schema.max_input == schema.min_input:
        # One function serves several ops, of any number of inputs.
        inputs = [
            {**inputs[0], "name": each.name, "variadic": False, "optional": False} for each in schema.inputs
        ]
    return {
        "name": name,
        "family": domain or _STANDARD,
        "description": " ".join(summary.split()),
        "inputs": inputs,
        "attrs": [ops.describe_attr(each, _plain(each.default)) for each in signature.attrs.values()],
        "shortcuts": [list(each.needs) for each in SHORTCUTS.get((domain, name), ())],
    }


def _plain(default: object) -> object:
    """An attr holds a float32, which is shown in no more digits than it has."""
    return float(f"{default:.7g}") if isinstance(default, float) else default


def inputs(op: Description) -> str:
    return ", ".join(map(ops.input_name, op["inputs"]))


def details(op: Description) -> "list[str]":
    rows = [("input", ops.input_name(each), each["takes"]) for each in op["inputs"]]
    rows += [("attr", ops.attr_name(each), each["takes"]) for each in op["attrs"]]
    notes = [op["description"]] * bool(op["description"])
    notes += [f"A target with {' and '.join(needs)} gets a shorter way." for needs in op["shortcuts"]]
    return [f"{op['name']} ({op['family']}): {inputs(op)}", *notes, "", *ops.table(rows)]

"""Graph: a dataflow with what the wire says about it, and its JSON."""

from __future__ import annotations

from typing import Any

import orjson

from expanders.errors import InvalidDefinition
from expanders.ir.node import Attrs, Dataflow, Node

Json = dict[str, Any]

_SCALAR = (1,)
_TAGS = {str: "str", int: "int", bool: "bool", float: "float"}


class Graph(Dataflow):
    """What an expansion gives. `op` is the graph's name on the wire."""

    def __init__(self, dataflow: Dataflow, op: str = "main", process: str = "") -> None:
        super().__init__(dataflow.inputs, dataflow.nodes, dataflow.outputs)
        self.op = op
        self.process = process

    def set_processor(self, process: str) -> None:
        self.process = process

    def dump(self) -> Json:
        """The graph as JSON values, sharing nothing with the graph or with each other."""
        document: Json = orjson.loads(self.to_json())
        return document

    def to_json(self, option: int = 0) -> bytes:
        """The graph as UTF-8 JSON. `option` is orjson's."""
        return orjson.dumps(self._document(), option=option)

    def _document(self) -> Json:
        # A tensor is described once, and the description shared by all its uses.
        uses: dict[Node, list[Json]] = {}
        inputs, ops = [], []
        for node in self.inputs:
            uses[node] = use = [_as_operand(node, f"t{len(uses)}")]
            inputs.append([_at_boundary(use[0])])
        constants = 0
        for node in self.nodes:
            operands = []
            for operand in node.operands:
                if operand in uses:
                    operands.append(uses[operand])
                else:
                    operands.append([_as_constant(operand, f"c{constants}")])
                    constants += 1
            uses[node] = use = [_as_operand(node, f"t{len(uses)}")]
            attrs = _attrs(node.attrs) if node.attrs else ()
            ops.append(
                {"attr": attrs, "impl_path": "", "input_desc": operands, "name": node.op, "output_desc": use}
            )
        return {
            "composite": True,
            "composite_graph": "",
            "id": 0,
            "input_desc": inputs,
            "op": self.op,
            "op_desc": ops,
            "output_desc": [_at_boundary(uses[node][0]) for node in self.outputs],
            "platform": "AKG",
            "process": self.process,
        }


def _as_operand(node: Node, name: str) -> Json:
    shape = node.shape or _SCALAR
    return {"data_type": node.dtype, "name": "", "shape": shape, "tensor_name": name, "format": node.format}


def _at_boundary(operand: Json) -> Json:
    described = operand.copy()
    del described["name"]
    return described


def _as_constant(node: Node, name: str) -> Json:
    return {
        "data_type": node.dtype,
        "value": node.value,
        "name": "",
        "shape": _SCALAR,
        "tensor_name": name,
        "format": node.format,
    }


def _attrs(attrs: Attrs) -> list[Json]:
    described = []
    for name, value in attrs.items():
        tag = _TAGS.get(type(value))
        if tag is None:
            tag = _list_tag(name, value)
            if name == "shape":
                value = value or _SCALAR
        described.append({"name": name, "value": value, "data_type": tag})
    return described


def _list_tag(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        types = set(map(type, value))
        if types <= {int}:
            return "listInt"
        if types == {str}:
            return "listStr"
    raise InvalidDefinition(
        f"attr {name} must be a str, int, bool, float, or a list of int or str, got {value!r}"
    )

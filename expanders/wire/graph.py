"""Graph: a dataflow with what the wire says about it, and its JSON."""

from __future__ import annotations

import json
from functools import lru_cache
from math import isfinite
from typing import Any

import orjson

from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.shapes import Shape
from expanders.support.errors import InvalidDefinition
from expanders.wire.document import Json

_TAGS = {str: "str", int: "int", bool: "bool", float: "float"}


class CompositeGraph(Graph):
    """What an expansion gives. `op` is the graph's name on the wire."""

    __slots__ = ("op", "process")

    def __init__(self, dataflow: Graph, op: str = "main", process: str = "") -> None:
        self.inputs, self.nodes, self.outputs = dataflow.inputs, dataflow.nodes, dataflow.outputs
        self.op = op
        self.process = process

    def set_processor(self, process: str) -> None:
        self.process = process

    def dump(self) -> Json:
        """The graph as JSON values."""
        document: Json = orjson.loads(self.to_json())
        return document

    def to_json(self, pretty: bool = False) -> str:
        if pretty:
            # Not orjson, whose releases spell some numbers differently.
            return json.dumps(self.dump(), indent=2, ensure_ascii=False)
        # Written as text, each tensor once for all its uses, with numbers spelt by Python and not by orjson.
        shapes: dict[Shape, str] = {}
        uses: dict[Node, str] = {}
        boundary = dict.fromkeys([*self.inputs, *self.outputs], "")
        ops = []
        constants = 0
        for index, node in enumerate([*self.inputs, *self.nodes]):
            shape = shapes.get(node.shape)
            if shape is None:
                shape = shapes[node.shape] = orjson.dumps(node.shape or (1,)).decode()
            rest = f'"shape":{shape},"tensor_name":"t{index}","format":{_quoted(node.format)}}}'
            uses[node] = use = f'[{{"data_type":"{node.dtype}","name":"",{rest}]'
            if node in boundary:
                boundary[node] = f'{{"data_type":"{node.dtype}",{rest}'
            if node.primitive is None:
                continue
            operands = []
            for operand in node.operands:
                if operand in uses:
                    operands.append(uses[operand])
                else:
                    operands.append(
                        f'[{{"data_type":"{operand.dtype}","value":{operand.value!r},"name":"","shape":[1],'
                        f'"tensor_name":"c{constants}","format":"DefaultFormat"}}]'
                    )
                    constants += 1
            attrs = ",".join(map(_attr, node.attrs, node.attrs.values())) if node.attrs else ""
            ops.append(
                f'{{"attr":[{attrs}],"impl_path":"","input_desc":[{",".join(operands)}],'
                f'"name":{_quoted(node.primitive.name)},"output_desc":{use}}}'
            )
        describe = boundary.__getitem__
        inputs = f"[{'],['.join(map(describe, self.inputs))}]" if self.inputs else ""
        return (
            f'{{"composite":true,"composite_graph":"","id":0,"input_desc":[{inputs}],"op":{_quoted(self.op)},'
            f'"op_desc":[{",".join(ops)}],"output_desc":[{",".join(map(describe, self.outputs))}],'
            f'"platform":"AKG","process":{orjson.dumps(self.process).decode()}}}'
        )


@lru_cache(maxsize=256)
def _quoted(name: str) -> str:
    return orjson.dumps(name).decode()


@lru_cache(maxsize=256, typed=True)
def _attr(name: str, value: Any) -> str:
    tag = _TAGS.get(type(value))
    if isinstance(value, tuple):
        types = set(map(type, value))
        tag = "listInt" if types <= {int} else "listStr" if types == {str} else None
        if name == "shape":
            value = value or (1,)
    if tag is None or (tag == "float" and not isfinite(value)):
        raise InvalidDefinition(
            f"attr {name} must be a str, int, bool or finite float, or a list of int or str, got {value!r}"
        )
    text = repr(value) if tag == "float" else orjson.dumps(value).decode()
    return f'{{"name":{_quoted(name)},"value":{text},"data_type":"{tag}"}}'

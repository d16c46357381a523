"""CompositeGraph: a graph with what the wire says about it, and its JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from math import isfinite
from operator import attrgetter
from typing import Any, Callable

import orjson

from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.shapes import Shape
from expanders.ir.sizes import Size
from expanders.support.errors import InvalidDefinition
from expanders.wire.document import Json

_TAGS = {str: "str", int: "int", bool: "bool"}
_INTEGERS = frozenset({int, Size})
# Only within an op does a tensor have this key. A quote in a name is escaped, so no name holds the text.
_OPERAND_NAME, _NO_NAME = '","name":"",', '",'

_shape, _further_results = attrgetter("shape"), attrgetter("further_results")

# The text of a size that is not a number.
Spell = Callable[[Size], str]


class CompositeGraph(Graph):
    """What an expansion gives. `op` is the graph's name on the wire.

    One that comes from another graph has that one's top-level keys as `header`, and keeps its nodes' names.
    """

    __slots__ = ("header", "op", "process")

    def __init__(self, graph: Graph, op: str = "main", process: str = "", header: Json | None = None) -> None:
        super().__init__(graph.inputs, graph.nodes, graph.outputs)
        self.op = op
        self.process = process
        self.header = header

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
        return self.written(lambda size: "-1")

    def written(self, spell: Spell) -> str:
        inputs, ops, outputs = _Writer(self, spell).members()
        if self.header is None:
            return (
                f'{{"composite":true,"composite_graph":"","id":0,"input_desc":{inputs},"op":{_quoted(self.op)},'
                f'"op_desc":{ops},"output_desc":{outputs},"platform":"AKG","process":{_text(self.process)}}}'
            )
        members = {key: _text(value) for key, value in self.header.items()}
        members.update(input_desc=inputs, op_desc=ops, output_desc=outputs)
        if self.process:
            members["process"] = _text(self.process)
        return f"{{{','.join(f'{_text(key)}:{value}' for key, value in members.items())}}}"


class _Writer:
    """Writes text, each tensor once for all its uses, with numbers spelt by Python and not by orjson."""

    def __init__(self, graph: CompositeGraph, spell: Spell) -> None:
        self._graph, self._spell = graph, spell
        self._constants = count()
        self._names: dict[Node, str] = {}
        self._tensor_prefix, self._constant_prefix = "t", "c"
        if graph.header is not None:
            self._keep_names(
                [*graph.inputs, *graph.outputs, *[x for node in graph.nodes for x in node.results]]
            )

    def _keep_names(self, claimants: Sequence[Node]) -> None:
        owners = {node.name: node for node in reversed(claimants) if node.name}
        self._names = {node: _text(name) for name, node in owners.items()}
        stems = {name.rstrip("0123456789") for name in owners if name[-1].isdigit()}
        while self._tensor_prefix in stems:
            self._tensor_prefix += "_"
        while self._constant_prefix in stems:
            self._constant_prefix += "_"

    def members(self) -> tuple[str, str, str]:
        graph = self._graph
        uses = self._descriptions()
        constant = self._constant
        ops = []
        for node in graph.nodes:
            operands = ""
            for operand in node.operands:
                operands += f",[{uses[operand] if operand in uses else constant(operand)}]"
            ops.append(
                f'{{"attr":[{self._attrs(node) if node.attrs or node.notes else ""}],"impl_path":"",'
                f'"input_desc":[{operands[1:]}],"name":{_quoted(node.primitive.name)},"output_desc":'
                f"[{','.join(map(uses.__getitem__, node.results)) if node.further_results else uses[node]}]}}"
            )
        inputs, outputs = (
            separator.join(map(uses.__getitem__, side)).replace(_OPERAND_NAME, _NO_NAME)
            for separator, side in (("],[", graph.inputs), (",", graph.outputs))
        )
        return f"[[{inputs}]]" if inputs else "[]", f"[{','.join(ops)}]", f"[{outputs}]"

    def _descriptions(self) -> dict[Node, str]:
        """Each tensor's text, as an op has it."""
        graph, names, prefix = self._graph, self._names, self._tensor_prefix
        tensors = [*graph.inputs, *graph.nodes]
        if any(map(_further_results, tensors)):
            tensors = [result for node in tensors for result in node.results]
        shapes = {shape: self._integers(shape or (1,)) for shape in set(map(_shape, tensors))}
        if names:
            return {
                node: f'{{"data_type":"{node.dtype}","name":"","shape":{shapes[node.shape]},"tensor_name":'
                f'{names.get(node) or _text(f"{prefix}{index}")},"format":{_quoted(node.format)}}}'
                for index, node in enumerate(tensors)
            }
        return {
            node: f'{{"data_type":"{node.dtype}","name":"","shape":{shapes[node.shape]},"tensor_name":'
            f'"t{index}","format":{_quoted(node.format)}}}'
            for index, node in enumerate(tensors)
        }

    def _integers(self, values: Sequence[Any]) -> str:
        try:
            return orjson.dumps(values).decode()
        except TypeError:
            return f"[{','.join([self._spell(each) if type(each) is Size else str(each) for each in values])}]"

    def _constant(self, node: Node) -> str:
        value = node.value
        if type(value) is Size:
            text = f"{self._spell(value)}.0"
        else:
            text = repr(value) if type(value) in (float, int) else _text(value)
        shape = self._integers(node.shape) if node.shape else "[1]"
        return (
            f'{{"data_type":"{node.dtype}","value":{text},"name":"","shape":{shape},'
            f'"tensor_name":"{self._constant_prefix}{next(self._constants)}","format":"DefaultFormat"}}'
        )

    def _attrs(self, node: Node) -> str:
        attrs = node.attrs
        if node.notes:
            # Compilers leave hints among the attrs, and the back end may want them.
            hints = {name: value for name, value in node.notes.items() if name not in attrs and _tag(value)}
            attrs = {**attrs, **hints}
        return ",".join(map(self._attr, attrs, attrs.values()))

    def _attr(self, name: str, value: Any) -> str:
        tag = _TAGS.get(type(value)) or _tag(value)
        if tag == "listInt":
            text = self._integers(value or (1,) if name == "shape" else value)
        elif type(value) is Size:
            text = self._spell(value)
        elif tag is None:
            raise InvalidDefinition(
                f"attr {name} must be a str, int, bool or finite float, or a list of int or str, "
                f"got {value!r}"
            )
        else:
            text = repr(value) if tag == "float" else orjson.dumps(value).decode()
        return f'{{"name":{_quoted(name)},"value":{text},"data_type":"{tag}"}}'


def _tag(value: Any) -> str | None:
    if isinstance(value, (tuple, list)):
        types = set(map(type, value))
        return "listInt" if types <= _INTEGERS else "listStr" if types == {str} else None
    if type(value) is float:
        return "float" if isfinite(value) else None
    return "int" if type(value) is Size else _TAGS.get(type(value))


def _text(value: Any) -> str:
    return orjson.dumps(value).decode()


_quoted = lru_cache(maxsize=256)(_text)

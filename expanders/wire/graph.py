"""CompositeGraph: a graph with what the wire says about it, and its JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from math import isfinite
from typing import Any, Callable

import orjson

from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node
from expanders.ir.shapes import Shape
from expanders.ir.sizes import Size
from expanders.support.errors import InvalidDefinition
from expanders.wire.document import Json

_TAGS = {str: "str", int: "int", bool: "bool"}
_INTEGERS = frozenset({int, Size})
# Only within an op does a tensor have this key. A quote in a name is escaped, so no name holds the text.
_OPERAND_NAME, _NO_NAME = '","name":"",', '",'
_FIRST_NAMES = [f"t{index}" for index in range(128)]

_PLAIN_OPENING = '{"attr":[],"impl_path":"","input_desc":[['

# The text of a size that is not a number.
Spell = Callable[[Size], str]


class CompositeGraph(Graph):
    """What an expansion gives. `op` is the graph's name on the wire.

    One that comes from another graph has that one's top-level keys as `header`, and keeps its nodes' names.
    """

    __slots__ = ("header", "op", "process")

    def __init__(self, graph: Graph, op: str = "main", process: str = "", header: Json | None = None) -> None:
        Graph.__init__(self, graph.inputs, graph.nodes, graph.outputs)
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
        self._names = {node: _text(name)[1:-1] for name, node in owners.items()}
        stems = {name.rstrip("0123456789") for name in owners if name[-1].isdigit()}
        while self._tensor_prefix in stems:
            self._tensor_prefix += "_"
        while self._constant_prefix in stems:
            self._constant_prefix += "_"

    def members(self) -> tuple[str, str, str]:
        graph, described = self._graph, self._descriptions()
        inputs = "],[".join([described[each] for each in graph.inputs]).replace(_OPERAND_NAME, _NO_NAME)
        ops = self._ops(described)
        outputs = ",".join([described.get(each) or self._constant(each) for each in graph.outputs])
        return f"[[{inputs}]]" if inputs else "[]", ops, f"[{outputs.replace(_OPERAND_NAME, _NO_NAME)}]"

    def _descriptions(self) -> dict[Node, str]:
        """The text of each tensor but the constants, which are written under a new name at each use."""
        tensors = [*self._graph.inputs]
        for node in self._graph.nodes:
            tensors.append(node)
            if node.further_results:
                tensors += node.further_results
        labels: Sequence[str] = _FIRST_NAMES
        if self._names or len(tensors) > len(labels):
            labels = [self._names.get(x) or f"{self._tensor_prefix}{at}" for at, x in enumerate(tensors)]
        described: dict[Node, str] = {}
        middles: dict[Shape, str] = {}
        shape = format = None
        for node, label in zip(tensors, labels):
            # Tensors come in runs of one shape and format.
            if node.shape is not shape:
                shape = node.shape
                if shape not in middles:
                    middles[shape] = f'","name":"","shape":{self._integers(shape or (1,))},"tensor_name":"'
                middle = middles[shape]
            if node.format != format:
                format = node.format
                end = f'","format":{_quoted(format)}}}'
            described[node] = f'{{"data_type":"{node.dtype}{middle}{label}{end}'
        return described

    def _ops(self, described: dict[Node, str]) -> str:
        pieces = ["["]
        for node in self._graph.nodes:
            attrs = self._with_hints(node) if node.notes else node.attrs
            before = self._opening(attrs) if attrs else _PLAIN_OPENING
            for operand in node.operands:
                pieces.append(before)
                pieces.append(described[operand] if operand in described else self._constant(operand))
                before = "],["
            pieces.append("]" if node.operands else before.removesuffix("["))
            pieces.append(_name_members(node.primitive.name))
            pieces.append(described[node])
            if node.further_results:
                pieces += [f",{described[result]}" for result in node.further_results]
            pieces.append("]},")
        pieces[-1] = "]}]" if self._graph.nodes else "[]"
        return "".join(pieces)

    def _opening(self, attrs: Attrs) -> str:
        """An op's text as far as its first operand."""
        texts = []
        for name, value in attrs.items():
            texts.append(_word_attr(name, value) if type(value) in _TAGS else self._attr(name, value))
        return f'{{"attr":[{",".join(texts)}],"impl_path":"","input_desc":[['

    def _integers(self, values: Sequence[Any]) -> str:
        try:
            return orjson.dumps(values).decode()
        except TypeError:
            return (
                f"[{','.join([self._spell(each) if type(each) is Size else str(each) for each in values])}]"
            )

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

    @staticmethod
    def _with_hints(node: Node) -> Attrs:
        """Compilers leave hints among the attrs, and the back end may want them."""
        hints = {name: value for name, value in node.notes.items() if name not in node.attrs and _tag(value)}
        return {**node.attrs, **hints}

    def _attr(self, name: str, value: Any) -> str:
        tag = _tag(value)
        if tag is None:
            raise InvalidDefinition(
                f"attr {name} must be a str, int, bool or finite float, or a list of int or str, "
                f"got {value!r}"
            )
        if tag == "listInt":
            text = self._integers(value or (1,) if name == "shape" else value)
        else:
            text = self._spell(value) if tag == "int" else repr(value) if tag == "float" else _text(value)
        return f'{{"name":{_quoted(name)},"value":{text},"data_type":"{tag}"}}'


@lru_cache(maxsize=256, typed=True)
def _word_attr(name: str, value: str | int) -> str:
    return f'{{"name":{_quoted(name)},"value":{_text(value)},"data_type":"{_TAGS[type(value)]}"}}'


@lru_cache(maxsize=256)
def _name_members(name: str) -> str:
    """An op's text between its operands and its results."""
    return f'],"name":{_text(name)},"output_desc":['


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

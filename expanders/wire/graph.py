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
from expanders.ir.node import Attrs, Node
from expanders.ir.sizes import Size
from expanders.support.errors import InvalidDefinition
from expanders.wire.document import Json

_TAGS = {str: "str", int: "int", bool: "bool"}
_INTEGERS = frozenset({int, Size})
# Only within an op does a tensor have this key. A quote in a name is escaped, so no name holds the text.
_OPERAND_NAME, _NO_NAME = '","name":"",', '",'
_FIRST_NAMES = [f"t{index}" for index in range(128)]

_shape, _operands, _further_results = map(attrgetter, ("shape", "operands", "further_results"))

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
        self._names = {node: _text(name)[1:-1] for name, node in owners.items()}
        stems = {name.rstrip("0123456789") for name in owners if name[-1].isdigit()}
        while self._tensor_prefix in stems:
            self._tensor_prefix += "_"
        while self._constant_prefix in stems:
            self._constant_prefix += "_"

    def members(self) -> tuple[str, str, str]:
        graph, names, prefix = self._graph, self._names, self._tensor_prefix
        tensors = [*graph.inputs, *graph.nodes]
        if any(map(_further_results, graph.nodes)):
            tensors = [result for node in tensors for result in node.results]
        shapes = {shape: self._integers(shape or (1,)) for shape in set(map(_shape, tensors))}
        labels = (
            [names.get(x) or f"{prefix}{at}" for at, x in enumerate(tensors)]
            if names
            else _numbered(len(tensors))
        )
        uses: dict[Node, str] = _Descriptions(self._constant)
        for node, label in zip(tensors, labels):
            uses[node] = (
                f'{{"data_type":"{node.dtype}","name":"","shape":{shapes[node.shape]},"tensor_name":"{label}",'
                f'"format":{_quoted(node.format)}}}'
            )
        use, attr = uses.__getitem__, self._attr
        ops = []
        for node in graph.nodes:
            attrs = self._with_hints(node) if node.notes else node.attrs
            ops.append(
                f'{{"attr":[{",".join(map(attr, attrs, attrs.values())) if attrs else ""}],"impl_path":"",'
                f'"input_desc":[[{"],[".join(map(use, node.operands))}]],'
                f'"name":{_quoted(node.primitive.name)},"output_desc":'
                f"[{','.join(map(use, node.results)) if node.further_results else uses[node]}]}}"
            )
        inputs = "],[".join(map(use, graph.inputs)).replace(_OPERAND_NAME, _NO_NAME)
        outputs = ",".join(map(use, graph.outputs)).replace(_OPERAND_NAME, _NO_NAME)
        body = ",".join(ops)
        if not all(map(_operands, graph.nodes)):
            body = body.replace('"input_desc":[[]]', '"input_desc":[]')
        return f"[[{inputs}]]" if inputs else "[]", f"[{body}]", f"[{outputs}]"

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
        if type(value) in _TAGS:
            return _word_attr(name, value)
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


class _Descriptions(dict[Node, str]):
    """Each tensor's text. A constant is written afresh, under a new name, at each use."""

    def __init__(self, describe: Callable[[Node], str]) -> None:
        self._describe = describe

    def __missing__(self, node: Node) -> str:
        return self._describe(node)


@lru_cache(maxsize=256, typed=True)
def _word_attr(name: str, value: str | int) -> str:
    return f'{{"name":{_quoted(name)},"value":{_text(value)},"data_type":"{_TAGS[type(value)]}"}}'


def _numbered(how_many: int) -> Sequence[str]:
    return _FIRST_NAMES if how_many <= len(_FIRST_NAMES) else [f"t{index}" for index in range(how_many)]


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

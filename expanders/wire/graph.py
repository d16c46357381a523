"""CompositeGraph: a graph with what the wire says about it, and its JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

import orjson

from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node
from expanders.ir.shapes import Shape
from expanders.ir.sizes import Size
from expanders.wire.document import Json
from expanders.wire.values import SizeText, as_unknown, integers, number, opening, quoted, tag_of, text

# Only within an op does a tensor have this key. A quote in a name is escaped, so no name holds the text.
_OPERAND_NAME, _NO_NAME = '","name":"",', '",'
_FIRST_NAMES = [f"t{index}" for index in range(128)]

_PLAIN_OPENING = '{"attr":[],"impl_path":"","input_desc":[['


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
            # Not orjson, whose releases write some numbers differently.
            return json.dumps(self.dump(), indent=2, ensure_ascii=False)
        return self.written(as_unknown)

    def written(self, size_text: SizeText) -> str:
        inputs, ops, outputs = _Writer(self, size_text).members()
        if self.header is None:
            return (
                f'{{"composite":true,"composite_graph":"","id":0,"input_desc":{inputs},"op":{quoted(self.op)},'
                f'"op_desc":{ops},"output_desc":{outputs},"platform":"AKG","process":{text(self.process)}}}'
            )
        members = {key: text(value) for key, value in self.header.items()}
        members.update(input_desc=inputs, op_desc=ops, output_desc=outputs)
        if self.process:
            members["process"] = text(self.process)
        return f"{{{','.join(f'{text(key)}:{value}' for key, value in members.items())}}}"


class _Writer:
    """Writes text, each tensor once for all its uses."""

    def __init__(self, graph: CompositeGraph, size_text: SizeText) -> None:
        self._graph, self._size_text = graph, size_text
        self._constants = count()
        self._names: dict[Node, str] = {}
        self._described: dict[Node, str] = {}
        self._tensor_prefix, self._constant_prefix = "t", "c"
        self._symbols: dict[object, str] = {}
        if graph.header is not None:
            self._keep_names(
                [*graph.inputs, *graph.outputs, *[x for node in graph.nodes for x in node.results]]
            )

    def _keep_names(self, claimants: Sequence[Node]) -> None:
        owners = {node.name: node for node in reversed(claimants) if node.name}
        self._names = {node: text(name)[1:-1] for name, node in owners.items()}
        stems = {name.rstrip("0123456789") for name in owners if name[-1].isdigit()}
        while self._tensor_prefix in stems:
            self._tensor_prefix += "_"
        while self._constant_prefix in stems:
            self._constant_prefix += "_"

    def members(self) -> tuple[str, str, str]:
        graph = self._graph
        self._describe_tensors()
        inputs = f"[[{self._listed(graph.inputs, '],[')}]]" if graph.inputs else "[]"
        return inputs, self._ops(), f"[{self._listed(graph.outputs, ',')}]"

    def _describe_tensors(self) -> None:
        """The text of each tensor but the constants, which are written under a new name at each use."""
        tensors = [*self._graph.inputs]
        for node in self._graph.nodes:
            tensors.append(node)
            if node.further_results:
                tensors += node.further_results
        labels: Sequence[str] = _FIRST_NAMES
        if self._names or len(tensors) > len(labels):
            labels = [self._names.get(x) or f"{self._tensor_prefix}{at}" for at, x in enumerate(tensors)]
        described = self._described
        middles: dict[Shape, str] = {}
        shape = format = None
        for node, label in zip(tensors, labels):
            # Tensors come in runs of one shape and format.
            if node.shape is not shape:
                shape = node.shape
                middle = middles.get(shape)
                if middle is None:
                    sizes = integers(shape or (1,), self._size_text)
                    if "-1" in sizes and self._labels:
                        sizes += self._symbolic_shape(shape)
                    middle = middles[shape] = f'","name":"","shape":{sizes},"tensor_name":"'
            if node.format != format:
                format = node.format
                end = f'","format":{quoted(format)}}}'
            described[node] = f'{{"data_type":"{node.dtype}{middle}{label}{end}'

    @cached_property
    def _labels(self) -> set[str]:
        given: list[Any] = [size for x in self._graph.inputs for size in x.shape]
        return {size.label for size in given if type(size) is Size} - {""}

    def _symbolic_shape(self, shape: Sequence[Any]) -> str:
        """The key, for a tensor with a size that the inputs name. Any other unknown size gets a new name."""
        if self._labels.isdisjoint(size.label for size in shape if type(size) is Size):
            return ""
        symbols = [self._symbol(size) if type(size) is Size else str(size) for size in shape]
        return f',"symbolic_shape":{text(symbols)}'

    def _symbol(self, size: Size) -> str:
        if size.label in self._labels:
            return size.label
        key = frozenset(size.terms.items())
        if key not in self._symbols:
            symbol = f"s{len(self._symbols)}"
            while symbol in self._labels:
                symbol += "_"
            self._symbols[key] = symbol
        return self._symbols[key]

    def _listed(self, tensors: Sequence[Node], separator: str) -> str:
        texts = [self._described.get(tensor) or self._constant(tensor) for tensor in tensors]
        return separator.join(texts).replace(_OPERAND_NAME, _NO_NAME)

    def _ops(self) -> str:
        pieces, described = ["["], self._described
        attrs: Attrs | None = None
        for node in self._graph.nodes:
            # Ops come in runs with the same attrs, or with none.
            if node.attrs is not attrs or node.notes:
                attrs = self._with_hints(node) if node.notes else node.attrs
                start = opening(attrs, self._size_text) if attrs else _PLAIN_OPENING
            before = start
            for operand in node.operands:
                pieces.append(before)
                pieces.append(described.get(operand) or self._constant(operand))
                before = "],["
            pieces.append("]" if node.operands else before.removesuffix("["))
            pieces.append(_name_members(node.primitive.name))
            pieces.append(described[node])
            if node.further_results:
                pieces += [f",{described[result]}" for result in node.further_results]
            pieces.append("]},")
        pieces[-1] = "]}]" if self._graph.nodes else "[]"
        return "".join(pieces)

    def _constant(self, node: Node) -> str:
        value = number(node.value, self._size_text)
        shape = integers(node.shape, self._size_text) if node.shape else "[1]"
        return (
            f'{{"data_type":"{node.dtype}","value":{value},"name":"","shape":{shape},'
            f'"tensor_name":"{self._constant_prefix}{next(self._constants)}","format":"DefaultFormat"}}'
        )

    @staticmethod
    def _with_hints(node: Node) -> Attrs:
        """Compilers leave hints among the attrs, and the back end may want them."""
        hints = {
            name: value for name, value in node.notes.items() if name not in node.attrs and tag_of(value)
        }
        return {**node.attrs, **hints}


@lru_cache(maxsize=256)
def _name_members(name: str) -> str:
    """An op's text between its operands and its results."""
    return f'],"name":{text(name)},"output_desc":['

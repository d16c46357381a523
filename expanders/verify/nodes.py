"""A composite graph's nodes, each by itself: as a document to expand, and as a part of an expansion."""

from __future__ import annotations

from collections.abc import Container

import orjson

from expanders.expansion.fused import op_of
from expanders.ir.node import Node
from expanders.wire import shorthand
from expanders.wire.document import Json, flatten


def place(node: Node) -> str:
    assert node.origin is not None
    return "$.op_desc[{}]: {}".format(*node.origin)


def alone(source: Json, node: Node) -> Json:
    """A fused node's request, or the graph of one primitive. Nodes that are alike give equal documents."""
    assert node.origin is not None
    op, process = source["op_desc"][node.origin[0]], source.get("process", "")
    tensors = flatten(op["input_desc"])
    if cell := op_of(node):
        inputs, outputs = ([_unnamed(each) for each in side] for side in (tensors, op["output_desc"]))
        is_flat = len(outputs) == len(cell.signature.outputs)
        return shorthand.request(cell.name, process, inputs, node.notes, outputs, is_flat)
    inputs = list({each["tensor_name"]: each for each in tensors if each.get("value") is None}.values())
    return _renumbered(process, inputs, [op], op["output_desc"])


def key(*documents: Json) -> bytes:
    return orjson.dumps(documents)


class Parts:
    """An expansion that has kept the names of its source's tensors, cut at those names."""

    def __init__(self, document: Json, trusted: Container[str]) -> None:
        """`trusted` names the tensors that are known to mean what they do in the source."""
        self._ops, self._process, self._trusted = document["op_desc"], document.get("process", ""), trusted
        self._tensors = {each["tensor_name"]: each for each in flatten(document["input_desc"])}
        self._producers = {}
        for index, op in enumerate(self._ops):
            for result in op["output_desc"]:
                self._tensors[result["tensor_name"]], self._producers[result["tensor_name"]] = result, index

    def of(self, node: Node) -> tuple[Json, list[int]] | None:
        """The graph from a node's operands to the results that are left of it, and their positions."""
        operands = [each.name for each in node.operands]
        kept = [at for at, result in enumerate(node.results) if result.name in self._trusted]
        if not kept or len({name for name in operands if name in self._trusted}) < len(operands):
            return None
        results = [node.results[at].name for at in kept]
        pending, indices = list(results), set()
        while pending:
            name = pending.pop()
            if name in operands or self._producers.get(name) in indices:
                continue
            if name not in self._producers or (name in self._trusted and name not in results):
                return None
            indices.add(self._producers[name])
            used = flatten(self._ops[self._producers[name]]["input_desc"])
            pending += [each["tensor_name"] for each in used if each.get("value") is None]
        inputs, outputs = ([self._tensors[name] for name in side] for side in (operands, results))
        return _renumbered(self._process, inputs, [self._ops[at] for at in sorted(indices)], outputs), kept


def _unnamed(tensor: Json) -> Json:
    return {
        name: tensor[name]
        for name in ("data_type", "shape", "format", "value")
        if tensor.get(name) is not None
    }


def _renumbered(process: str, inputs: list[Json], ops: list[Json], outputs: list[Json]) -> Json:
    names: dict[str, str] = {}

    def renamed(tensors: list[Json]) -> list[Json]:
        return [
            {**_unnamed(each), "tensor_name": names.setdefault(each["tensor_name"], f"t{len(names)}")}
            for each in tensors
        ]

    return {
        "process": process,
        "input_desc": [[each] for each in renamed(inputs)],
        "op_desc": [
            {
                "name": op["name"],
                "attr": op.get("attr"),
                "input_desc": [[each] for each in renamed(flatten(op["input_desc"]))],
                "output_desc": renamed(op["output_desc"]),
            }
            for op in ops
        ],
        "output_desc": renamed(outputs),
    }

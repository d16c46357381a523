"""A composite graph's expansion: node by node, which is strict, and then whole, which tests the wiring."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress

import numpy as np
import orjson

from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.expansion.fused import op_of
from expanders.ir.arrays import Array, widest
from expanders.ir.node import Node
from expanders.support.errors import ExpanderError, InvalidGraph
from expanders.verify.comparison import Comparison, Settings, at_a_size_that_runs
from expanders.verify.references import Definition, SourceGraph
from expanders.verify.verdicts import Finding
from expanders.vm import definitions
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan
from expanders.wire import shorthand
from expanders.wire.document import Json, flatten
from expanders.wire.loading import load

# Enough of a tensor, and a bound loose enough, to tell whether two graphs mean the same by its name.
_SAMPLED_ELEMENTS = 64
_ROUGHLY = 0.05


def findings(comparison: Comparison, source: Json, given: Json | None, settings: Settings) -> list[Finding]:
    """`given` is the document of the graph compared, unless that is the source's own expansion."""
    reference = comparison.reference
    assert isinstance(reference, SourceGraph)
    target = settings.options.target
    expanded = [node for node in reference.graph.nodes if op_of(node) or not target.has(node.primitive)]
    for node in expanded:
        _require_definition(node)
    if given is None:
        return [*_each_alone(expanded, source, settings), *at_a_size_that_runs(comparison, source, settings)]
    whole = comparison.findings(settings)
    agreement = (
        _agreement(reference, comparison.planned, settings.seed) if not settings.options.backward else {}
    )
    parts = _Parts(given, {name for name, agrees in agreement.items() if agrees})
    found = list(_each_part(expanded, source, parts, settings))
    if any(each.is_fault for each in whole) and not any(each.is_fault for each in found):
        found += _blame(reference, agreement)
    return [*found, *whole]


def _require_definition(node: Node) -> None:
    try:
        if cell := op_of(node):
            definitions.require_definition(cell)
    except definitions.NoDefinition as error:
        raise definitions.NoDefinition(f"{_place(node)}: {error}") from None


def _expansion_alone(document: Json, settings: Settings) -> Expansion | None:
    """A node may have no graph by itself: it has no gradient, or needs a size that another node gives."""
    try:
        return expansion_of(document, settings.options)
    except ExpanderError:
        return None


def _each_alone(expanded: Sequence[Node], source: Json, settings: Settings) -> Iterator[Finding]:
    settings = settings._replace(options=settings.options._replace(of=None, wrt=None))
    seen, checked = set(), 0
    for node in expanded:
        document = _alone(source, node)
        if _key(document) not in seen and (expansion := _expansion_alone(document, settings)):
            comparison = Comparison.of(expansion, document, settings.options)
            yield from _faults_of(node, at_a_size_that_runs(comparison, document, settings))
            checked += 1
        seen.add(_key(document))
    yield from _count(checked)


def _each_part(
    expanded: Sequence[Node], source: Json, parts: _Parts, settings: Settings
) -> Iterator[Finding]:
    seen = set()
    for node in filter(op_of, expanded):
        document, part = _alone(source, node), parts.of(node)
        if part is None or _key(document, part[0]) in seen:
            continue
        expansion = _expansion_alone(document, settings)
        reference = Definition(expansion.call, part[1]) if expansion and expansion.call else None
        # A part ends at its results, and would lose a write.
        if reference and not reference.graph.writes:
            seen.add(_key(document, part[0]))
            yield from _faults_of(
                node, Comparison(reference, load(part[0]), settings.options).findings(settings)
            )
    yield from _count(len(seen))


def _faults_of(node: Node, found: list[Finding]) -> Iterator[Finding]:
    for each in found:
        if each.is_fault or each.is_warning:
            yield each._replace(line=f"{_place(node)}: {each.line}")


def _count(kinds: int) -> Iterator[Finding]:
    if kinds:
        yield Finding(f"{kinds} distinct node(s) were each verified alone", is_fault=False)


def _agreement(reference: SourceGraph, planned: Plan, seed: int) -> dict[str, bool]:
    """For each name that both graphs have, whether it has roughly the same values in both."""
    inputs = reference.draw("positive", seed)
    wanted, got = _samples(reference.planned, inputs), _samples(planned, inputs)

    def agrees(name: str) -> bool:
        (kind, want), (other_kind, value) = wanted[name], got[name]
        scale = np.nan_to_num(np.abs(want), posinf=0).max()
        return kind == other_kind and np.allclose(value, want, 0, _ROUGHLY * scale, equal_nan=True)

    same_inputs = {a.name: a.name == b.name for a, b in zip(reference.graph.inputs, planned.graph.inputs)}
    return {**{name: agrees(name) for name in wanted if name in got}, **same_inputs}


def _samples(planned: Plan, inputs: list[Array]) -> dict[str, tuple[object, Array]]:
    samples = {}

    def sample(node: Node, value: Array) -> Array:
        places = np.linspace(0, value.size - 1, _SAMPLED_ELEMENTS).astype(int)
        samples[node.name] = (node.dtype, value.shape), widest(value.flat[places]) * 1.0
        return value

    with suppress(InvalidGraph):
        execute(planned, inputs, observe=sample)
    return dict(samples)


def _blame(reference: SourceGraph, agreement: dict[str, bool]) -> Iterator[Finding]:
    for node in reference.graph.nodes:
        if not all(agreement.get(result.name, True) for result in node.results):
            yield Finding(f"{_place(node)}: the first node whose result differs in the graph")
            return


def _place(node: Node) -> str:
    assert node.origin is not None
    return "$.op_desc[{}]: {}".format(*node.origin)


def _alone(source: Json, node: Node) -> Json:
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


def _key(*documents: Json) -> bytes:
    return orjson.dumps(documents)


class _Parts:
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

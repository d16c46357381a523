"""A composite graph's expansion: node by node, which is strict, and then whole, which tests the wiring."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.expansion.fused import op_of
from expanders.ir.arrays import Array, widest
from expanders.ir.node import Node
from expanders.support.errors import ExpanderError, InvalidGraph
from expanders.verify import nodes
from expanders.verify.graph_oracle import GraphOracle
from expanders.verify.references import OpOracle
from expanders.verify.values import Comparison, Finding, Settings, at_a_size_that_runs
from expanders.vm import definitions
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan
from expanders.wire.document import Json
from expanders.wire.loading import load

# Enough of a tensor, and a bound loose enough, to tell whether two graphs mean the same by its name.
_SAMPLED_ELEMENTS = 64
_ROUGHLY = 0.05


def findings(comparison: Comparison, source: Json, given: Json | None, settings: Settings) -> list[Finding]:
    """`given` is the document of the graph compared, unless that is the source's own expansion."""
    oracle = comparison.oracle
    assert isinstance(oracle, GraphOracle)
    target = settings.options.target
    expanded = [node for node in oracle.graph.nodes if op_of(node) or not target.has(node.primitive)]
    for node in expanded:
        _require_definition(node)
    if given is None:
        return [*_each_alone(expanded, source, settings), *at_a_size_that_runs(comparison, source, settings)]
    whole = comparison.findings(settings)
    agreement = _agreement(oracle, comparison.planned, settings.seed) if not settings.options.backward else {}
    parts = nodes.Parts(given, {name for name, agrees in agreement.items() if agrees})
    found = list(_each_part(expanded, source, parts, settings))
    if any(each.is_fault for each in whole) and not any(each.is_fault for each in found):
        found += _blame(oracle, agreement)
    return [*found, *whole]


def _require_definition(node: Node) -> None:
    try:
        if cell := op_of(node):
            definitions.require_definition(cell)
    except definitions.NoDefinition as error:
        raise definitions.NoDefinition(f"{nodes.place(node)}: {error}") from None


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
        document = nodes.alone(source, node)
        if nodes.key(document) not in seen and (expansion := _expansion_alone(document, settings)):
            comparison = Comparison.of(expansion, document, settings.options)
            yield from _faults_of(node, at_a_size_that_runs(comparison, document, settings))
            checked += 1
        seen.add(nodes.key(document))
    yield from _count(checked)


def _each_part(
    expanded: Sequence[Node], source: Json, parts: nodes.Parts, settings: Settings
) -> Iterator[Finding]:
    seen = set()
    for node in filter(op_of, expanded):
        document, part = nodes.alone(source, node), parts.of(node)
        if part is None or nodes.key(document, part[0]) in seen:
            continue
        expansion = _expansion_alone(document, settings)
        oracle = OpOracle(expansion.call, part[1]) if expansion and expansion.call else None
        # A part ends at its results, and would lose a write.
        if oracle and not oracle.graph.writes:
            seen.add(nodes.key(document, part[0]))
            yield from _faults_of(
                node, Comparison(oracle, load(part[0]), settings.options).findings(settings)
            )
    yield from _count(len(seen))


def _faults_of(node: Node, found: list[Finding]) -> Iterator[Finding]:
    for each in found:
        if each.is_fault or each.is_warning:
            yield each._replace(line=f"{nodes.place(node)}: {each.line}")


def _count(kinds: int) -> Iterator[Finding]:
    if kinds:
        yield Finding(f"{kinds} distinct node(s) were each verified alone", is_fault=False)


def _agreement(oracle: GraphOracle, planned: Plan, seed: int) -> dict[str, bool]:
    """For each name that both graphs have, whether it has roughly the same values in both."""
    inputs = oracle.draw("positive", seed)
    wanted, got = _samples(oracle.planned, inputs), _samples(planned, inputs)

    def agrees(name: str) -> bool:
        (kind, want), (other_kind, value) = wanted[name], got[name]
        scale = np.nan_to_num(np.abs(want), posinf=0).max()
        return kind == other_kind and np.allclose(value, want, 0, _ROUGHLY * scale, equal_nan=True)

    same_inputs = {a.name: a.name == b.name for a, b in zip(oracle.graph.inputs, planned.graph.inputs)}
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


def _blame(oracle: GraphOracle, agreement: dict[str, bool]) -> Iterator[Finding]:
    for node in oracle.graph.nodes:
        if not all(agreement.get(result.name, True) for result in node.results):
            yield Finding(f"{nodes.place(node)}: the first node whose result differs in the graph")
            return

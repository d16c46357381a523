"""The one list of passes, between any reader and any writer."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from expanders.expansion.options import Options
from expanders.ir.graph import Graph
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import Tensor
from expanders.passes.finalize import finalize
from expanders.passes.legality import OnRefusal


class Source:
    """What a reader gives: a request, a composite graph or a model."""

    # Only a model has array constants and subgraphs. Without them, the passes need no NumPy.
    is_model = False
    # Makes every write an InplaceAssign, even one whose value is an output.
    chains_writes = False
    # The float type that its op or the target forces, where the options force none.
    precision: str | None = None
    # Set where a model's int64 has been made int32: the names of the inputs that were.
    narrowed: Sequence[str] | None = None

    # The origins of the nodes whose weights are to stay as they are, and not be folded.
    keeping_weights: Collection[object] = ()

    def fused(self, options: Options) -> Graph:
        """Its graph with types, or that graph's gradient. Each fused op has its precision and layout."""
        raise NotImplementedError


def run_passes(source: Source, options: Options, on_refusal: OnRefusal | None = None) -> Graph:
    """The graph that the target's writer is to write.

    A node that cannot be given to the target raises, unless `on_refusal` is given to be told of each.
    """
    return _for_target(source.fused(options), source, options, on_refusal, is_top=True)


def _for_target(
    graph: Graph, source: Source, options: Options, on_refusal: OnRefusal | None, is_top: bool = False
) -> Graph:
    target = options.target
    if source.is_model or not target.takes(graph):
        from expanders.passes.expand import expand
        from expanders.passes.lower import lower

        precision = options.precision or source.precision
        graph = expand(graph, target, precision, on_refusal)
        if source.is_model:
            from expanders.passes.fold import fold, weights_as_inputs

            graph = fold(_with_subgraphs(graph, source, options, on_refusal), False, source.keeping_weights)
            if is_top and target.narrows_indices:
                graph = _narrowed(graph, source)
        graph = lower(target.prepare(graph, source.is_model), target, on_refusal, precision)
        if source.is_model:
            graph = fold(graph, True, source.keeping_weights)
            graph = graph if target.dialect else weights_as_inputs(graph)
    if target.dialect:
        return target.dialect.finish(target, graph, on_refusal)
    return finalize(graph, target, source.chains_writes)


def _narrowed(graph: Graph, source: Source) -> Graph:
    from expanders.passes.integers import narrowed

    computed = [node for node in graph.nodes if node.operands]
    if all(each.dtype != "int64" for each in (*graph.inputs, *computed, *graph.outputs)):
        return graph
    source.narrowed = [each.name for each in graph.inputs if each.dtype == "int64"]
    return narrowed(graph)


def _with_subgraphs(graph: Graph, source: Source, options: Options, on_refusal: OnRefusal | None) -> Graph:
    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if not node.primitive.subgraphs:
            return None
        bodies = [_for_target(each, source, options, on_refusal) for each in node.primitive.subgraphs]
        results: Sequence[Tensor] = node.primitive.with_subgraphs(bodies).copy(node, operands).results
        return results

    has_any = options.target.dialect and any(node.primitive.subgraphs for node in graph.nodes)
    return rewrite(graph, rule) if has_any else graph

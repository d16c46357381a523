"""Function bodies, inlined by ONNX's own inliner on a copy of the nodes that has no weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Callable

import onnx.inliner
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto, ValueInfoProto

from expanders.onnx import protos
from expanders.support.errors import Declined, InvalidGraph


def inline_local_functions(model: ModelProto, must_go: Callable[[NodeProto], bool]) -> None:
    """Inlines the functions that hold a node which must go, since only a call gives it types and attrs."""
    bodies: dict[protos.OpId, list[NodeProto]] = {}
    for function in model.functions:
        bodies.setdefault((function.domain, function.name), []).extend(protos.nested(function.node))
    chosen: set[protos.OpId] = set()
    while more := {
        name
        for name, nodes in bodies.items()
        if name not in chosen and any(must_go(node) or protos.op_id(node) in chosen for node in nodes)
    }:
        chosen |= more
    opsets = protos.opsets_of(model)
    chosen -= {(each.domain, each.name) for each in model.functions if not _means_the_same(each, opsets)}
    calls = {name: set(map(protos.op_id, bodies[name])) for name in chosen}
    # Callers go first, so that each call is seen with its attrs, and can be given the defaults of the others.
    while chosen:
        outermost = chosen.difference(*(calls[name] for name in chosen))
        if not outermost:
            raise InvalidGraph("one of the model's functions calls itself")
        _inline(model, outermost)
        chosen -= outermost


def _means_the_same(function: FunctionProto, opsets: Mapping[str, int]) -> bool:
    """Whether its nodes do, at the model's opsets."""
    own = protos.opsets_of(function)
    pairs = (
        [protos.schema_of(node, each) for each in (own, {**own, **opsets})]
        for node in protos.nested(function.node)
    )
    return all(
        (first and first.since_version) == (second and second.since_version) for first, second in pairs
    )


def _inline(model: ModelProto, names: set[protos.OpId]) -> None:
    graph = model.graph
    places = [at for at, each in enumerate(model.functions) if (each.domain, each.name) in names]
    chosen = [model.functions[at] for at in places]
    opsets = protos.opsets_of(model)
    for stated in (each for function in chosen for each in function.opset_import):
        if protos.domain_of(stated.domain) not in opsets:
            model.opset_import.append(stated)
        stated.version = opsets.setdefault(protos.domain_of(stated.domain), stated.version)
    defaults = {(each.domain, each.name, each.overload): each.attribute_proto for each in chosen}
    for node in protos.nested(graph.node):
        if protos.op_id(node) in names:
            _add_defaults(node, defaults.get((node.domain, node.op_type, node.overload), ()))
    given = [ValueInfoProto(name=name) for name in sorted(protos.given_names(graph))]
    skeleton = ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=chosen,
        graph=GraphProto(node=graph.node, input=given, output=graph.output, value_info=graph.value_info),
    )
    try:
        inlined = onnx.inliner.inline_selected_functions(skeleton, sorted(names))
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise InvalidGraph(f"the model's functions cannot be inlined: {error}") from None
    del graph.node[:]
    graph.node.extend(inlined.graph.node)
    still_called = set(map(protos.op_id, protos.all_nodes(model)))
    for at in reversed(places):
        if (model.functions[at].domain, model.functions[at].name) not in still_called:
            del model.functions[at]


def _add_defaults(node: NodeProto, defaults: Iterable[AttributeProto]) -> None:
    """The inliner passes over them, so the body's own ops would fall back on theirs."""
    given = {attr.name for attr in node.attribute}
    node.attribute.extend(attr for attr in defaults if attr.type and attr.name not in given)


def has_body(node: NodeProto, opsets: Mapping[str, int]) -> bool:
    schema: Any = protos.schema_of(node, opsets)
    return schema is not None and bool(schema.has_function or schema.has_context_dependent_function)


def body_of(
    node: NodeProto, opsets: Mapping[str, int], types: Mapping[str, TypeProto], fresh: Callable[[str], str]
) -> list[NodeProto]:
    """The nodes by which ONNX defines a standard op. `fresh` gives a name that the model does not have."""
    outside = sorted(protos.reads(node))
    graph = GraphProto(
        node=[node],
        input=[ValueInfoProto(name=name, type=types[name]) for name in outside],
        output=[ValueInfoProto(name=name) for name in node.output if name],
    )
    schema: Any = protos.schema_of(node, opsets)
    _add_defaults(graph.node[0], (each.default_value for each in schema.attributes.values()))
    model = ModelProto(ir_version=onnx.IR_VERSION, opset_import=protos.imports_of(opsets), graph=graph)
    try:
        inlined = onnx.inliner.inline_selected_functions(
            model, [protos.op_id(node)], inline_schema_functions=True
        )
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise Declined(f"ONNX's function body cannot be inlined: {error}") from None
    if any(protos.op_id(each) == protos.op_id(node) for each in inlined.graph.node):
        raise Declined("ONNX has no function body for it at the model's opset")
    _rename(inlined, {"", *outside, *node.output}, lambda name: fresh(f"{node.name or node.op_type}/{name}"))
    return list(inlined.graph.node)


def _rename(model: ModelProto, kept: set[str], fresh: Callable[[str], str]) -> None:
    names = {name: fresh(name) for name in sorted(protos.all_names(model) - kept)}
    for node in protos.all_nodes(model):
        node.name = node.name and fresh(node.name)
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for graph in protos.all_graphs(model):
        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            value.name = names.get(value.name, value.name)

"""Walks a model, and puts in the place of each node that the target lacks the nodes of its expansion."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Hashable, Iterable
from typing import Callable, NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto

from expanders.onnx import functions, protos
from expanders.onnx.adapting import ADAPTERS
from expanders.onnx.emitter import Emitter, Names, Value
from expanders.onnx.inference import Scope, anonymous
from expanders.onnx.nodes import declare_first_result, expand_node
from expanders.onnx.target import OnnxTarget
from expanders.onnx.type_protos import contradicts
from expanders.support.errors import Declined, InvalidDocument, InvalidRequest, brief

Known = ChainMap[Hashable, Value]
# The oldest opset in which a model of this IR version is likely to be run.
_OPSET_FOR_IR_VERSION = {6: 11, 7: 13}


class Left(NamedTuple):
    """A kind of node that could not be expanded."""

    op: str
    reason: str


class ModelExpansion:
    """Expands a model in place."""

    def __init__(
        self,
        model: ModelProto,
        target: str = "onnx",
        without: Iterable[str] = (),
        load: Callable[[TensorProto], TensorProto] = lambda tensor: tensor,
    ) -> None:
        if not model.HasField("graph") or not model.opset_import:
            raise InvalidDocument("not an ONNX model, or one that is cut short: it has no graph or no opset")
        texts = [text for node in protos.all_nodes(model) for text in (node.op_type, node.domain)]
        # Protobuf gives bytes for a string that is not UTF-8.
        if not all(
            isinstance(text, str) for text in (*texts, *protos.all_names(model), *protos.opsets_of(model))
        ):
            raise InvalidDocument("the model is damaged: a name in it is not text")
        self.model = model
        self.opsets = protos.opsets_of(model)
        self.opsets.setdefault(protos.STANDARD, _OPSET_FOR_IR_VERSION.get(max(model.ir_version, 6), 17))
        self.target = OnnxTarget(target, self.opsets[protos.STANDARD], without)
        self.load = load
        # For each op: how many nodes were expanded, and into how many.
        self.expanded: Counter[str] = Counter()
        self.written: Counter[str] = Counter()
        self.left: Counter[Left] = Counter()
        self.on_expanded: Callable[[NodeProto, Scope], None] = lambda node, scope: None
        self.on_progress: Callable[[], None] = lambda: None
        self._local = {(each.domain, each.name) for each in model.functions}
        functions.inline_local_functions(model, self._must_go)
        self.opsets.update(protos.opsets_of(model))
        self._names = Names(protos.all_names(model))
        self._read = {name for node in protos.all_nodes(model) for name in node.input}
        self._read |= {each.name for graph in protos.all_graphs(model) for each in graph.output}

    def run(self) -> None:
        graph = self.model.graph
        # Up to IR version 3 every initializer had to be listed as an input.
        scope = Scope(self.opsets, self.load).enter(graph, overridable=self.model.ir_version > 3)
        self._expand_graph(graph, scope, ChainMap(), self.on_progress)
        for function in self.model.functions:
            for node in filter(self._must_go, protos.nested(function.node)):
                reason = f"its function {brief(function.name)} cannot be inlined at the model's opset"
                self.left[Left(protos.op_title(node), reason)] += 1
        self._drop_unused_imports()

    def refusal(self) -> Declined | None:
        if not self.left:
            return None
        kinds = "; ".join(f"{count} x {op}: {reason}" for (op, reason), count in self.left.items())
        return Declined(f"some nodes cannot be expanded: {kinds}")

    def _must_go(self, node: NodeProto) -> bool:
        domain, op_type = op = protos.op_id(node)
        if op in self._local and op not in ADAPTERS:
            return False
        schema = protos.schema_of(node, self.opsets)
        if schema is None or (schema.deprecated and op in ADAPTERS):
            return True
        return domain == protos.STANDARD and op_type in self.target.without

    def _expand_graph(
        self, graph: GraphProto, scope: Scope, known: Known, step: Callable[[], None] = lambda: None
    ) -> list[TypeProto]:
        """Gives the types of the graph's outputs."""
        nodes: list[NodeProto] = []
        for node in protos.in_dependency_order(graph.node):
            nodes += self._replacement(node, scope, known)
            step()
        scope.require([each.name for each in graph.output], f"the graph {brief(graph.name)}")
        if len(nodes) != len(graph.node) or any(new is not old for new, old in zip(nodes, graph.node)):
            del graph.node[:]
            graph.node.extend(nodes)
        for at in reversed(range(len(graph.value_info))):
            stated = graph.value_info[at]
            if stated.name not in scope.types or contradicts(stated.type, scope.types[stated.name]):
                del graph.value_info[at]
        return [scope.types[each.name] for each in graph.output]

    def _replacement(self, node: NodeProto, scope: Scope, known: Known) -> list[NodeProto]:
        scope.require(node.input, f"node {brief(node.name or node.op_type)}")
        scope.complete(node)
        if self._must_go(node):
            title = protos.op_title(node)
            try:
                nodes = self._expansion(node, scope, known)
            except (Declined, InvalidRequest) as error:
                self.left[Left(title, anonymous(error.reason))] += 1
            else:
                self.expanded[title] += 1
                self.written[title] += sum(each.op_type != "Constant" for each in nodes)
                self.on_expanded(node, scope)
                return nodes
        bodies = [
            self._expand_graph(
                body, scope.enter(body, node), ChainMap() if scope.is_shadowed_by(body) else known.new_child()
            )
            for body in protos.subgraphs(node)
        ]
        scope.carry(node, bodies)
        declare_first_result(node, scope)
        return [node]

    def _expansion(self, node: NodeProto, scope: Scope, known: Known) -> list[NodeProto]:
        if protos.op_id(node) in ADAPTERS:
            prefix = f"{node.name or next(filter(None, node.output), node.op_type)}/"
            emitter = Emitter(self.target.opset, self.target.without, self._names, prefix, known)
            expand_node(node, self._read, scope, self.target, emitter)
            return emitter.finish()
        if not functions.has_body(node, self.opsets):
            if protos.schema_of(node, self.opsets) is None:
                raise Declined("it is not standard at the model's opset, and has no adapter")
            raise Declined("it is left out, and has neither an adapter nor a function body")
        body = functions.body_of(node, self.opsets, scope.types, self._names.fresh)
        self._read.update(name for each in protos.nested(body) for name in each.input)
        self._read.update(name for each in protos.nested(body) for name in each.output)
        return [new for each in body for new in self._replacement(each, scope, known)]

    def _drop_unused_imports(self) -> None:
        model = self.model
        used = {protos.domain_of(node.domain) for node in protos.all_nodes(model)}
        used |= {each.domain for each in model.functions}
        used = used or {protos.STANDARD}
        for function in model.functions:
            own = {protos.domain_of(node.domain) for node in protos.nested(function.node)} | {protos.STANDARD}
            for at in reversed(range(len(function.opset_import))):
                if protos.domain_of(function.opset_import[at].domain) not in own:
                    del function.opset_import[at]
        if model.training_info:
            return
        imports = [each for each in model.opset_import if protos.domain_of(each.domain) in used]
        if protos.STANDARD in used - protos.opsets_of(model).keys():
            imports += protos.imports_of({protos.STANDARD: self.target.opset})
        del model.opset_import[:]
        model.opset_import.extend(imports)


def expand_model(
    model: ModelProto, target: str = "onnx", *, without: Iterable[str] = (), partial: bool = False
) -> ModelProto:
    """A copy of the model with only the ops that the target has: "onnx" or "onnx-core", less `without`.

    Raises Declined where a node cannot be expanded; with `partial`, such nodes are left in. External data is
    not read, and the copy refers to the same files.
    """
    result = ModelProto()
    result.CopyFrom(model)
    expansion = ModelExpansion(result, target, without)
    expansion.run()
    refusal = expansion.refusal()
    if refusal and not partial:
        raise refusal
    return result

"""Target: what a back end takes. It reads composite graphs, whose rules hold for all, or else ONNX."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import inf, prod
from typing import Any, Callable, Protocol

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node, TensorType
from expanders.ir.primitive import Lowering, Primitive
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.passes.legality import Objection, OnRefusal
from expanders.support.errors import Declined, brief
from expanders.targets.limits import NO_LIMITS, Facts, Limits, facts_of

Constraint = Callable[[Node], "Objection | None"]


class Dialect(Protocol):
    """How a back end that does not read composite graphs comes by its own nodes."""

    def name_of(self, name: str) -> str:
        """The back end's name for a primitive."""

    def limited(self, limits: Limits, node: Node) -> tuple[Limits, Facts]:
        """An entry's limits and a node's facts, in the same terms."""

    def objection(self, target: Target, node: Node) -> Objection | None: ...

    def prepare(self, target: Target, graph: Graph, is_model: bool) -> Graph: ...

    def finish(self, target: Target, graph: Graph, on_refusal: OnRefusal | None) -> Graph: ...


def lowered_by(rule: Callable[..., Tensor]) -> Objection:
    return Objection([Lowering(rule, exact=True)])


def _spread(x: Tensor, joint: shapes.Shape, operands: Sequence[Tensor]) -> Tensor:
    """BroadcastTo cannot state an unknown size. Ones that are computed from the operands can have it."""
    if shapes.is_static(joint) or x.dtype in dtypes.COMPLEXES:
        return x.broadcast_to(joint)
    if shapes.needs_no_broadcast(x.shape, joint) and x.shape:
        return x
    models = [each for each in operands if not shapes.is_scalar(each.shape)]
    whole = [each for each in models if shapes.needs_no_broadcast(each.shape, joint)]
    first, *others = (
        p.Maximum((each if each.dtype == "bool" else each < 1).astype("int32"), 1)
        for each in whole[:1] or models
    )
    ones = prod(others, start=first)
    return (x.astype("int32") * ones).astype("bool") if x.dtype == "bool" else x * ones.astype(x.dtype)


def _operands_are_spread(node: Node) -> Objection | None:
    """Select and Complex do not broadcast a tensor."""
    primitive, shape = node.primitive, node.shape
    for x in node.operands:
        if shapes.same(x.shape, shape) or (x.is_constant and primitive is p.Select):
            continue
        if shapes.is_static(shape) or not shapes.needs_no_broadcast(x.shape, shape):
            break
    else:
        return None

    def spread(*operands: Tensor) -> Tensor:
        joint = primitive.infer(operands, {})[0]
        kept = primitive is p.Select
        whole: Tensor = primitive(
            *[x if x.is_constant and kept else _spread(x, joint, operands) for x in operands]
        )
        return whole

    return lowered_by(spread)


def _sizes_are_known(node: Node) -> Objection | None:
    """An attr holds numbers. Only Reshape can work one size out for itself."""
    stated = [size for each in node.attrs.values() for size in (each if type(each) is tuple else (each,))]
    unknown = [size for size in stated if not sizes.is_known(size)]
    if node.primitive is p.Reshape and stated.count(shapes.UNKNOWN) <= 1:
        return None
    if unknown or node.primitive is p.Reshape:
        old = (
            shapes.at_rank(node.operands[0].shape, len(node.shape)) if node.primitive is p.BroadcastTo else ()
        )
        if_one = {*map(sizes.is_stretched, old, node.shape)} - {False} == {None}
        need = f"a {node.op} to {list(node.shape)}"
        return Objection(error=sizes.UnknownSize(next(iter(unknown), None), need, if_one))
    if node.primitive is p.PadAkg and not -float("inf") < node.attrs["pad_val"] < float("inf"):
        return Objection(p.PadAkg.lowerings)
    return None


def _is_folded_reshape(node: Node, limits: Limits) -> bool:
    """A model's weight may be past the limit on ranks, since it is reshaped before the model is written."""
    if node.primitive is not p.Reshape or "data" not in node.operands[0].attrs:
        return False
    data = node.operands[0].attrs["data"]
    return not (data.is_symbolic or data.cost == inf or limits.broken_by_types([node]))


_SIZED = (p.Reshape, p.BroadcastTo, p.Tile, p.StridedSlice, p.PadAkg, p.UnPadAkg, p.Iota, p.OneHot)


class Target:
    """`primitives` names built-in primitives, users' own, and the fused ops that are to stay whole.

    With an `opset` the back end reads ONNX, the names are ONNX's, and the `dialect` says what it takes.
    `limits` hold for every node, and `entries` adds to them by name.
    """

    # The ops that `vet` is asked about.
    vetted: frozenset[str] = frozenset()

    def __init__(
        self,
        name: str,
        primitives: Iterable[str],
        *,
        opset: int | None = None,
        dialect: Dialect | None = None,
        limits: Limits = NO_LIMITS,
        entries: Mapping[str, Limits] | None = None,
    ) -> None:
        self.name, self.opset, self.dialect = name, opset, dialect
        self.primitives = frozenset(primitives) - {p.Fill.name}
        # The names by which it may keep ops of ours whole.
        self.listed = self.primitives if opset is None else frozenset()
        self.limits = limits = NO_LIMITS if limits == NO_LIMITS else limits
        self.entries = {key: each for key, each in (entries or {}).items() if key in self.primitives}
        self._joint_limits = {key: each.within(limits) for key, each in self.entries.items()}
        # The precision that is forced on every op, where the target has no float32 to compute in.
        floats = dtypes.FLOATS & (limits.dtypes or dtypes.ALL)
        self.float_dtype = "float16" if "float32" not in floats and "float16" in floats else None
        self._constraints: dict[Primitive, list[Constraint]] = {}
        # Primitives whose every node is taken. Stating them only saves asking.
        self._unconditional: frozenset[Any] = frozenset()
        if opset is None:
            if limits is NO_LIMITS:
                plain = self.primitives.difference(self.entries)
                self._unconditional = frozenset(each for key, each in BUILT_IN.items() if key in plain)
            self.constrain(_operands_are_spread, p.Select, p.Complex)
            self.constrain(_sizes_are_known, *_SIZED, p.StandardNormal)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._settings()), (self.name, self.primitives)

    def _settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("opset", "dialect", "limits", "entries")}

    def __repr__(self) -> str:
        return f"<Target {self.name}>"

    def constrain(self, constraint: Constraint, *primitives: Primitive) -> None:
        for primitive in primitives:
            self._constraints.setdefault(primitive, []).append(constraint)
        self._unconditional = self._unconditional.difference(primitives)

    def has(self, primitive: Primitive) -> bool:
        return primitive.name in self.primitives

    def lists(self, name: str) -> bool:
        """Whether it has the ONNX op, or the primitive, of this name."""
        return self.name_of(name) in self.primitives

    def name_of(self, name: str) -> str:
        """What its list would call a primitive."""
        return self.dialect.name_of(name) if self.dialect else name

    def limits_of(self, name: str) -> Limits:
        """All the limits that hold for the nodes of one primitive or op."""
        return self._joint_limits.get(name, self.limits)

    def takes(self, graph: Graph) -> bool:
        if self.dialect:
            return False
        taken = self._unconditional
        for node in graph.nodes:
            if node.primitive not in taken and self.objection(node):
                return False
        return self.limits is NO_LIMITS or not self.objection_to_boundary(graph)

    def objection_to_boundary(self, graph: Graph) -> Declined | None:
        """A graph's own inputs and outputs keep their types, so no rule can help them."""
        for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
            for at, tensor in enumerate(tensors):
                if broken := self.limits.broken_by_types([tensor]):
                    which = f"{side} {brief(tensor.name) if tensor.name else at}"
                    return Declined(f"target {self.name} takes tensors {broken[1]} for {which}")
        return None

    def objection(self, node: Node) -> Objection | None:
        """None if the node may stay as it is."""
        if node.primitive.is_opaque:
            return None
        if self.dialect:
            objection = self.dialect.objection(self, node)
            return objection if objection and objection.is_missing else self._past_limits(node) or objection
        if not self.has(node.primitive):
            return Objection(node.primitive.lowerings, is_missing=True)
        return self._past_limits(node) or (self._against_format(node) if self.opset is None else None)

    def _past_limits(self, node: Node) -> Objection | None:
        name = self.name_of(node.op)
        limits = self.limits_of(name)
        if limits is NO_LIMITS or _is_folded_reshape(node, limits):
            return None
        limits, facts = self.dialect.limited(limits, node) if self.dialect else (limits, facts_of(node))
        if not (broken := limits.broken_by_facts(facts)):
            return None
        from expanders.targets.meeting import rules_for

        key, words = broken
        # Other steps would have the same shapes, so they do not help an elementwise node with those.
        is_of_shapes = node.primitive.elementwise and key in ("max_rank", "broadcast")
        own = () if is_of_shapes and node.primitive.is_builtin else node.primitive.lowerings
        return Objection(
            [*own, *rules_for(node, limits, key)],
            Declined(f"target {self.name} takes {name} {words}"),
            can_wait=key == "max_rank" and node.primitive is p.Reshape,
        )

    def _against_format(self, node: Node) -> Objection | None:
        for constraint in self._constraints.get(node.primitive, ()):
            if objection := constraint(node):
                return objection
        if not node.primitive.is_builtin:
            # A user's primitive may be told that a size is -1, but a sum of such sizes has no number.
            for value in node.attrs.values():
                for size in value if type(value) is tuple else (value,):
                    if not (sizes.is_known(size) or size.name):
                        return Objection(error=sizes.UnknownSize(size, node.op))
        return None

    def without(self, names: Iterable[str]) -> Target:
        return Target(self.name, self.primitives.difference(names), **self._settings())

    def adding(self, names: Iterable[str]) -> Target:
        return Target(self.name, self.primitives.union(names), **self._settings())

    def on(self, process: str) -> Target:
        """The target as it is for one `process`."""
        return self

    def prepare(self, graph: Graph, is_model: bool = False) -> Graph:
        """The graph as it is to be lowered: what no rule for a single node can do is done here."""
        if self.dialect:
            graph = self.dialect.prepare(self, graph, is_model)
        if self.limits is NO_LIMITS:
            return graph
        if error := self.objection_to_boundary(graph):
            raise error
        # A Reshape that meets a limit would lose an output's format.
        formats = [each.format for each in graph.output_types]
        return self.in_its_dtypes(Graph(graph.inputs, graph.nodes, graph.outputs, graph.writes, formats))

    @property
    def narrows_indices(self) -> bool:
        """Whether a model's int64 is made int32 for it."""
        available = self.limits.dtypes or dtypes.ALL
        return "int32" in available and "int64" not in available

    def in_its_dtypes(self, graph: Graph) -> Graph:
        if self.limits.dtypes is None:
            return graph
        from expanders.passes.integers import carried

        return carried(graph, self.limits.dtypes)

    @property
    def writes_inputs(self) -> bool:
        """If not, each written input's new value is a further output, in the order of the inputs."""
        return self.has(p.Assign) or self.has(p.InplaceAssign)

    def vet(self, op: str, inputs: Sequence[TensorType], attrs: Attrs, precision: str | None) -> None:
        """Declines a call of a built-in op that the back end is better off without."""

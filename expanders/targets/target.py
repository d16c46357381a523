"""Target: a back end that reads composite graphs. It chooses the primitives; the reply rules hold for all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, Callable

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node, TensorType
from expanders.ir.primitive import Lowering, Primitive
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.passes.legality import Legality, Objection

Constraint = Callable[[Node], "Objection | None"]


def respelt(spell: Callable[..., Tensor]) -> Objection:
    return Objection([Lowering(spell, exact=True)])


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
        if x.shape == shape or (x.is_constant and primitive is p.Select):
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

    return respelt(spread)


def _sizes_are_known(node: Node) -> Objection | None:
    """An attr holds numbers. Only Reshape can work one size out for itself."""
    stated = [size for each in node.attrs.values() for size in (each if type(each) is tuple else (each,))]
    unknown = [size for size in stated if not sizes.is_known(size)]
    if node.primitive is p.Reshape and stated.count(shapes.UNKNOWN) <= 1:
        return None
    if unknown or node.primitive is p.Reshape:
        return Objection(
            error=sizes.UnknownSize(next(iter(unknown), None), f"a {node.op} to {list(node.shape)}")
        )
    if node.primitive is p.PadAkg and not -float("inf") < node.attrs["pad_val"] < float("inf"):
        return Objection(p.PadAkg.lowerings)
    return None


_SIZED = (p.Reshape, p.BroadcastTo, p.Tile, p.StridedSlice, p.PadAkg, p.UnPadAkg, p.Iota, p.OneHot)


class Target(Legality):
    """`primitives` names built-in primitives, users' own, and the fused ops that are to stay whole."""

    # The ops that `vet` is asked about.
    vetted: frozenset[str] = frozenset()

    def __init__(self, name: str, primitives: Iterable[str]) -> None:
        super().__init__(name, frozenset(primitives) - {p.Fill.name})
        self._constraints: dict[Primitive, list[Constraint]] = {}
        self.unconditional = frozenset(each for name, each in BUILT_IN.items() if name in self.primitives)  # type: ignore[misc]
        self.constrain(_operands_are_spread, p.Select, p.Complex)
        self.constrain(_sizes_are_known, *_SIZED, p.StandardNormal)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.primitives)

    def __repr__(self) -> str:
        return f"<Target {self.name}>"

    def constrain(self, constraint: Constraint, *primitives: Primitive) -> None:
        for primitive in primitives:
            self._constraints.setdefault(primitive, []).append(constraint)
        self.unconditional = self.unconditional.difference(primitives)

    def objection(self, node: Node) -> Objection | None:
        if not self.has(node.primitive):
            return super().objection(node)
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
        return Target(self.name, self.primitives.difference(names))

    def on(self, process: str) -> Target:
        """The target as it is for one `process`."""
        return self

    def prepare(self, graph: Graph) -> Graph:
        """Before a graph is lowered, joins nodes that the back end takes only as one."""
        return graph

    def vet(self, op: str, inputs: Sequence[TensorType], attrs: Attrs, precision: str | None) -> None:
        """Declines a call of a built-in op that the back end is better off without."""

"""All that we know of AKG, MindSpore's kernel compiler."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from expanders import primitives as p
from expanders.ir import shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node, TensorType
from expanders.ir.primitive import Primitive
from expanders.ir.shapes import UNKNOWN
from expanders.ir.tensor import Tensor
from expanders.passes.legality import Objection
from expanders.primitives.products import summed_products
from expanders.primitives.reduction import reduced_shape
from expanders.support.errors import Declined, ExpanderError
from expanders.targets.target import Target, lowered_by

PRIMITIVES = """
    Add Sub Mul RealDiv Div FloorDiv Mod FloorMod Pow Maximum Minimum
    Neg Abs Sign Floor Exp Log Sqrt Rsqrt Reciprocal Tanh Erf Sin Cos Atan
    Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot IsNan IsInf
    IsFinite Select CReal CImag Complex Cast Reshape BroadcastTo Tile Transpose Gather StridedSlice
    PadAkg UnPadAkg ReduceSum ReduceMax ReduceMin ReduceProd Argmax Argmin MatMul BatchMatMul Conv2D
    StandardNormal Assign InplaceAssign
"""


def _position_drops_its_axes(node: Node) -> Objection | None:
    """Argmax and Argmin ignore keep_dims."""
    if not node.attrs["keep_dims"]:
        return None
    primitive = node.primitive
    return lowered_by(
        lambda x, axis, keep_dims: primitive(x, axis=axis).reshape(reduced_shape(x.shape, axis, True))
    )


def _indices_are_a_vector(node: Node) -> Objection | None:
    """MindSpore only ever hands AKG a vector of indices."""
    x, indices = node.operands
    if len(indices.shape) == 1 or (indices.shape and UNKNOWN in x.shape + indices.shape):
        return None

    def flattened(x: Tensor, indices: Tensor, axis: int) -> Tensor:
        picked = p.Gather(x, indices.reshape((indices.count(),)), axis=axis)
        return picked.reshape(shapes.with_size(x.shape, x.axis(axis), indices.shape))

    return lowered_by(flattened)


def _convolves_float16(node: Node) -> Objection | None:
    """Its result too: whatever dst_type says, AKG writes float16."""
    return None if node.operands[0].dtype == node.dtype == "float16" else Objection(p.Conv2D.lowerings)


def _is_rounded_convolution(node: Node) -> bool:
    if node.primitive is not p.Cast or node.operands[0].primitive is not p.Conv2D:
        return False
    return {node.dtype, node.operands[0].operands[0].dtype} == {"float16"}


def _convolved_into_float16(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    if not _is_rounded_convolution(node):
        return None
    (wide,) = operands
    return p.Conv2D(*wide.operands, **{**wide.attrs, "dst_type": "float16"})


def _multiplies_float16(node: Node) -> Objection | None:
    return None if node.operands[0].dtype == "float16" else lowered_by(summed_products)


def _states_operand_formats(node: Node) -> Objection | None:
    if {"left_format", "right_format"} <= {*node.attrs, *node.notes}:
        return None
    primitive = node.primitive
    return lowered_by(
        lambda a, b, **attrs: primitive(a, b, **attrs, left_format=a.format, right_format=b.format)
    )


def _log_is_slow(node: Node) -> Objection | None:
    """The ln(1 + e^-|x|) of Softplus and the logistic losses runs nearly twice as fast as a series."""
    for primitive in (p.Log1p, p.Exp, p.Neg):
        if node.primitive is not primitive:
            return None
        (node,) = node.operands
    if node.primitive is not p.Abs or node.dtype != "float32":
        return None
    from expanders.primitives import polynomials

    return lowered_by(polynomials.log1p)


_PRODUCT_CONSTRAINTS = {"cuda": _multiplies_float16, "aicore": _states_operand_formats}


class Akg(Target):
    """A user's own primitive passes through, since only the user knows what their AKG has been taught."""

    vetted = frozenset({"MatMul", "BatchMatMul", "Conv2D"})

    def __init__(self, lacking: frozenset[str] = frozenset(), process: str = "") -> None:
        name = f"akg without {', '.join(sorted(lacking))}" if lacking else "akg"
        super().__init__(name, frozenset(PRIMITIVES.split()) - lacking)
        self._lacking, self._process = lacking, process
        self._on: dict[str, Akg] = {}
        self.constrain(_position_drops_its_axes, p.Argmax, p.Argmin)
        self.constrain(_indices_are_a_vector, p.Gather)
        self.constrain(_convolves_float16, p.Conv2D)
        if process:
            self.constrain(_PRODUCT_CONSTRAINTS[process], p.MatMul, p.BatchMatMul)

    def __reduce__(self) -> tuple[Any, ...]:
        return Akg, (self._lacking, self._process)

    def has(self, primitive: Primitive) -> bool:
        return super().has(primitive) if primitive.is_builtin else primitive.name not in self._lacking

    def objection(self, node: Node) -> Objection | None:
        return _log_is_slow(node) or super().objection(node)

    def without(self, names: Iterable[str]) -> Target:
        return Akg(self._lacking.union(names), self._process)

    def adding(self, names: Iterable[str]) -> Target:
        return Akg(self._lacking.difference(names), self._process)

    def on(self, process: str) -> Target:
        process = process.strip().lower()
        if process in _PRODUCT_CONSTRAINTS and process not in self._on:
            self._on[process] = Akg(self._lacking, process)
        return self._on.get(process, self)

    def prepare(self, graph: Graph, is_model: bool = False) -> Graph:
        if self.has(p.Conv2D) and any(map(_is_rounded_convolution, graph.nodes)):
            from expanders.ir.rewrite import rewrite

            return rewrite(graph, _convolved_into_float16)
        return graph

    def vet(self, op: str, inputs: Sequence[TensorType], attrs: Attrs, precision: str | None) -> None:
        if op == "Conv2D":
            _vet_convolution(inputs[0], inputs[1], attrs, precision)
        else:
            _vet_product(inputs[0], inputs[1], attrs["transpose_a"], attrs["transpose_b"])


def _vet_product(a: TensorType, b: TensorType, transpose_a: bool, transpose_b: bool) -> None:
    """With an inner dimension of 1, a product is a broadcast Mul. Any other is the compiler's own work."""
    operands = [Node(_logical_shape(each), each.dtype) for each in (a, b)]
    try:
        p.MatMul.infer(
            operands, {"transpose_a": transpose_a, "transpose_b": transpose_b, "dst_type": a.dtype}
        )
    except ExpanderError:
        return  # The op says what is wrong.
    inner = operands[0].shape[-2 if transpose_a else -1], operands[1].shape[-1 if transpose_b else -2]
    if inner != (1, 1):
        size = inner[0] if inner[0] != 1 else inner[1]
        raise Declined(f"only an inner dimension of 1 is expanded for AKG, got {size}", "a")


def _logical_shape(tensor: TensorType) -> shapes.Shape:
    from expanders.passes import fractal_nz

    return fractal_nz.logical_shape(tensor.shape) if fractal_nz.is_blocked(tensor) else tensor.shape


def _vet_convolution(x: TensorType, weight: TensorType, attrs: Attrs, precision: str | None) -> None:
    stride, dilation = tuple(attrs["stride"]), attrs["dilation"]
    if {len(x.shape), len(weight.shape), len(stride), len(attrs["pad_list"])} != {4}:
        return  # The op says what is wrong.
    grouped = next((name for name in ("group", "groups") if attrs.get(name, 1) != 1), None)
    for unsupported, what, subject in (
        (not attrs["channels_last"], "a format other than NHWC", ("input_desc", 0, "format")),
        (grouped, "more than one group", grouped),
        (set(dilation) - {1}, f"dilation {list(dilation)}", "dilation"),
        (stride[:2] != (1, 1), f"stride {list(stride)}, whose first two must be 1,", "stride"),
        (UNKNOWN in weight.shape, "a weight of unknown (-1) size", "weight"),
    ):
        if unsupported:
            raise Declined(f"a convolution with {what} is not expanded for AKG", subject)
    is_pointwise = weight.shape[1:3] == (1, 1) and stride == (1, 1, 1, 1)
    if is_pointwise or precision == "float16" or not shapes.compatible(x.shape[3:], weight.shape[3:]):
        return
    for position, tensor in enumerate((x, weight)):
        if tensor.dtype != "float16":
            raise Declined(
                f"AKG convolves only float16, got {tensor.dtype}", ("input_desc", position, "data_type")
            )


AKG = Akg()

"""The float type that an op computes in, and where half precision will do."""

from __future__ import annotations

from collections.abc import Sequence

from expanders import primitives as p
from expanders.ir import dtypes
from expanders.ir.builder import Builder, current
from expanders.ir.graph import Graph, postponed
from expanders.ir.node import TensorType
from expanders.ir.primitive import constant
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import Tensor
from expanders.primitives.products import PRODUCTS

_DOUBLES: frozenset[str | None] = frozenset({"float64", "complex128"})
# A compiler accumulates in the declared type, so these round at every element.
_ACCUMULATING = frozenset({p.ReduceSum, p.ReduceProd, p.CumSum, p.ScatterAdd, *PRODUCTS})
# What a Cast may be simplified with.
_MAY_FOLD = frozenset({None, p.Cast, p.BroadcastTo, p.Fill})


def working_dtype(tensors: Sequence[TensorType], others: Sequence[str | None] = ()) -> str:
    for tensor in tensors:
        if tensor.dtype in _DOUBLES:
            return "float64"
    return "float32" if _DOUBLES.isdisjoint(others) else "float64"


def widen(inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs with every float in the working type. A cast that the op never uses is dropped later."""
    builder = current()
    working = builder.float_dtype
    attrs = {"dst_type": working}
    widened = []
    for tensor in inputs:
        if tensor.dtype != working and tensor.dtype in dtypes.FLOATS:
            source, tensor = tensor, p.Cast.emit((tensor,), attrs, (tensor.shape, working, tensor.format))
            builder.variables[tensor] = source
        widened.append(tensor)
    return widened


def rounded(tensor: Tensor, dtype: str) -> Tensor:
    """`astype`, with no search for a simpler form where a float32 step's result goes to a half type."""
    if tensor.dtype == dtype:
        return tensor
    if tensor.dtype == "float32" and dtype in dtypes.HALVES and tensor.primitive not in _MAY_FOLD:
        return p.Cast.emit((tensor,), {"dst_type": dtype}, (tensor.shape, dtype, tensor.format))
    return tensor.astype(dtype)


def narrowed(graph: Graph, builder: Builder, is_forced: bool) -> Graph:
    """The builder's graph, without the widening that changes nothing."""
    half = next(iter(builder.variables.values())).dtype
    if half in dtypes.HALVES and not is_forced and _needs_no_widening(graph, builder, half):
        return _narrow(graph, half, builder.float_dtype)
    return narrow_products(graph)


def _narrow(graph: Graph, half: str, wide: str) -> Graph:
    """The same steps in the inputs' own half type."""

    def in_half(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor:
        attrs, dtype = node.attrs, half if node.dtype == wide else node.dtype
        if node.primitive is p.Cast:
            return operands[0] if operands[0].dtype == dtype else operands[0].astype(dtype)
        if attrs.get("dst_type") == wide:
            attrs = {**attrs, "dst_type": half}
        # All else that is wide has been narrowed by now.
        operands = tuple([constant(x.value, half) if x.dtype == wide else x for x in operands])
        inferred = (node.shape, dtype, node.format) if node.primitive.is_builtin else None
        narrow: Tensor = node.primitive.emit(operands, attrs, inferred)
        narrow.value = node.value
        return narrow if inferred else narrow.astype(dtype)

    return rewrite(postponed(graph, [node for node in graph.nodes if node.dtype == wide])[0], in_half)


def _needs_no_widening(graph: Graph, builder: Builder, half: str) -> bool:
    """Whether all floats are of one half type, and no step rounds or one does and the rest only move data."""
    # All that the op traced on its widened inputs, whether or not the graph has kept it.
    steps = builder.nodes[len(builder.variables) :]
    computing = rounding = 0
    for node in steps:
        primitive = node.primitive
        if primitive is p.Cast:
            if node.dtype != half and node.dtype in dtypes.INEXACT and node.operands[0].dtype != "bool":
                return False
        elif not primitive.only_moves_data:
            computing += 1
            rounding += primitive.rounds and node.dtype in dtypes.INEXACT
            if rounding and (computing > 1 or primitive in _ACCUMULATING or not node.operands):
                return False
        elif not node.operands and node.value is None:
            return False
    for tensor in [*graph.writes, *[operand for node in builder.nodes for operand in node.operands]]:
        if tensor.primitive is None and tensor.dtype != half and tensor.dtype in dtypes.INEXACT:
            is_exact_constant = tensor.value is not None and dtypes.half_holds(half, tensor.value)
            if not is_exact_constant:
                return False
    return dtypes.INEXACT.intersection([output.dtype for output in graph.outputs]) <= {half}


def narrow_products(graph: Graph) -> Graph:
    """Feeds a product the half-precision values that its operands were widened from, as matrix units want."""
    for node in graph.nodes:
        if node.primitive in PRODUCTS:
            break
    else:
        return graph
    halves: dict[Tensor, Tensor] = {}

    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
        primitive = node.primitive
        if primitive is p.Cast:
            if operands[0].dtype in dtypes.HALVES and dtypes.is_lossless(operands[0].dtype, node.dtype):
                halves[node] = operands[0]
        elif primitive in PRODUCTS or primitive.only_moves_data:
            floats = [each for each in node.operands if each.dtype in dtypes.FLOATS]
            if floats and all(
                each in halves and halves[each].dtype == halves[floats[0]].dtype for each in floats
            ):
                narrowed: Tensor = primitive(*map(halves.get, node.operands, operands), **node.attrs)
                if primitive in PRODUCTS:
                    return narrowed
                if dtypes.half_holds(narrowed.dtype, node.attrs.get("pad_val", 0)):
                    halves[node] = narrowed
        return None

    return rewrite(graph, rule)

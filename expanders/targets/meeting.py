"""The general rules by which a node meets a limit that it breaks. Each mends one, and leaves the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, Callable

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Lowering
from expanders.ir.signature import match_operands
from expanders.ir.tensor import Tensor
from expanders.passes.integers import exact_range, holds_range, most_elements
from expanders.primitives.reduction import Reduction
from expanders.primitives.slicing import along, pad_axis, with_a_border
from expanders.targets import ranks
from expanders.targets.limits import Limits, has_value

Way = Callable[[Sequence[Tensor], Attrs], "Tensor | None"]

_PRODUCTS = (p.MatMul, p.BatchMatMul)
_POSITIONS = (p.Argmax, p.Argmin)


def rules_for(node: Node, limits: Limits, key: str) -> list[Lowering]:
    """`key` names the limit."""
    primitive = node.primitive
    if not primitive.is_builtin or primitive.has_effect:
        return []
    if key == "dtypes":
        return [_rule(node, way) for way in _in_other_dtypes(node, limits.dtypes or frozenset())]
    if any(each.shape == shapes.UNKNOWN_RANK for each in node.operands):
        return []
    if key == "broadcast":
        rules = [_rule(node, partial(_broadcast_first, node, limits.broadcast))]
        # One matrix for the whole batch need not be repeated.
        return rules + [_rule(node, partial(ranks.within_rank, node, 2))] * (primitive in _PRODUCTS)
    if key == "only":
        name, wanted = next(pair for pair in limits.only if not has_value(node.attrs.get(pair[0]), pair[1]))
        return [_rule(node, way) for way in _with_attr(node, name, wanted)]
    rules = [_rule(node, partial(ranks.within_rank, node, limits.max_rank or shapes.MAX_RANK))]
    if isinstance(primitive, Reduction):
        rules.insert(0, _rule(node, partial(_reduced_along, node, 1)))
        if primitive not in _POSITIONS:
            rules.append(_rule(node, partial(_reduced_in_turn, node), exact=not primitive.rounds))
    return rules


def _rule(node: Node, way: Way, exact: bool = True) -> Lowering:
    def apply(*operands: Tensor, **attrs: Any) -> Tensor | None:
        result = way(operands, attrs)
        is_done = result is None or result.is_constant or shapes.same(result.shape, node.shape)
        return result if result is None or is_done else result.reshape(node.shape)

    return Lowering(apply, exact)


def _broadcast_first(node: Node, broadcast: str, operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
    core = 2 if node.primitive in _PRODUCTS else 0
    joint = node.shape[: len(node.shape) - core]

    def spread(x: Tensor) -> Tensor:
        if broadcast == "same-rank":
            return x.reshape(shapes.at_rank(x.shape, len(node.shape)))
        return x.broadcast_to(joint + x.shape[len(x.shape) - core :])

    result: Tensor = node.primitive.emit(tuple(x if x.is_constant else spread(x) for x in operands), attrs)
    return result


def _reduced_in_turn(node: Node, operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
    (x,) = operands
    for axis in reversed(ranks.reduced_axes(node)):
        x = node.primitive(x, axis=axis, keep_dims=attrs["keep_dims"])
    return x


def _reduced_along(node: Node, wanted: int, operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
    """The reduced axes are moved together, and become the one axis `wanted`."""
    x, axes = operands[0].reshape(shapes.stored(operands[0].shape)), ranks.reduced_axes(node)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    view, axis = _moved(x.transpose([*kept, *axes]).reshape((x.count(kept), x.count(axes), 1)), wanted)
    result: Tensor = node.primitive(view, axis=axis, keep_dims=attrs["keep_dims"])
    return result


def _is_last(wanted: int) -> bool:
    return wanted > 0 or wanted == -1


def _moved(x: Tensor, wanted: int) -> tuple[Tensor, int]:
    """[before, along, after] with `along` as the axis `wanted`, which is then the first or the last."""
    before, length, after = x.shape
    if _is_last(wanted):
        return x.transpose((0, 2, 1)).reshape(shapes.at_rank((before * after, length), wanted + 1)), wanted
    return x.transpose((1, 0, 2)).reshape((length, *[1] * (-wanted - 2), before * after)), wanted


def _along(node: Node, wanted: int, operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
    shape = shapes.stored(operands[0].shape)
    at = shapes.normalise_axis(attrs["axis"], len(shape))
    before, after = prod(shape[:at]), prod(shape[at + 1 :])

    def restore(y: Tensor) -> Tensor:
        if _is_last(wanted):
            return y.reshape((before, after, y.shape[-1])).transpose((0, 2, 1))
        return y.reshape((y.shape[0], before, after)).transpose((1, 0, 2))

    return ranks.along_an_axis(node, operands, attrs, partial(_moved, wanted=wanted), restore)


def _with_attr(node: Node, name: str, wanted: Any) -> Iterator[Way]:
    primitive = node.primitive
    one = wanted[0] if isinstance(wanted, tuple) and len(wanted) == 1 else wanted

    def restated(operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
        result: Tensor = primitive(*operands, **{**attrs, name: one})
        return result

    if name in ("transpose_a", "transpose_b") and type(wanted) is bool:
        side = int(name == "transpose_b")
        yield lambda xs, attrs: restated(
            [x.swap_axes(-1, -2) if at == side else x for at, x in enumerate(xs)], attrs
        )
    elif name == "keep_dims" and type(wanted) is bool:
        yield restated
    elif (
        name == "axis"
        and type(one) is int
        and (isinstance(primitive, Reduction) or primitive in ranks.ALONG_AN_AXIS)
    ):
        rank, axis = len(node.operands[0].shape), node.attrs["axis"]
        if -rank <= one < rank and (axis if type(axis) is tuple else (axis,)) in (
            (one % rank,),
            (one % rank - rank,),
        ):
            yield restated
        else:
            yield partial(_reduced_along if isinstance(primitive, Reduction) else _along, node, one)
    elif name == "dst_type" and primitive is not p.Cast and wanted in dtypes.ALL:
        is_count = primitive is p.Iota and holds_range(wanted, (0, most_elements(node.shape)))
        if is_count or _carries(wanted, node.dtype, only_chooses=False):
            yield lambda xs, attrs: restated(xs, attrs).astype(node.dtype)
    elif name == "pad_val" and wanted == 0:
        yield lambda xs, attrs: with_a_border(xs[0], **attrs)
    elif name == "strides" and (wanted == 1 or (isinstance(wanted, tuple) and set(wanted) == {1})):
        yield _in_unit_strides


def _in_unit_strides(operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
    """Every nth element is the first column of a matrix with rows of n."""
    (x,) = operands
    for axis, (start, stop, step) in enumerate(zip(attrs["begin"], attrs["end"], attrs["strides"])):
        if step == 1:
            x = along(x, axis, slice(start, stop))
            continue
        size = int(x.shape[axis])
        taken = range(size)[start:stop:step]
        forward = taken if step > 0 else taken[::-1]
        count, gap = len(taken), abs(step) if len(taken) > 1 else 1
        # The rows may start before the first element, so as to end within x.
        first = max(0, min(forward[0], size - count * gap))
        x = along(x, axis, slice(first, min(size, first + count * gap)))
        x = pad_axis(x, axis, 0, count * gap - x.shape[axis])
        rows, column = x.reshape(shapes.with_size(x.shape, axis, (count, gap))), forward[0] - first
        x = along(rows, axis + 1, slice(column, column + 1)).reshape(shapes.with_size(x.shape, axis, [count]))
        x = x if step > 0 else _reversed(x, axis)
    return x


def _reversed(x: Tensor, axis: int) -> Tensor:
    """Padded to a power of 2, a run is reversed by swapping its halves, then theirs, and so on."""
    shape, size = x.shape, x.shape[axis]
    padded = 2 ** (size - 1).bit_length()
    before, after = prod(shape[:axis]), prod(shape[axis + 1 :])
    x = pad_axis(x.reshape((before, size, after)), 1, padded - size, 0)
    for blocks in (2**place for place in range((size - 1).bit_length())):
        first, second = x.reshape((before * blocks, padded // blocks * after)).split(2, 1)
        x = p.Concat(second, first, axis=1)
    return x.reshape((before, padded, after))[:, :size].reshape(shape)


def _carries(carrier: str, dtype: str, only_chooses: bool) -> bool:
    """Whether a step gives the same in `carrier`, but for rounding once or wrapping when it is cast back."""
    if dtype in dtypes.FLOATS:
        return dtypes.is_lossless(dtype, carrier)
    if not {dtype, carrier} <= dtypes.INTEGERS | dtypes.BOOLS | dtypes.FLOATS or carrier == "bool":
        return False
    is_alike = only_chooses or {dtype, carrier} <= dtypes.INTEGERS
    return is_alike and holds_range(carrier, exact_range(dtype))


def _in_other_dtypes(node: Node, allowed: frozenset[str]) -> Iterator[Way]:
    primitive = node.primitive
    if primitive is p.Cast:
        return
    if primitive is p.Iota:
        for dtype in dtypes.in_order(allowed & dtypes.REALS):
            yield from _with_attr(node, "dst_type", dtype)
        return
    pairs = match_operands(node.op, primitive.signatures, node.operands)
    group = [(signature, x) for signature, x in pairs if signature.dtype_group is not None]
    if not group:
        return
    (signature, first), only_chooses = group[0], not primitive.rounds and primitive not in (p.Neg, p.Abs)
    carriers = [
        each
        for each in dtypes.in_order(allowed & signature.dtypes)
        if each == first.dtype or _carries(each, first.dtype, only_chooses)
    ]
    # An index that is in range fits any dtype that holds the axis's size.
    longest = max((size for size in first.shape if sizes.is_known(size)), default=0)
    indexing = [each for each in ("int32", "int64") if each in allowed and holds_range(each, (0, longest))]

    def carried(carrier: str, operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
        def cast(x: Tensor, is_data: bool) -> Tensor:
            is_index = primitive in (p.Gather, p.ScatterAdd) and x.dtype not in allowed and indexing
            return x.astype(carrier) if is_data else x.astype(indexing[0]) if is_index else x

        if "dst_type" in attrs and (node.dtype not in allowed or node.dtype == first.dtype):
            attrs = {**attrs, "dst_type": carrier if _carries(carrier, node.dtype, False) else node.dtype}
        views = [cast(x, each.dtype_group is not None) for (each, _), x in zip(pairs, operands)]
        result: Tensor = primitive.emit(tuple(views), attrs)
        return result.astype(node.dtype)

    # The narrowest comes last, where it wins a tie.
    yield from (partial(carried, each) for each in reversed(carriers))

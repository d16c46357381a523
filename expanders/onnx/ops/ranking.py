"""The largest elements along an axis, and where they stand. Of equal elements, the earlier comes first."""

from math import inf, prod
from typing import Any, Callable, NamedTuple, Optional

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.onnx.adapting import Opset, adapter, type_rule
from expanders.onnx.ops.activation import over_classes
from expanders.onnx.ops.cumulative import flipped, powers_of_two_below
from expanders.onnx.steps import PartlyKnown, Switch, standard, trailing
from expanders.ops import Declined, Tensor, concat, full, iota, where
from expanders.primitives.arithmetic import reversed_order

# Up to this size, comparing every pair of elements takes fewer steps than any other way.
_SHORT_AXIS = 64
# Up to how many results each gets a pass over the axis: where its size is fixed, and where it is free.
_FEW_PASSES, _MOST_PASSES = 4, 512
_LAST_TAG = 2**31 - 1


def _position_of(extreme: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def position(x: Tensor, *, axis: int = 0, keepdims: Switch = 1, select_last_index: Switch = 0) -> Tensor:
        x = trailing(x, axis)
        axis = x.axis(axis)
        found = extreme(flipped(x, axis) if select_last_index else x, axis=(axis,), keep_dims=bool(keepdims))
        found = found.astype("int64")
        return x.shape[axis] - 1 - found if select_last_index else found

    return position


adapter("ArgMax")(_position_of(p.Argmax))
adapter("ArgMin")(_position_of(p.Argmin))


@adapter("Hardmax")
def hardmax(x: Tensor, *, axis: Optional[int] = None, opset: Opset) -> Tensor:
    def marked(x: Tensor, axes: tuple[int, ...]) -> Tensor:
        places = iota(x.count(axes)).reshape(
            [size if at in axes else 1 for at, size in enumerate(x.shape)][axes[0] :]
        )
        return (places == p.Argmax(x, axis=axes, keep_dims=True)).astype(x.dtype)

    return over_classes(marked, x, axis, opset)


class _Entries(NamedTuple):
    """Columns of elements in a strict order: the larger key comes first, and then the smaller tag."""

    keys: Tensor
    tags: Tensor

    def each(self, move: Callable[[Tensor], Tensor]) -> "_Entries":
        return _Entries(move(self.keys), move(self.tags))

    def precede(self, other: "_Entries") -> Tensor:
        return (other.keys < self.keys) | ((self.keys == other.keys) & (self.tags < other.tags))

    def or_else(self, other: "_Entries", keep: Tensor) -> "_Entries":
        return _Entries(where(keep, self.keys, other.keys), where(keep, self.tags, other.tags))

    def padded(self, axis: int, count: int) -> "_Entries":
        """With entries that come after all others."""
        head, tail = [0] * self.keys.rank, [count * (at == axis) for at in range(self.keys.rank)]
        fills = _lowest(self.keys), _LAST_TAG
        return _Entries(*[x.pad(head, tail, fill) for x, fill in zip(self, fills)]) if count else self


def _lowest(x: Tensor) -> float:
    return -inf if x.dtype in dtypes.FLOATS else dtypes.FINITE_RANGE[x.dtype][0]


def _by_counting(entries: _Entries, k: int) -> Tensor:
    """An entry's place is the number of those that come before it."""
    places = entries.each(lambda x: x[:, None]).precede(entries).astype("int32").sum(0, False)
    return where(iota(k)[:, None, None] == places, entries.tags, 0).sum(1, False)


def _by_passes(entries: _Entries, k: int) -> Tensor:
    (keys, tags), found = entries, []
    for _ in range(k):
        found.append(where(keys == keys.max(0), tags, _LAST_TAG).min(0))
        is_found = tags == found[-1]
        keys, tags = where(is_found, _lowest(keys), keys), where(is_found, _LAST_TAG, tags)
    return concat(found)


def _exchanged(entries: _Entries, run: int, mirrored: bool = False) -> _Entries:
    """One stage of a bitonic network: the first half of each run gets the earlier of each pair."""
    length, width = entries.keys.shape
    runs = entries.each(lambda x: x.reshape((length // run, run, width)))
    a = runs.each(lambda x: x[:, : run // 2])
    b = runs.each(lambda x: x[:, : run // 2 - 1 : -1] if mirrored else x[:, run // 2 :])
    in_order = a.precede(b)
    halves = zip(a.or_else(b, in_order), b.or_else(a, in_order))
    return _Entries(*[concat(pair, 1).reshape((length, width)) for pair in halves])


def _merged(entries: _Entries, run: int) -> _Entries:
    """Sorts runs that rise and then fall."""
    for half in reversed(powers_of_two_below(run)):
        entries = _exchanged(entries, 2 * half)
    return entries


def _by_a_network(entries: _Entries, k: int) -> Tensor:
    """Bitonic sorts of blocks that hold k. Each two blocks then leave one of their better half."""
    size, columns = entries.keys.shape
    length = 2 ** (k - 1).bit_length()
    blocks = -(-size // length)
    entries = entries.padded(0, blocks * length - size).each(lambda x: x.reshape((length, blocks * columns)))
    for half in powers_of_two_below(length):
        entries = _merged(_exchanged(entries, 2 * half, mirrored=True), half)
    while blocks > 1:
        entries = _Entries(*[x.reshape((length, blocks, columns)) for x in entries]).padded(1, blocks % 2)
        blocks = (blocks + 1) // 2
        a, b = (_Entries(*pair) for pair in zip(*[x.split(2, 1) for x in entries]))
        b = b.each(lambda x: x[::-1])
        better = a.or_else(b, a.precede(b))
        entries = _merged(_Entries(*[x.reshape((length, blocks * columns)) for x in better]), length)
    return entries.tags[:k]


def _first_positions(x: Tensor, k: int, largest: bool) -> Tensor:
    """In each column of a matrix."""
    size = x.shape[0]
    keys, tags = x if largest else reversed_order(x), iota(size)[:, None]
    if x.dtype in dtypes.FLOATS:
        # A NaN is above infinity: it gets that key, and a tag beyond those of the numbers.
        is_nan = p.IsNan(x)
        keys = where(is_nan, inf if largest else -inf, keys)
        tags = where(is_nan, tags - size if largest else tags + size, tags)
    is_fixed = sizes.is_known(size)
    if not sizes.is_known(k) or (is_fixed and size <= _SHORT_AXIS) or (not is_fixed and k > _MOST_PASSES):
        method = _by_counting
    else:
        method = _by_a_network if is_fixed and k > _FEW_PASSES else _by_passes
    tags = method(_Entries(keys, tags.broadcast_to(x.shape)), k)
    if x.dtype in dtypes.FLOATS:
        tags = where(tags < 0, tags + size, tags) if largest else where(tags < size, tags, tags - size)
    return tags.astype("int64")


def _top_shape(x: Tensor, count: PartlyKnown, axis: int) -> shapes.Shape:
    (k,) = count
    if k is not None and (sizes.surely_less(k, 0) or sizes.surely_less(x.shape[x.axis(axis)], k)):
        raise Declined(f"an axis of size {x.shape[axis]} has no {k} elements")
    return shapes.with_size(x.shape, x.axis(axis), [sizes.fresh() if k is None else k])


@adapter("TopK", dtypes=("x",))
def top_k(
    x: Tensor,
    *,
    K: Optional[tuple[int, ...]] = None,
    k: int = 0,
    axis: int = -1,
    largest: Switch = 1,
    sorted: Switch = 1,
) -> tuple[Tensor, Tensor]:
    """Always sorted, with NaN as the largest. Quadratic in a free axis if k is free or past 512."""
    axis, shape = x.axis(axis), _top_shape(x, K or (k,), axis)
    k = shape[axis]
    if sizes.same(k, 0):
        return full(shape, 0, x.dtype), full(shape, 0, "int64")
    size, *others = (moved := x.swap_axes(0, axis)).shape
    positions = _first_positions(moved.reshape((size, prod(others))), k, bool(largest))
    positions = positions.reshape((k, *others)).swap_axes(0, axis)
    return standard("GatherElements", x.source, positions, axis=axis), positions


@type_rule("TopK", dtypes=("x",))
def top_k_type(
    x: Tensor, *, K: Optional[PartlyKnown] = None, k: int = 0, axis: int = -1, **order: Any
) -> tuple[Tensor, Tensor]:
    shape = _top_shape(trailing(x, axis), K or (k,), axis)
    return full(shape, 0, x.dtype), full(shape, 0, "int64")

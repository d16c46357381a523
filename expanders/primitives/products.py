"""Matrix products and convolution. They take their operands as they are, and add up in `dst_type`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, Callable

from expanders.ir import dtypes, shapes, sizes
from expanders.ir.builder import current
from expanders.ir.conversions import boolean, dtype_name, integers
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Node
from expanders.ir.primitive import Inferred
from expanders.ir.shapes import Shape
from expanders.ir.signature import Signature, keyword
from expanders.ir.tensor import Tensor, matmul
from expanders.primitives.declaring import BuiltIn, widest
from expanders.primitives.slicing import Concat, StridedSlice, unslice
from expanders.support.errors import Declined, InvalidRequest

# A convolution that is lowered takes several nodes for each tap of its kernel.
MAX_TAPS = 4096

_DST_TYPE = keyword("dst_type", dtype_name)


def _multiplied(a: Node, b: Node, transpose_a: bool, transpose_b: bool, dst_type: str) -> Inferred:
    if shapes.UNKNOWN_RANK in (a.shape, b.shape):
        raise Declined("a product needs axes, and the rank is unknown ([-2])", (a, "shape"))
    batch = shapes.broadcast(a.shape[:-2], b.shape[:-2])
    if batch is not None and min(len(a.shape), len(b.shape)) >= 2:
        rows, inner = a.shape[:-3:-1] if transpose_a else a.shape[-2:]
        also_inner, columns = b.shape[:-3:-1] if transpose_b else b.shape[-2:]
        if sizes.unify(inner, also_inner):
            return shapes.within_limits((*batch, rows, columns)), dst_type, DEFAULT
    raise InvalidRequest(f"shapes must multiply, got {list(a.shape)} and {list(b.shape)}", (b, "shape"))


def _matmul(np: Any, a: Any, b: Any, transpose_a: bool, transpose_b: bool, dst_type: str = "") -> Any:
    a, b = (widest(x.astype(dst_type) if dst_type in dtypes.INTEGERS else x) for x in (a, b))
    return (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)


def _product_gradient(
    a: Tensor, b: Tensor, c: Tensor, dc: Tensor, transpose_a: bool, transpose_b: bool, dst_type: str
) -> tuple[Tensor, Tensor]:
    a, b = a.astype(dc.dtype), b.astype(dc.dtype)
    if transpose_a:
        da = matmul(b, dc, transpose_a=transpose_b, transpose_b=True)
    else:
        da = matmul(dc, b, transpose_b=not transpose_b)
    if transpose_b:
        return da, matmul(dc, a, transpose_a=True, transpose_b=transpose_a)
    return da, matmul(a, dc, transpose_a=not transpose_a)


_product = partial(
    BuiltIn,
    signatures=(
        Signature("a", dtypes=dtypes.REALS),
        Signature("b", dtypes=dtypes.REALS),
        keyword("transpose_a", boolean, False),
        keyword("transpose_b", boolean, False),
        _DST_TYPE,
    ),
    infer=_multiplied,
    kernel=_matmul,
    gradient=_product_gradient,
)


def summed_products(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool, dst_type: str) -> Tensor:
    """A broadcast Mul and a ReduceSum, which a kernel compiler fuses into the product's loop nest."""
    total_type = current().float_dtype if dst_type in dtypes.HALVES else dst_type
    rows = (a.swap_axes(-1, -2) if transpose_a else a).astype(total_type)
    if transpose_b:
        total = (rows[..., None, :] * b.astype(total_type)[..., None, :, :]).sum(-1, keep_dims=False)
    else:
        total = (rows[..., None] * b.astype(total_type)[..., None, :, :]).sum(-2, keep_dims=False)
    return total.astype(dst_type)


MatMul = _product(
    "MatMul",
    meaning=(
        "The matrix product of a and b, each transposed first if its attr says so. The products are added up "
        "in `dst_type` or a wider type, in any order, and the result has `dst_type`."
    ),
)
MatMul.lowering(lambda a, b, **attrs: BatchMatMul(a, b, **attrs), exact=True)
MatMul.lowering(summed_products, exact=True, last_resort=True)

BatchMatMul: BuiltIn = _product(
    "BatchMatMul",
    meaning="MatMul on the last two axes. Any axes before them broadcast as in NumPy, and there may be none.",
)
for _a, _b in ((False, False), (False, True), (True, False), (True, True)):
    MatMul.example((4, 4), (4, 4), transpose_a=_a, transpose_b=_b)
    BatchMatMul.example((2, 4, 4), (2, 4, 4), transpose_a=_a, transpose_b=_b)
MatMul.example((3, 37), (37, 5))
BatchMatMul.example((3, 37), (37, 5))
BatchMatMul.example((2, 3, 37), (2, 37, 5))
BatchMatMul.example((2, 1, 3, 4), (5, 4, 2))
BatchMatMul.lowering(summed_products, exact=True, last_resort=True)


@BatchMatMul.lowering(exact=True)
def with_the_batch_as_rows(a: Tensor, b: Tensor, transpose_a: bool, **attrs: Any) -> Tensor | None:
    if b.rank > 2 or (transpose_a and a.rank > 2):
        return None
    shape, _, _ = _multiplied(a, b, transpose_a, **attrs)
    return MatMul(a.reshape((prod(a.shape[:-1]), a.shape[-1])), b, transpose_a=transpose_a, **attrs).reshape(
        shape
    )


def _convolved(x: Node, weight: Node, stride: Shape, dilation: Shape, dst_type: str) -> Inferred:
    if len(stride) != 4 or len(dilation) != 4 or min(stride + dilation) < 1:
        raise InvalidRequest("stride and dilation must each be four positive numbers")
    if len(x.shape) == len(weight.shape) == 4 and sizes.unify(x.shape[3], weight.shape[3]):
        axes = zip(x.shape[1:3], weight.shape[1:3], stride[2:], dilation[2:])
        image = [(size - (taps - 1) * gap - 1) // step + 1 for size, taps, step, gap in axes]
        if not any(sizes.surely_less(size, 1) for size in image):
            return (x.shape[0], *image, weight.shape[0]), dst_type, x.format
    raise InvalidRequest(
        f"weight must fit the padded input {list(x.shape)}, got {list(weight.shape)}", (weight, "shape")
    )


def _convolve(np: Any, x: Any, weight: Any, stride: Shape, dilation: Shape, dst_type: str = "") -> Any:
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(weight.shape[1:3], dilation[2:])]
    windows = np.lib.stride_tricks.sliding_window_view(widest(x), spans, (1, 2))
    windows = windows[:, :: stride[2], :: stride[3], :, :: dilation[2], :: dilation[3]]
    weight = widest(weight)
    return sum(windows[..., i, j] @ weight[:, i, j].T for i, j in np.ndindex(*weight.shape[1:3]))


def taps(
    kernel: Sequence[int], image: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Iterator[tuple[int, int, slice, slice]]:
    """For each tap of a kernel: its row and column, and the rows and columns of the input that it meets.

    Each argument is a height and a width; `image` is the result's.
    """
    if int(prod(kernel)) > MAX_TAPS:
        raise Declined(f"a window of {' by '.join(map(str, kernel))} is past the limit of {MAX_TAPS} taps")

    def met(axis: int, tap: int) -> slice:
        start = tap * dilation[axis]
        return slice(start, start + stride[axis] * (image[axis] - 1) + 1, stride[axis])

    return ((i, j, met(0, i), met(1, j)) for i in range(kernel[0]) for j in range(kernel[1]))


def _convolution_gradient(
    x: Tensor, weight: Tensor, y: Tensor, dy: Tensor, stride: Shape, dilation: Shape, dst_type: str
) -> tuple[Tensor, Tensor]:
    """Each tap of the kernel is a matrix product with a strided slice of x."""
    x, weight = x.astype(dy.dtype), weight.astype(dy.dtype)
    filters, _, _, channels = weight.shape
    rows = dy.reshape((prod(y.shape[:3]), filters))
    dxs, dweights = [], []
    for i, j, down, across in taps(weight.shape[1:3], y.shape[1:3], stride[2:], dilation[2:]):
        span = (0, down.start, across.start), (x.shape[0], down.stop, across.stop), (1, *stride[2:])
        tap_span = (0, i, j), (filters, i + 1, j + 1), (1, 1, 1)
        patch, tap = (
            StridedSlice(whole, begin=begin, end=end, strides=strides).reshape((count, channels))
            for whole, (begin, end, strides), count in ((x, span, rows.shape[0]), (weight, tap_span, filters))
        )
        dpatch = matmul(rows, tap).reshape((*y.shape[:3], channels))
        dtap = matmul(rows, patch, transpose_a=True).reshape((filters, 1, 1, channels))
        dxs.append(unslice(dpatch, x.shape, *span))
        dweights.append(unslice(dtap, weight.shape, *tap_span))
    return sum(dxs[1:], dxs[0]), sum(dweights[1:], dweights[0])


Conv2D = BuiltIn(
    "Conv2D",
    (
        Signature("x", dtypes=dtypes.FLOATS),
        Signature("weight", dtypes=dtypes.FLOATS),
        keyword("stride", integers, (1, 1, 1, 1)),
        keyword("dilation", integers, (1, 1, 1, 1)),
        _DST_TYPE,
    ),
    meaning=(
        "The cross-correlation of x, as NHWC and already padded, with `weight`, as OHWI, in one group. The "
        "result is NHWC, in `dst_type`. `stride` and `dilation` have four numbers, of which the last two are "
        "for H and W. Only windows that lie wholly within x count."
    ),
    infer=_convolved,
    kernel=_convolve,
    gradient=_convolution_gradient,
)
Conv2D.example((2, 5, 6, 3), (4, 3, 2, 3))
Conv2D.example((1, 9, 8, 2), (3, 3, 2, 2), stride=(1, 1, 2, 1), dilation=(1, 1, 1, 3))


@Conv2D.lowering(exact=True)
def tap_by_tap(x: Tensor, weight: Tensor, stride: Shape, dilation: Shape, dst_type: str) -> Tensor:
    shape, _, _ = _convolved(x, weight, stride, dilation, dst_type)
    total_type = current().float_dtype if dst_type in dtypes.HALVES else dst_type
    pairs = (
        (x[:, down, across].reshape((prod(shape[:3]), x.shape[3])), weight[:, i, j])
        for i, j, down, across in taps(weight.shape[1:3], shape[1:3], stride[2:], dilation[2:])
    )
    total = sum_of_products(pairs, partial(MatMul, transpose_b=True, dst_type=total_type), total_type)
    return total.reshape(shape).astype(dst_type)


def fewest_unrolled(nodes: Iterable[Node]) -> int:
    """At least how many nodes the convolutions among these become: a slice, a product and a sum a tap."""
    windows = (prod(node.operands[1].shape[1:3]) for node in nodes if node.primitive is Conv2D)
    return sum(3 * count for count in windows if type(count) is int and count <= MAX_TAPS)


def sum_of_products(
    pairs: Iterable[tuple[Tensor, Tensor]], product: Callable[[Tensor, Tensor], Tensor], dtype: str
) -> Tensor:
    """For a product over the last axis of both. In float16 it is one product, so that it is rounded once."""
    if dtype == "float16":
        return product(*(Concat(*parts, axis=parts[0].rank - 1) for parts in zip(*pairs)))
    first, *others = (product(*pair) for pair in pairs)
    return sum(others, first)


PRODUCTS = frozenset({MatMul, BatchMatMul, Conv2D})

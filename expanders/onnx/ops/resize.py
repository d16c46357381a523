"""Resize and Upsample, an axis at a time."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor
from typing import Any, Callable, Literal, NamedTuple, Optional

import numpy as np

from expanders import primitives as p
from expanders.ir import dtypes, shapes
from expanders.ir import sizes as symbolic
from expanders.onnx.adapting import Opset, adapter, type_rule
from expanders.onnx.ops.interpolation import clamped, cubic, neighbours
from expanders.onnx.steps import Number, PartlyKnown, Switch, array, shaped, standard
from expanders.onnx.versions import Arguments, changed
from expanders.ops import Declined, Ints, Tensor, full, iota, maximum, where

Floats = tuple[float, ...]
Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]

# With a larger numerator, a product with a size could be past what float32 holds exactly.
_LARGEST_EXACT_SCALE = 256
# As in onnxruntime, a position this close to the middle of two elements is a tie.
_NEAR_TIE = 1e-6


class _Axis(NamedTuple):
    """An axis of `old` elements that gets `new`. A `new` or a `scale` of None follows from the other."""

    axis: int
    old: Any
    new: Any
    scale: Optional[float]
    region: tuple[float, float] = (0.0, 1.0)


class _Method(NamedTuple):
    mode: str
    coordinates: str
    rounding: str
    a: float
    antialias: int
    exclude_outside: int
    extrapolation: float


def _scaled_size(size: Any, scale: float) -> Any:
    """In float32, as onnxruntime has it: 0.7 of 10 is 7. None where no expression is sure to say that."""
    if not scale > 0:
        raise Declined(f"a scale must be positive, got {scale}")
    if type(size) is int:
        return int(np.float32(size) * np.float32(scale))
    ratio = Fraction(scale)
    return size * ratio.numerator // ratio.denominator if ratio.numerator <= _LARGEST_EXACT_SCALE else None


def _axes_by_sizes(x: Tensor, axes: Sequence[int], wanted: Sequence[Any], policy: str) -> list[_Axis]:
    if any(size is None for size in wanted):
        raise Declined("its input sizes is not a constant")
    if policy == "stretch":
        return [_Axis(axis, x.shape[axis], size, None) for axis, size in zip(axes, wanted)]
    olds = np.array([int(x.shape[axis]) for axis in axes], "float32")
    ratios = np.array([int(size) for size in wanted], "float32") / olds
    scale = ratios.min() if policy == "not_larger" else ratios.max()
    return [
        _Axis(axis, int(old), floor(float(old * scale) + 0.5), float(scale)) for axis, old in zip(axes, olds)
    ]


def _positions(each: _Axis, coordinates: str) -> tuple[Tensor, Any]:
    """Where in the input each element of the result lies, and the scale.

    Which neighbour is the nearest hangs on the last bit, so with fixed sizes the arithmetic is done here, in
    float32, and no target's division has a say.
    """
    is_fixed = type(each.old) is type(each.new) is int
    lift: Callable[[Any], Any] = np.float32 if is_fixed else lambda number: full((), number, "float32")
    old = lift(each.old)
    if each.new is None:
        new = p.Floor(old * each.scale)
        count = standard("Range", full((), 0, "int64"), new.astype("int64"), full((), 1, "int64"))
        at: Any = count.astype("float32")
    else:
        new, at = (
            lift(each.new),
            np.arange(each.new, dtype="float32") if is_fixed else iota(each.new, "float32"),
        )
    scale = new / old if each.scale is None else lift(each.scale)
    choose: Callable[..., Any] = np.where if is_fixed else where
    half, one = lift(0.5), lift(1)
    gaps = choose(new > one, new - one, one)
    if coordinates == "asymmetric":
        found = at / scale
    elif coordinates == "tf_half_pixel_for_nn":
        found = (at + half) / scale
    elif coordinates == "align_corners":
        found = at * (old - one) / gaps
    elif coordinates == "tf_crop_and_resize":
        start, end = map(lift, each.region)
        spread = start * (old - one) + at * (end - start) * (old - one) / gaps
        found = choose(new > one, spread, half * (start + end) * (old - one))
    elif coordinates == "half_pixel_symmetric":
        # onnxruntime adds these up in float64, which settles the tie in the middle of an axis.
        at = at.astype("float64") if is_fixed else at
        found = old * half * (one - new / (scale * old)) + (at + half) / scale - half
    else:
        found = (at + half) / scale - half
        found = choose(new > one, found, lift(0)) if coordinates == "pytorch_half_pixel" else found
    return (array(found, "float32"), float(scale)) if is_fixed else (found, scale)


def _nearest(position: Tensor, rounding: str) -> Tensor:
    if rounding in ("floor", "ceil"):
        return p.Floor(position) if rounding == "floor" else -p.Floor(-position)
    below = p.Floor(position)
    middle = 0.5 + _NEAR_TIE if rounding == "round_prefer_floor" else 0.5 - _NEAR_TIE
    return where(position - below > middle, below + 1, below)


def _filter(each: _Axis, position: Tensor, scale: Any, method: _Method) -> tuple[Tensor, Tensor]:
    """For antialiasing: rows of places and of weights, from a kernel that is stretched to the new spacing."""
    radius = 1 if method.mode == "linear" else 2
    if each.scale is not None:
        reach, scale = ceil(radius / min(each.scale, 1)), min(each.scale, 1)
    else:
        reach = symbolic.maximum((radius * each.old + each.new - 1) // each.new, radius)
        scale = where(scale < 1, scale, 1) if isinstance(scale, Tensor) else min(scale, 1)
    places = p.Floor(position) + (iota(2 * reach, "float32") - (reach - 1))[:, None]
    distance = abs(places - position) * scale
    return places, maximum(1 - distance, 0) if radius == 1 else cubic(distance, method.a)


def _resized(x: Tensor, each: _Axis, method: _Method) -> tuple[Tensor, Tensor]:
    """x with the one axis resized, and whether each of its new elements lies outside the input."""
    position, scale = _positions(each, method.coordinates)
    last = each.old - 1

    def taken(places: Tensor) -> Tensor:
        return p.Gather(x, clamped(places, 0, last).astype("int32"), axis=each.axis)

    def spread(vector: Tensor) -> Tensor:
        return vector.reshape((*vector.shape, *[1] * (x.rank - 1 - each.axis)))

    def kept(places: Tensor, weights: Tensor) -> Tensor:
        return where((places < 0) | (places > last), 0, weights) if method.exclude_outside else weights

    if method.mode == "nearest":
        y = taken(_nearest(position, method.rounding))
    elif method.antialias:
        places, weights = _filter(each, position, scale, method)
        weights = kept(places, weights)
        y = (taken(places) * spread((weights / weights.sum(0)).astype(x.dtype))).sum(
            each.axis, keep_dims=False
        )
    else:
        # Linear weights are then exactly 1 and 0 past the ends, so an integer there stays whole.
        inner = clamped(position, 0, last) if method.mode == "linear" else position
        taps = [
            (places, kept(places, weights)) for places, weights in neighbours(inner, method.mode, method.a)
        ]
        total = sum(weights for _, weights in taps) if method.exclude_outside else 1
        first, *others = (
            taken(places) * spread((weights / total).astype(x.dtype)) for places, weights in taps
        )
        y = sum(others, first)
    return y, spread((position < 0) | (position > last))


def _is_unchanged(each: _Axis, method: _Method) -> bool:
    is_whole = method.coordinates != "tf_crop_and_resize" or each.region == (0, 1)
    return each.new is not None and symbolic.same(each.old, each.new) and each.scale in (None, 1) and is_whole


def _growth(each: _Axis) -> float:
    is_fixed = type(each.old) is type(each.new) is int
    return each.scale or (each.new / max(each.old, 1) if is_fixed else 1)


def _interpolated(x: Tensor, axes: Sequence[_Axis], method: _Method) -> Tensor:
    dtype, outside = x.dtype, []
    is_converted = dtype not in dtypes.FLOATS and method.mode != "nearest"
    if is_converted:
        x = x.astype("float32" if dtype in ("int8", "uint8", "int16", "uint16") else "float64")
    # Axes that shrink go first. The last axis is the slowest to gather from, so it goes while x is smallest.
    for each in sorted(axes, key=lambda each: (1, -each.axis) if _growth(each) >= 1 else (0, each.axis)):
        if not _is_unchanged(each, method):
            x, is_outside = _resized(x, each, method)
            outside.append(is_outside)
    if is_converted:
        whole = p.Round(x)
        # Only rounding errors are kept from cutting a whole number down to the one below.
        x = whole if method.antialias else where(abs(x - whole) < 1e-4, whole, x)
        x = clamped(x, *dtypes.FINITE_RANGE[dtype]).astype(dtype)
    if method.coordinates == "tf_crop_and_resize":
        filler = method.extrapolation if dtype in dtypes.FLOATS else int(method.extrapolation)
        for is_outside in outside:
            x = where(is_outside, full((), filler, dtype), x)
    return x


def _with_fixed_scales(x: Tensor, axes: Sequence[_Axis], method: _Method) -> Tensor:
    for each in axes:
        if each.new is None:
            raise symbolic.UnknownSize(each.old, f"with no Range, a scale of {each.scale:.7g}")
    return _interpolated(x, axes, method)


def _placeholder(x: Tensor, axes: Sequence[_Axis], method: _Method) -> Tensor:
    shape = x.shape
    for each in axes:
        shape = shapes.with_size(shape, each.axis, [symbolic.fresh() if each.new is None else each.new])
    return full(shape, 0, x.dtype)


def _resizing(compute: Callable[[Tensor, Sequence[_Axis], _Method], Tensor]) -> Callable[..., Tensor]:
    def resize(
        x: Tensor,
        *,
        roi: Floats = (),
        scales: Floats = (),
        sizes: PartlyKnown = (),
        antialias: Switch = 0,
        axes: Optional[Ints] = None,
        coordinate_transformation_mode: Coordinates = "half_pixel",
        cubic_coeff_a: float = -0.75,
        exclude_outside: Switch = 0,
        extrapolation_value: Number = 0.0,
        keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
        mode: Literal["nearest", "linear", "cubic"] = "nearest",
        nearest_mode: Literal[
            "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        ] = "round_prefer_floor",
        opset: Opset,
    ) -> Tensor:
        """Gathers on each axis. Integers are cut off toward zero, or with `antialias` rounded."""
        if bool(scales) == bool(sizes):
            raise Declined("it takes either scales or sizes")
        count = len(scales or sizes)
        x = x if axes else shaped(x, *[None] * count)
        chosen = list(map(x.axis, axes or range(count)))
        if not count == len(chosen) == len(set(chosen)):
            raise Declined(f"it needs a scale or a size for each of {len(chosen)} different axes")
        if scales:
            found = [
                _Axis(at, x.shape[at], _scaled_size(x.shape[at], by), by) for at, by in zip(chosen, scales)
            ]
        else:
            stated = [
                symbolic.fresh() if size is None and compute is _placeholder else size for size in sizes
            ]
            found = _axes_by_sizes(x, chosen, stated, keep_aspect_ratio_policy)
        if coordinate_transformation_mode == "tf_crop_and_resize":
            if len(roi) != 2 * count:
                raise Declined(f"tf_crop_and_resize needs a roi of {2 * count} numbers")
            found = [each._replace(region=(roi[at], roi[at + count])) for at, each in enumerate(found)]
        method = _Method(
            mode,
            coordinate_transformation_mode,
            nearest_mode,
            cubic_coeff_a,
            antialias,
            exclude_outside,
            extrapolation_value,
        )
        if opset >= 11:
            return compute(x, found, method)
        for each in found:
            x = compute(
                x, [each], method._replace(coordinates="asymmetric", rounding=_early_rounding(each.scale))
            )
        return x

    return resize


adapter("Resize")(_resizing(_with_fixed_scales))
adapter("Resize", needs=("Range",))(_resizing(_interpolated))
type_rule("Resize")(_resizing(_placeholder))


def _early_rounding(scale: Optional[float]) -> str:
    """Which neighbour onnxruntime takes for the nearest up to opset 10, where the specification is silent."""
    return "ceil" if scale is not None and scale < 1 else "floor"


@adapter("Upsample")
def upsample(x: Tensor, *, scales: Floats, mode: Literal["nearest", "linear"] = "nearest") -> Tensor:
    if min(scales, default=1) < 1:
        raise Declined(f"its scales must be 1 or more, got {list(scales)}")
    return standard(
        "Resize",
        x,
        scales=scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _is_left_empty(a: Arguments, name: str) -> bool:
    given = a.given.get(name, ())
    return shapes.same(given.shape, (0,)) if isinstance(given, Tensor) else given == ()


@changed(11, "Resize")
def _coordinates(a: Arguments, up: bool) -> None:
    """Before, they were asymmetric, and the scale settled which neighbour is the nearest."""
    is_nearest = a.value("mode") == "nearest"
    roundings = (
        {_early_rounding(each) for each in a.value("scales", ()) if each != 1} if is_nearest else set()
    )
    a.require(len(roundings) < 2, "scales that all enlarge or all shrink")
    if up:
        a.given.update(coordinate_transformation_mode="asymmetric", roi=())
        a.given["nearest_mode"] = min(roundings, default="floor")
        return
    a.require(
        a.value("coordinate_transformation_mode") == "asymmetric"
        and roundings <= {a.value("nearest_mode")}
        and a.value("mode") != "cubic",
        "asymmetric coordinates, and a mode of nearest or linear",
    )
    for name in ("coordinate_transformation_mode", "nearest_mode", "roi"):
        a.given.pop(name, None)


@changed(13, "Resize")
def _optional_inputs(a: Arguments, up: bool) -> None:
    a.require(a.value("coordinate_transformation_mode") != "tf_half_pixel_for_nn", "other coordinates")
    for name in ("roi", "scales"):
        if not up:
            a.given.setdefault(name, ())
        elif _is_left_empty(a, name):
            a.given.pop(name, None)


@changed(18, "Resize")
def _some_axes(a: Arguments, up: bool) -> None:
    if up:
        return
    if a.value("mode") == "nearest":
        a.given.pop("antialias", None)
    if _is_left_empty(a, "sizes"):
        a.given.pop("keep_aspect_ratio_policy", None)
    if "axes" not in a.given:
        return
    rank, axes = a.rank(), a.given.pop("axes")
    for name, whole in (
        ("scales", [1.0] * rank),
        ("sizes", a.operands[0].shape),
        ("roi", [0.0] * rank + [1.0] * rank),
    ):
        if not _is_left_empty(a, name):
            values, every = a.known(name) or (None,), list(whole)
            a.require(all(each is not None for each in values), f"a constant {name}")
            for at, each in enumerate(values):
                every[axes[at % len(axes)] % rank + at // len(axes) * rank] = each
            a.given[name] = tuple(every)


@changed(19, "Resize")
def _symmetric(a: Arguments, up: bool) -> None:
    a.require(a.value("coordinate_transformation_mode") != "half_pixel_symmetric", "other coordinates")

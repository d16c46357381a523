"""Element types, named as they are on the wire."""

import math
import sys

HALVES = frozenset({"float16", "bfloat16"})
FLOATS = HALVES | {"float32", "float64"}
SIGNED = frozenset({"int8", "int16", "int32", "int64"})
UNSIGNED = frozenset({"uint8", "uint16", "uint32", "uint64"})
INTEGERS = SIGNED | UNSIGNED
COMPLEXES = frozenset({"complex64", "complex128"})
BOOLS = frozenset({"bool"})
REALS = FLOATS | INTEGERS
INEXACT = FLOATS | COMPLEXES
NUMBERS = REALS | COMPLEXES
ALL = NUMBERS | BOOLS

KIND = {
    **dict.fromkeys(FLOATS, "float"),
    **dict.fromkeys(SIGNED, "signed integer"),
    **dict.fromkeys(UNSIGNED, "unsigned integer"),
    **dict.fromkeys(COMPLEXES, "complex"),
    "bool": "bool",
}

# In the order in which lists of dtypes are shown.
ABBREVIATION = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "uint16": "u16",
    "uint32": "u32",
    "uint64": "u64",
    "bool": "bool",
    "complex64": "c64",
    "complex128": "c128",
}

# Only a model has these. No primitive computes in them, and a target that reads ONNX may list them.
PACKED = ("int4", "uint4")

PART = {"complex64": "float32", "complex128": "float64"}
SIGNIFICAND_BITS = {"float16": 11, "bfloat16": 8, "float32": 24, "float64": 53}

_LARGEST = {
    "float16": 65504.0,
    "bfloat16": 3.3895313892515355e38,
    "float32": 3.4028234663852886e38,
    "float64": sys.float_info.max,
}
FINITE_RANGE: "dict[str, tuple[float, float]]" = {
    **{dtype: (-largest, largest) for dtype, largest in _LARGEST.items()},
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
SMALLEST_NORMAL = {"float16": 2.0**-14, "bfloat16": 2.0**-126, "float32": 2.0**-126, "float64": 2.0**-1022}


def epsilon(dtype: str) -> float:
    """The gap between 1 and the next float."""
    return 2.0 ** (1 - SIGNIFICAND_BITS[dtype])


def complex_of(dtype: str) -> str:
    """The narrowest complex type whose parts hold this float type."""
    return "complex128" if dtype == "float64" else "complex64"


def holds(dtype: str, value: float) -> bool:
    """Whether the number is a finite value of this type, give or take a float's rounding."""
    if dtype not in FINITE_RANGE:
        return isinstance(value, bool) and dtype == "bool"
    lowest, highest = FINITE_RANGE[dtype]
    return lowest <= value <= highest and (dtype in FLOATS or value % 1 == 0)


def half_holds(half: str, value: float) -> bool:
    """Whether a half-precision type holds the number exactly."""
    in_range = value == 0 or SMALLEST_NORMAL[half] <= abs(value) <= _LARGEST[half]
    return in_range and math.ldexp(math.frexp(value)[0], SIGNIFICAND_BITS[half]).is_integer()


def is_lossless(source: str, target: str) -> bool:
    """Whether a cast is known to keep every value."""
    if source in HALVES:
        return target in ("float32", "float64")
    return source == "bool" or (source, target) == ("float32", "float64")


def in_order(names: "frozenset[str]") -> "tuple[str, ...]":
    return tuple(name for name in ABBREVIATION if name in names)

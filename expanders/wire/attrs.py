"""Attrs that an op or a primitive does not declare: other names for its own, and what else callers send.

Another name is read. An attr that could change the result is declined unless it has its neutral value, and
so is a near miss. The rest is bookkeeping, of which callers have too many kinds to list, and is ignored.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from math import isclose
from typing import Any, Callable, TypeVar

from expanders.ir.node import NO_ATTRS, Attrs
from expanders.support.errors import Declined, brief
from expanders.support.spelling import resembled

Function = TypeVar("Function", bound=Callable[..., Any])
# The types of an op's inputs, or a primitive's operands.
Inputs = Sequence[Any]


class OneOf:
    """Several neutral values."""

    def __init__(self, *values: Any) -> None:
        self.values = values


# The neutral value of an attr that cannot change this op's result, and of one that has no such value.
ANY = object()
ABSENT = OneOf()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# MindSpore's, PyTorch's and ONNX's names for one thing.
_SYNONYMS = [
    group.split()
    for group in (
        "axis dim axes dims dimension",
        "keep_dims keepdim keepdims keep_dim",
        "epsilon eps",
        "lambd lambda",
        "is_training training",
        "is_causal causal",
        "use_nesterov nesterov",
        "transpose_a transpose_x1 adj_x1 adj_x adjoint_a transa trans_a",
        "transpose_b transpose_x2 adj_x2 adj_y adjoint_b transb trans_b",
        "kernel_size kernel_shape ksize",
        "multiples dims reps",
        "perm dims axes input_perm",
        "num_classes depth",
    )
]

# An attr whose name holds one of these words could change the result of whatever op it is sent to.
_TELLING_WORDS = _words("""
    axis axes dim dims dimension keepdim keepdims first last begin end start starts ends step steps reverse
    eps epsilon alpha beta gamma delta sigma lambd lambda slope threshold margin temperature softcap
    scale scaled scaling bias shift offset base exponent power p ord mean std value scalar other fill
    min max clip clamp limit saturate round rounding decimals ceil fmod divisor detect nan
    pad pads padding stride strides dilation dilations window pooling group groups exclusive inclusive
    mask causal alibi tokens head heads rotary interleaved layout pack mode activation act relu gate
    transpose transposed trans transa transb adj adjoint perm repeats multiples split splits sections
    dropout drop prob ratio rate reduction reduce average weight weights ignore smoothing sparse logits
    momentum decay dampening nesterov amsgrad maximize lr betas correction unbiased ddof initial indices
    training train running statistics norm normalize normalized affine center centered spatial
    approximate approximation inplace dtype paddings activations scales test lower upper low high theta
    factor multiplier coeff coef residual conjugate conj inverse position gemma
""")
_OFF_AT_ZERO = _words("""
    keep_dims keepdim keepdims noop_with_empty_axes skip_mode select_last_index batch_dims new_axis
    exclusive reverse inplace return_indices transpose_a transpose_b transpose_x1 transpose_x2 pack_b
    dropout dropout_p dropout_rate dropout_prob label_smoothing softcap offset offset_a offset_x shift
    weight_decay dampening use_nesterov nesterov amsgrad maximize equal_nan sparse channels_last
""")
# The value that asks for nothing, whatever the op.
_NEUTRAL: Attrs = {
    **dict.fromkeys(_OFF_AT_ZERO, 0),
    **dict.fromkeys(_words("keep_prob dilation dilations group groups scale temperature"), 1),
    **dict.fromkeys(_words("activation activation_type"), OneOf("", "none", 0)),
    "auto_pad": "notset",
}
# Each of these names the result's dtype.
_DTYPE_ATTRS = _words("dtype dst_type to output_type out_type output_dtype out_dtype")

# Bookkeeping that would pass for one of the above, or for a near miss.
_BOOKKEEPING = _words("""
    n src_type x_shape y_shape min_shape max_shape ori_shape is_dynamic_shape value_depend keep_value_node
    reduce_output_fuse impl_mode precision_mode in_layout out_layout
""")
_BOOKKEEPING_STARTS = ("_", "parallel_", "pipeline_", "side_effect", "recompute", "slice_activation")
_BOOKKEEPING_ENDS = ("_name", "_names", "_format", "_strategy", "_min_shape", "_max_shape", "_dynamic_shape")
# A request may hold any number of attrs, and looking for a near miss is slow.
_MOST_ATTRS = 1000


def assumes(**neutral: Any) -> Callable[[Function], Function]:
    """Below `@expander`: attrs that others give this op, each with the value that its formula stands for.

    That is a value, a OneOf, ANY, ABSENT, or a function of the inputs' types and the op's attrs that gives
    one of these. A number also stands for a list of it. A name that is listed here is never an alias.
    """

    def declare(function: Function) -> Function:
        function.assumed = neutral  # type: ignore[attr-defined]
        return function

    return declare


def synonyms(name: str, taken: Collection[str]) -> list[str]:
    """The other names of an attr, but for those that the op has a use of its own for."""
    group = next((each for each in _SYNONYMS if name in each), ())
    return [each for each in group if each != name and each not in taken]


def as_switch(value: Any) -> Any:
    """ONNX has no bool attrs, and writes 0 or 1."""
    return bool(value) if value in (0, 1) else value


def check_undeclared(
    op: str,
    given: Attrs,
    declared: frozenset[str],
    assumed: Mapping[str, Any],
    inputs: Inputs,
    result_dtype: str | None,
    attrs: Attrs = NO_ATTRS,
    input_names: Collection[str] = (),
) -> None:
    """Declines what `given`, by name in lower case, holds beyond `declared` that could change the result."""
    if len(given) > _MOST_ATTRS:
        raise Declined(f"{len(given)} attrs are past the limit of {_MOST_ATTRS}", ("attr",))
    for name, value in given.items():
        if name in declared or value is None or value in ([], ()):
            continue
        if name in assumed:
            neutral = assumed[name](inputs, attrs) if callable(assumed[name]) else assumed[name]
        elif name in _BOOKKEEPING or name.startswith(_BOOKKEEPING_STARTS) or name.endswith(_BOOKKEEPING_ENDS):
            continue
        elif name in _DTYPE_ATTRS:
            neutral = result_dtype or ABSENT
        elif name in input_names:
            raise Declined(f"{op} takes {name} as an input, not as an attr", ("attr", name))
        elif name in _NEUTRAL:
            neutral = _NEUTRAL[name]
        elif meant := _meant(name, declared, frozenset(assumed)):
            raise Declined(f"{op} has no attr {brief(name)}; did you mean {meant}?", ("attr", name))
        elif _TELLING_WORDS.isdisjoint(name.rstrip("0123456789").split("_")):
            continue
        else:
            neutral = ABSENT
        if not _is(neutral, value):
            values = neutral.values if isinstance(neutral, OneOf) else (neutral,)
            taken = "".join(f" or be {brief([*x] if isinstance(x, tuple) else x)}" for x in values)
            raise Declined(
                f"attr {brief(name)} could change the result, and {op} does not compute that: "
                f"it must be left out{taken}, got {brief(value)}",
                ("attr", name),
            )


@lru_cache(maxsize=1024)
def _meant(name: str, declared: frozenset[str], assumed: frozenset[str]) -> str | None:
    return resembled(name, declared) or resembled(name, assumed)


def _is(neutral: Any, value: Any) -> bool:
    if isinstance(neutral, OneOf):
        return any(_is(each, value) for each in neutral.values)
    values: Iterable[Any] = value if isinstance(value, (list, tuple)) else [value]
    if isinstance(neutral, tuple):
        return tuple(values) == neutral
    return neutral is ANY or all(_equal(neutral, each) for each in values)


def _equal(neutral: Any, value: Any) -> bool:
    if isinstance(value, str):
        return isinstance(neutral, str) and value.lower() == neutral.lower()
    if type(neutral) is float and type(value) is float:
        # A caller may have kept the number as a float32.
        return isclose(value, neutral, rel_tol=2**-24)
    return bool(value == neutral)

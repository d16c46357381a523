"""Random draws. An expansion keeps the distribution. A seed still fixes the draws, but to other values."""

from math import sqrt
from typing import Any, Literal, Optional
from zlib import crc32

from expanders import primitives as p
from expanders.onnx import protos
from expanders.onnx.adapting import adapter
from expanders.onnx.steps import shaped, standard
from expanders.ops import Ints, Positive, Tensor, erfc, exp, full, minimum
from expanders.ops.stable import below_maximum

_FLOAT32 = 1
_BELOW_ONE = 1 - 2.0**-24


def _normal(shape: Ints, seed: Optional[float]) -> Tensor:
    # Two zeros would ask for no seed.
    seeds = {} if seed is None else {"seed": crc32(repr(seed).encode()) % 2**31, "seed2": 1}
    return p.StandardNormal(shape=shape, **seeds)


@adapter("RandomNormal", dtypes=("dtype",), folds=False)
def random_normal(
    *, shape: Ints, dtype: int = _FLOAT32, mean: float = 0.0, scale: float = 1.0, seed: Optional[float] = None
) -> Tensor:
    return _normal(shape, seed) * scale + mean


@adapter("RandomNormalLike", dtypes=("dtype",), folds=False)
def random_normal_like(
    x: Tensor,
    *,
    dtype: Optional[int] = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: Optional[float] = None,
) -> Tensor:
    return random_normal(shape=x.shape[: x.rank], mean=mean, scale=scale, seed=seed)


@adapter("RandomUniform", dtypes=("dtype",), folds=False)
def random_uniform(
    *, shape: Ints, dtype: int = _FLOAT32, low: float = 0.0, high: float = 1.0, seed: Optional[float] = None
) -> Tensor:
    """The normal distribution's function of a normal draw."""
    return minimum(erfc(_normal(shape, seed) / sqrt(2)) / 2, _BELOW_ONE) * (high - low) + low


@adapter("RandomUniformLike", dtypes=("dtype",), folds=False)
def random_uniform_like(
    x: Tensor,
    *,
    dtype: Optional[int] = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: Optional[float] = None,
) -> Tensor:
    return random_uniform(shape=x.shape[: x.rank], low=low, high=high, seed=seed)


def _declare_twins(op_type: str) -> None:
    """Where a target has one of the two forms, it gives the other, with the same draws."""

    @adapter(op_type, dtypes=("dtype",), needs=(f"{op_type}Like",))
    def like_zeros(*, shape: Ints, dtype: int = _FLOAT32, **attrs: Any) -> Tensor:
        return standard(f"{op_type}Like", full(shape, 0, "float32"), dtype=dtype, **attrs)

    @adapter(f"{op_type}Like", dtypes=("dtype",), needs=(op_type,))
    def of_its_shape(x: Tensor, *, dtype: Optional[int] = None, **attrs: Any) -> Tensor:
        return standard(
            op_type, shape=x.shape[: x.rank], dtype=dtype or protos.elem_type_of(x.dtype), **attrs
        )


_declare_twins("RandomNormal")
_declare_twins("RandomUniform")


@adapter("Bernoulli", dtypes=("dtype",), folds=False)
def bernoulli(x: Tensor, *, dtype: Optional[int] = None, seed: Optional[float] = None) -> Tensor:
    is_one = standard("RandomUniformLike", x, seed=seed) < x
    return is_one if dtype else is_one.astype(x.dtype)


@adapter("Multinomial", dtypes=("dtype",), folds=False)
def multinomial(
    x: Tensor, *, dtype: Literal[6, 7] = 6, sample_size: Positive = 1, seed: Optional[float] = None
) -> Tensor:
    """Each draw counts the classes whose running weight it has passed."""
    x = shaped(x, None, None)
    running = standard("CumSum", exp(below_maximum(x, 1)), axis=1)[:, None]
    draws = standard("RandomUniformLike", full((x.shape[0], sample_size, 1), 0, x.dtype), seed=seed)
    return (running[..., :-1] <= draws * running[..., -1:]).astype("int32").sum(2, False)

"""The sine of any float, after Payne and Hanek's exact reduction by pi / 2.

x 2 / pi is a long multiplication, in digits so short that a float holds each column's sum exactly. Digits of
2 / pi that would only add whole turns are passed over.
"""

from __future__ import annotations

import math

from expanders.ir import dtypes
from expanders.ir.primitive import constant
from expanders.ir.tensor import Tensor
from expanders.primitives import polynomials
from expanders.primitives.coefficients import TWO_OVER_PI, TWO_OVER_PI_BITS
from expanders.primitives.division import Floor, largest
from expanders.primitives.logic import Select

# A significand lies across this many digits.
_DIGITS = 4
# Columns after the point: enough for the float that is nearest to a multiple of pi / 2.
_PLACES = {"float16": 8, "float32": 6, "float64": 6}


def sine(x: Tensor, quarter_turns: int) -> Tensor:
    """sin(x + quarter_turns pi / 2), for x >= 0."""
    quadrant, fraction = _in_quarter_turns(x)
    is_small = x < math.pi / 4
    angle = Select(is_small, x, fraction * (math.pi / 2))
    turns = (Select(is_small, 0, quadrant) + quarter_turns) * 0.25
    halves = turns * 2
    y = Select(Floor(halves) < halves, polynomials.cos(angle), polynomials.sin(angle))
    return Select(turns - Floor(turns) < 0.5, y, -y)


def _in_quarter_turns(x: Tensor) -> tuple[Tensor, Tensor]:
    """x 2 / pi as a whole number, right modulo 4, and a fraction of at most about 1/2 either way."""
    bits = dtypes.SIGNIFICAND_BITS[x.dtype] // 2 - 1
    x, window = _aligned(x, bits)
    digits = []
    for _ in range(_DIGITS):
        digits.append(Floor(x))
        x = (x - digits[-1]) * 2.0**bits

    def column(place: int) -> Tensor:
        first, *others = (digit * window[_DIGITS - 1 + place - at] for at, digit in enumerate(digits))
        return sum(others, first)

    # Carries are rounded to nearest, so that a fraction near 0 is not left as the difference from 1.
    total, fraction = column(_PLACES[x.dtype]), None
    for place in reversed(range(_PLACES[x.dtype])):
        total = total * 2.0**-bits
        carry = Floor(total + 0.5)
        fraction = total - carry if fraction is None else total - carry + fraction * 2.0**-bits
        total = column(place) + carry
    assert fraction is not None
    return total, fraction


def _aligned(x: Tensor, bits: int) -> tuple[Tensor, list[Tensor]]:
    """x shifted down to one digit before the point, and the digits of 2 / pi shifted up as far."""
    shifts = (int(math.log2(largest(x))) // bits).bit_length()
    window = [
        constant((TWO_OVER_PI << bits * max(place, 0) >> TWO_OVER_PI_BITS) % 2**bits, x.dtype)
        for place in range(1 - _DIGITS, _PLACES[x.dtype] + 2**shifts)
    ]
    for shift in (2**power for power in reversed(range(shifts))):
        stays = x < 2.0 ** (bits * shift)
        x = Select(stays, x, x * 2.0 ** (-bits * shift))
        window = [Select(stays, near, far) for near, far in zip(window, window[shift:])]
    return x, window

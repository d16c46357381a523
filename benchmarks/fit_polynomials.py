"""Fits the polynomials of the lowering rules, and writes expanders/primitives/coefficients.py.

python benchmarks/fit_polynomials.py

Each is the Chebyshev interpolant of what is left of a function once its leading term is taken out, so that
the error of the fit, and of evaluating it, is a small part of the result.
"""

import textwrap
from pathlib import Path
from typing import Any, Callable, NamedTuple

import mpmath as mp
import numpy as np

TABLES = Path(__file__).resolve().parent.parent / "expanders" / "primitives" / "coefficients.py"


class Fit(NamedTuple):
    formula: str
    function: Callable[[Any], Any]
    # For each dtype: the ends of the interval, and the number of coefficients.
    float16: "tuple[float, float, int]"
    float32: "tuple[float, float, int]"
    float64: "tuple[float, float, int]"


def odd_tail(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """P, where function(x) = x + x^3 P(x^2)."""
    return lambda square: (function(mp.sqrt(square)) / mp.sqrt(square) - 1) / square


def erfc_tail(q: Any) -> Any:
    x = 3 * q / (1 - q)
    return (mp.exp(-x * x) / mp.erfc(x) - 1) / x - 1


FITS = {
    "EXPM1": Fit(
        "expm1(x) = x + x^2 P(x), for |x| < 0.7",
        lambda x: (mp.expm1(x) - x) / x**2 if abs(x) > 1e-20 else mp.mpf(0.5),
        (-0.7, 0.7, 3),
        (-0.7, 0.7, 7),
        (-0.7, 0.7, 13),
    ),
    "ATANH": Fit(
        "atanh(x) = x + x^3 P(x^2), for |x| <= 1/3",
        odd_tail(mp.atanh),
        (0, 1 / 9, 2),
        (0, 1 / 9, 4),
        (0, 1 / 9, 10),
    ),
    "TANH": Fit(
        "tanh(x) = x + x^3 P(x^2), for |x| < 0.625",
        odd_tail(mp.tanh),
        (0, 0.625**2, 2),
        (0, 0.625**2, 5),
        (0, 0.625**2, 11),
    ),
    "ERF": Fit(
        "erf(x) = x + x P(x^2), for |x| < 1",
        lambda square: mp.erf(mp.sqrt(square)) / mp.sqrt(square) - 1,
        (0, 1, 4),
        (0, 1, 7),
        (0, 1, 12),
    ),
    "ERFC": Fit(
        "erfc(x) = exp(-x^2) / (1 + x + x P(x / (x + 3))), from 0 to where it underflows",
        erfc_tail,
        (0, 4 / 7, 4),
        (0, 10.1 / 13.1, 9),
        (0, 27.3 / 30.3, 25),
    ),
    "ATAN": Fit(
        "atan(x) = x + x^3 P(x^2), for |x| <= 1", odd_tail(mp.atan), (0, 1, 4), (0, 1, 9), (0, 1, 21)
    ),
    "SIN": Fit(
        "sin(x) = x + x^3 P(x^2), for |x| < 0.8", odd_tail(mp.sin), (0, 0.64, 2), (0, 0.64, 4), (0, 0.64, 7)
    ),
    "COS": Fit(
        "cos(x) = 1 + x^2 P(x^2), for |x| < 0.8",
        lambda square: (mp.cos(mp.sqrt(square)) - 1) / square,
        (0, 0.64, 2),
        (0, 0.64, 4),
        (0, 0.64, 7),
    ),
}
# Enough to reduce the largest float64 to within pi / 4 of zero.
TWO_OVER_PI_BITS = 1280


def coefficients(fit: Fit, dtype: str) -> "list[str]":
    low, high, count = getattr(fit, dtype)
    exact = mp.chebyfit(fit.function, [low, high], count)
    return [
        repr(float(each if dtype == "float64" else f"{np.dtype(dtype).type(each):.9g}")) for each in exact
    ]


def gaussian_tail(count: int = 8, reach: int = 6) -> "list[str]":
    """Only the absolute error of the tail counts, so this is a least-squares fit, weighted by the tail.

    With this many terms the polynomial goes on falling past `reach`, as it must.
    """
    points = [-reach * (1 + mp.cos(mp.pi * (at + 0.5) / 200)) / 2 for at in range(200)]
    weights = [mp.ncdf(x) * (1 - x) for x in points]
    powers = mp.matrix([[weight * x**n for n in range(count, 0, -1)] for x, weight in zip(points, weights)])
    wanted = mp.matrix([weight * mp.log(2 * mp.ncdf(x)) for x, weight in zip(points, weights)])
    return [f"{np.float32(each):.9g}" for each in (*mp.qr_solve(powers, wanted)[0], -mp.log(2))]


def wrapped(text: str, indent: int) -> str:
    return textwrap.fill(text, 110, initial_indent=" " * indent, subsequent_indent=" " * indent)


def source() -> str:
    lines = [
        '"""Polynomials, highest power first. Written by benchmarks/fit_polynomials.py: do not edit."""',
        "",
        "# fmt: off",
    ]
    with mp.workdps(80):
        for name, fit in FITS.items():
            lines += [f"# {fit.formula}", f"{name} = {{"]
            for dtype in ("float16", "float32", "float64"):
                lines += [
                    f'    "{dtype}": [',
                    wrapped(", ".join(coefficients(fit, dtype)) + ",", 8),
                    "    ],",
                ]
            lines += ["}", ""]
        lines += [
            "# ln(erfc(-x / sqrt(2)) / 2) = P(x), for x <= 0, so that exp(P(x)) is within 1e-7",
            "LOG_TAIL = {",
        ]
        lines += ['    "float32": [', wrapped(", ".join(gaussian_tail()) + ",", 8), "    ],", "}", ""]
    with mp.workprec(TWO_OVER_PI_BITS + 64):
        digits = f"{int(mp.ldexp(2 / mp.pi, TWO_OVER_PI_BITS)):x}"
    lines += ["# The first bits of 2 / pi.", f"TWO_OVER_PI_BITS = {TWO_OVER_PI_BITS}", "TWO_OVER_PI = int("]
    lines += ["\n".join(f'    "{part}"' for part in textwrap.wrap(digits, 80)) + ",", "    16,", ")", ""]
    return "\n".join(lines)


if __name__ == "__main__":
    TABLES.write_text(source())

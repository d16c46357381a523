"""Values between the elements of an axis, for the ops that resize and sample."""

from typing import Any

from expanders import primitives as p
from expanders.ops import Tensor, where


def clamped(x: Tensor, low: Any, high: Any) -> Tensor:
    """A NaN becomes `low`, so that an index made of it is in range."""
    return where(x > low, where(x < high, x, high), low)


def cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' kernel, at a distance that is not negative."""
    return where(distance < 1, _near(distance, a), _far(where(distance < 2, distance, 2), a))


def _near(distance: Tensor, a: float) -> Tensor:
    return (distance * (a + 2) - (a + 3)) * distance * distance + 1


def _far(distance: Tensor, a: float) -> Tensor:
    return (distance - 1) * (distance - 2) ** 2 * a


def neighbours(position: Tensor, mode: str, a: float = -0.75) -> list[tuple[Tensor, Tensor]]:
    """The whole positions that a linear or a cubic interpolation reads, each with its weight."""
    below = p.Floor(position)
    t = position - below
    if mode == "linear":
        return [(below, 1 - t), (below + 1, t)]
    weights = _far(t + 1, a), _near(t, a), _near(1 - t, a), _far(2 - t, a)
    return [(below + offset, weight) for offset, weight in enumerate(weights, -1)]

"""Sizes that are names, and expressions over them: `batch`, `past + length`, `heads * size`.

A question that the names cannot answer raises UnknownSize; it is never guessed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from math import inf, prod
from typing import Any, Callable, NoReturn

from expanders.support.errors import Declined

# When a name gets its number. An expression is as late as its latest name.
WHEN_WRITTEN, AT_RUN_TIME, NEVER = range(3)

_serial = count()
_assumed: ContextVar[list[tuple[Any, Any]] | None] = ContextVar("assumed", default=None)


class UnknownSize(Declined):
    """Its subject is the size."""

    def __init__(self, size: object, need: str = "the op") -> None:
        is_named = isinstance(size, Size) and size.binding != NEVER
        what = f"the size {size}, which is not known yet" if is_named else "a size that is unknown (-1)"
        super().__init__(f"{need} needs {what}", size)


class Inconclusive(Exception):
    """The answer hangs on a placeholder's number. No op or pass catches it: the caller must use numbers."""


def unanswerable(size: Size, need: str = "the op") -> Exception:
    return Inconclusive(size) if size.binding == WHEN_WRITTEN else UnknownSize(size, need)


class Atom(str):
    """A factor of a term, known by its text: a name, or `operator` ("//" or "max") of `arguments`."""

    lowest: float = 0
    operator = ""
    arguments: tuple[Any, ...] = ()


Terms = dict[tuple[Atom, ...], int]


class Size:
    """A polynomial over atoms with whole coefficients. Arithmetic gives an int where the names cancel."""

    __slots__ = ("binding", "terms")

    def __init__(self, terms: Terms, binding: int) -> None:
        self.terms = terms
        self.binding = binding

    @property
    def name(self) -> str:
        """The name, if the size is nothing more."""
        (atoms, factor), *others = self.terms.items()
        return str(atoms[0]) if factor == len(atoms) == 1 and not (others or atoms[0].operator) else ""

    def names(self) -> set[str]:
        found: set[str] = set()
        for atom in (atom for atoms in self.terms for atom in atoms):
            inner = [each.names() for each in atom.arguments if isinstance(each, Size)]
            found = found.union(*inner) if atom.operator else found | {str(atom)}
        return found

    def evaluate(self, value_of: Callable[[str], Any]) -> Any:
        """The size, given a number or another size for each name."""

        def atom_value(atom: Atom) -> Any:
            if not atom.operator:
                return value_of(atom)
            a, b = (evaluate(each, value_of) for each in atom.arguments)
            return a // b if atom.operator == "//" else maximum(a, b)

        return sum(factor * prod(map(atom_value, atoms)) for atoms, factor in self.terms.items())

    def __str__(self) -> str:
        return "-1" if self.binding == NEVER else _text(self)

    __repr__ = __str__

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, (int, Size)):
            return self._beside(other)
        terms = dict(self.terms)
        for atoms, factor in _terms(other).items():
            terms[atoms] = terms.get(atoms, 0) + factor
        return _size(terms, self, other)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, (int, Size)):
            return self._beside(other)
        terms: Terms = {}
        for atoms, factor in self.terms.items():
            for other_atoms, other_factor in _terms(other).items():
                joint = tuple(sorted(atoms + other_atoms))
                terms[joint] = terms.get(joint, 0) + factor * other_factor
        return _size(terms, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, (int, Size)) else self._beside(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        return _quotient(self, other) if isinstance(other, (int, Size)) else self._beside(other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(other, self) if isinstance(other, int) else self._beside(other)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other if isinstance(other, (int, Size)) else self._beside(other)

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def _beside(self, other: Any) -> Any:
        """Python's floats cannot wait for the number. A tensor can, so it gets its turn."""
        if isinstance(other, (int, float, Size)):
            raise unanswerable(self)
        return NotImplemented

    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = _beside

    def __index__(self) -> NoReturn:
        raise unanswerable(self)

    __float__ = __abs__ = __index__

    def __bool__(self) -> bool:
        return self != 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (int, float, Size)):
            return NotImplemented
        if self.binding != WHEN_WRITTEN:
            # As on the wire, a size that is not known is -1, and so is any other. `same` tells them apart.
            if not isinstance(other, Size):
                return other == -1
            return self.binding == other.binding == NEVER or self.terms == other.terms
        if isinstance(other, Size) and self.name and other.name:
            return self.name == other.name
        return not (self < other or self > other)

    def __hash__(self) -> int:
        # Two placeholders' expressions may come to one number, so a dict must be made to ask.
        return 0 if self.binding == WHEN_WRITTEN else hash(frozenset(self.terms.items()))

    def __lt__(self, other: Any) -> Any:
        return self._ordered(other, lambda gap: gap < 0)

    def __le__(self, other: Any) -> Any:
        return self._ordered(other, lambda gap: gap <= 0)

    def __gt__(self, other: Any) -> Any:
        return self._ordered(other, lambda gap: gap > 0)

    def __ge__(self, other: Any) -> Any:
        return self._ordered(other, lambda gap: gap >= 0)

    def _ordered(self, other: Any, holds: Callable[[float], bool]) -> Any:
        if not isinstance(other, (int, float, Size)):
            return NotImplemented
        low, high = bounds(self - other) if isinstance(other, Size) else (end - other for end in bounds(self))
        if holds(low) != holds(high):
            raise unanswerable(self)
        # No size is negative, so `size < 0` and the like can only be asking whether this one is the -1.
        if self.binding == NEVER and self.name and not isinstance(other, Size) and other <= 0:
            return holds(-1 - other)
        return holds(low)


def _terms(size: Any) -> Terms:
    return size.terms if isinstance(size, Size) else {(): size}


def _size(terms: Terms, *sources: Any) -> Any:
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    if not any(terms):
        return terms.get((), 0)
    return Size(terms, max(each.binding for each in sources if isinstance(each, Size)))


def _text(size: Any) -> str:
    terms = sorted(_terms(size).items(), key=lambda term: (not term[0], term[0]))
    products = ("*".join([str(factor)] * (factor != 1 or not atoms) + [*atoms]) for atoms, factor in terms)
    return " + ".join(products).replace("+ -", "- ")


def _leaf(name: str, binding: int, lowest: int) -> Any:
    atom = Atom(name)
    atom.lowest = lowest
    return Size({(atom,): 1}, binding)


def named(name: str) -> Any:
    """A size that the graph learns when it runs."""
    return _leaf(name, AT_RUN_TIME, 0)


def unknown() -> Any:
    """A new size that nothing in a reply can spell: a request's -1."""
    return _leaf(f"?{next(_serial)}", NEVER, 1)


def placeholder(name: str) -> Any:
    """A number that is filled in when the reply is written: 2 or more, and no other placeholder's."""
    return _leaf(name, WHEN_WRITTEN, 2)


def _applied(operator: str, a: Any, b: Any, lowest: float) -> Any:
    atom = Atom(f"max({_text(a)}, {_text(b)})" if operator == "max" else f"(({_text(a)}) // ({_text(b)}))")
    atom.operator, atom.arguments, atom.lowest = operator, (a, b), lowest
    return _size({(atom,): 1}, a, b)


def _quotient(dividend: Any, divisor: Any) -> Any:
    if _terms(dividend) == _terms(divisor):
        return 1
    whole, rest = {}, dict(_terms(dividend))
    (divisor_atoms, step), *others = _terms(divisor).items()
    for atoms, factor in _terms(dividend).items():
        if not (others or factor % step) and all(
            atoms.count(a) >= divisor_atoms.count(a) for a in divisor_atoms
        ):
            left = list(atoms)
            for atom in divisor_atoms:
                left.remove(atom)
            whole[tuple(left)] = rest.pop(atoms) // step
    remainder = _size(rest, dividend, divisor)
    if not rest or not (isinstance(remainder, Size) or isinstance(divisor, Size)):
        return _size(whole, dividend, divisor) + remainder // step
    low = bounds(remainder)[0]
    lowest = -inf if low < 0 or bounds(divisor)[0] < 0 else 0 if isinstance(divisor, Size) else low // step
    return _size(whole, dividend, divisor) + _applied("//", remainder, divisor, lowest)


def maximum(a: Any, b: Any) -> Any:
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if low >= 0 else b
    return _applied("max", a, b, max(bounds(a)[0], bounds(b)[0]))


def minimum(a: Any, b: Any) -> Any:
    return a + b - maximum(a, b)


def evaluate(size: Any, value_of: Callable[[str], Any]) -> Any:
    return size.evaluate(value_of) if isinstance(size, Size) else size


def bounds(size: Any) -> tuple[float, float]:
    """The least and the greatest value that the size can have, as far as that is plain."""
    if not isinstance(size, Size):
        return size, size
    if any(atom.lowest == -inf for atoms in size.terms for atom in atoms):
        return -inf, inf
    # With each atom counted up from its lowest value, terms of one sign can only move the sum one way.
    shifted = sum(
        factor * prod(Size({(atom,): 1}, size.binding) + int(atom.lowest) for atom in atoms)
        for atoms, factor in size.terms.items()
    )
    start, slopes = _terms(shifted).get((), 0), [each for atoms, each in _terms(shifted).items() if atoms]
    return start if min(slopes) > 0 else -inf, start if max(slopes) < 0 else inf


def is_known(size: Any) -> bool:
    """Whether a reply can state it."""
    return not isinstance(size, Size) or size.binding == WHEN_WRITTEN


def same(a: Any, b: Any) -> bool:
    """Whether the two are one expression."""
    return bool(a == b) if is_known(a) and is_known(b) else _terms(a) == _terms(b)


def surely_less(a: Any, b: Any) -> bool:
    """For validation, which refuses only what is wrong whatever the unknown sizes turn out to be."""
    return bool(a < b) if is_known(a) and is_known(b) else bounds(a - b)[1] < 0


def agree(a: Any, b: Any) -> bool:
    """Whether the two can be equal, which from here on they are taken to be. A bare -1 agrees with any."""
    if is_known(a) and is_known(b):
        return bool(a == b or a == -1 or b == -1)
    if same(a, b) or same(a, -1) or same(b, -1):
        return True
    if surely_less(a, b) or surely_less(b, a):
        return False
    if (assumed := _assumed.get()) is not None:
        assumed.append((a, b))
    return True


@contextmanager
def assumptions() -> Iterator[list[tuple[Any, Any]]]:
    """The pairs of sizes that are taken to be equal within the block."""
    pairs: list[tuple[Any, Any]] = []
    token = _assumed.set(pairs)
    try:
        yield pairs
    finally:
        _assumed.reset(token)

"""Sizes that are names, and expressions over them: `batch`, `past + length`, `heads * size`.

A question that the names cannot answer raises UnknownSize; it is never guessed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, count
from math import gcd, inf, prod
from typing import Any, Callable, NoReturn

from expanders.support.errors import Declined

# When a name gets its number. An expression is as late as its latest name.
WHEN_WRITTEN, AT_RUN_TIME, NEVER = range(3)

# A broadcast of more of a request's unknown sizes is just another one, or a long chain would be quadratic.
_MOST_BROADCAST = 16

_serial = count()
_fresh_names = [-1]
_assumed: ContextVar[list[tuple[Any, Any]] | None] = ContextVar("assumed", default=None)


class UnknownSize(Declined):
    """Its subject is the size. `if_one` says that the only question is whether the size is 1."""

    def __init__(self, size: object, need: str = "the op", if_one: bool = False) -> None:
        if isinstance(size, Size) and size.binding != NEVER:
            what = f"the size {size}, which is not known yet"
        elif if_one:
            what = (
                "to know whether a size that is unknown (-1) is a 1 that is broadcast; state the size, or "
                "give equal sizes one name in symbolic_shape (f32[n,8] in `gkernel request`)"
            )
        else:
            what = "a size that is unknown (-1)"
        super().__init__(f"{need} needs {what}", size)


class Inconclusive(Exception):
    """The answer hangs on a placeholder's number. No op or pass catches it: the caller must use numbers."""


def unanswerable(size: Size, need: str = "the op") -> Exception:
    return Inconclusive(size) if size.binding == WHEN_WRITTEN else UnknownSize(size, need)


class Atom(str):
    """A factor of a term, known by its text: a name, or `operator` of `arguments`.

    "//" and "max" take two. "broadcast" takes two or more, and is the one that is not 1.
    """

    lowest: float = 0
    operator = ""
    arguments: tuple[Any, ...] = ()
    binding = NEVER
    # Only a request's unknown size has these: its name in `symbolic_shape`, and what `unify` has learnt,
    # which is a size that it equals, and other unknown sizes that it broadcasts to.
    label = ""
    equals: Any = None
    broadcasts_to: tuple[Any, ...] = ()


Terms = dict[tuple[Atom, ...], int]


class Size:
    """A polynomial over atoms with whole coefficients. Arithmetic gives an int where the names cancel."""

    __slots__ = ("binding", "terms")

    def __init__(self, terms: Terms, binding: int) -> None:
        self.terms = terms
        self.binding = binding

    @property
    def atom(self) -> Atom | None:
        """The atom, if the size is nothing more."""
        (atoms, factor), *others = self.terms.items()
        return atoms[0] if factor == len(atoms) == 1 and not others else None

    @property
    def name(self) -> str:
        """The name, if the size is nothing more."""
        atom = self.atom
        return str(atom) if atom and not atom.operator else ""

    @property
    def label(self) -> str:
        """Its name in `symbolic_shape`, if it is a size that has one."""
        atom = self.atom
        return atom.label if atom else ""

    def names(self) -> set[str]:
        found: set[str] = set()
        for atom in (atom for atoms in self.terms for atom in atoms):
            inner = [each.names() for each in atom.arguments if isinstance(each, Size)]
            found = found.union(*inner) if atom.operator else found | {str(atom)}
        return found

    def evaluate(self, value_of: Callable[[Atom], Any]) -> Any:
        """The size, given a number or another size for each name."""

        def atom_value(atom: Atom) -> Any:
            if not atom.operator:
                return value_of(atom)
            values = [evaluate(each, value_of) for each in atom.arguments]
            if atom.operator == "broadcast":
                return _joint(values)
            a, b = values
            return a // b if atom.operator == "//" else maximum(a, b)

        return sum(factor * prod(map(atom_value, atoms)) for atoms, factor in self.terms.items())

    def __str__(self) -> str:
        return self.label or "-1" if self.binding == NEVER else _text(self)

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


def _leaf(name: str, binding: int, lowest: int, label: str = "") -> Any:
    atom = Atom(name)
    atom.lowest, atom.binding, atom.label = lowest, binding, label
    return Size({(atom,): 1}, binding)


def named(name: str) -> Any:
    """A size that the graph learns when it runs."""
    return _leaf(name, AT_RUN_TIME, 0)


def unknown(label: str = "") -> Any:
    """A new size that no attr in a reply can state: a request's -1. Later ones sort after earlier ones."""
    return _leaf(f"?{next(_serial):016}", NEVER, 1, label)


def fresh() -> Any:
    """A size that the graph learns when it runs, and that is not known to equal any other."""
    return named(f"?{_next_fresh():012}")


def leading() -> Any:
    """Stands for all the leading axes of a tensor of unknown rank, however many they are."""
    return named(f"...{_next_fresh():012}")


def _next_fresh() -> int:
    _fresh_names[0] = serial = next(_serial)
    return serial


def last_fresh() -> int:
    """It changes whenever `fresh` or `leading` gives a name."""
    return _fresh_names[0]


def is_fresh(size: Size) -> bool:
    return size.name.startswith("?")


def is_leading(size: object) -> bool:
    return isinstance(size, Size) and size.name.startswith("...")


def key(size: Any) -> Any:
    """Equal only for the same expression, which `==` is not."""
    return frozenset(size.terms.items()) if isinstance(size, Size) else size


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


def broadcast(a: Any, b: Any) -> Any:
    """The size that both broadcast to, or None if they cannot. Either may be a 1."""
    if same(b, 1) or same(a, b):
        return a
    if same(a, 1) or same(a, -1):
        return b
    if same(b, -1):
        return a
    if not (may_be_one(a) or may_be_one(b)):
        return (b if is_known(b) else a) if agree(a, b) else None
    _note(a, b)
    if is_known(a) or is_known(b):
        return a if is_known(a) else b
    joint = _joint([settled(a), settled(b)])
    return next((each for each in (a, b) if same(settled(each), joint)), joint)


def _joint(sizes: Iterable[Any]) -> Any:
    """The broadcast of sizes that are known to broadcast."""
    parts = {}
    for size in sizes:
        if not may_be_one(size):
            return size
        if isinstance(size, Size):
            parts.update({_text(each): each for each in _broadcast_parts(size)})
    for text, part in list(parts.items()):
        wider = (_root(each) for each in (part.atom.broadcasts_to if part.name else ()))
        if any(each.name != text and each.name in parts for each in wider):
            del parts[text]
    if len(parts) < 2:
        return next(iter(parts.values()), 1)
    if len(parts) > _MOST_BROADCAST and all(each.binding == NEVER for each in parts.values()):
        return unknown()
    atom = Atom(f"broadcast({', '.join(sorted(parts))})")
    atom.operator, atom.arguments = "broadcast", tuple(parts[text] for text in sorted(parts))
    atom.lowest = max(min(bounds(each)[0] for each in atom.arguments), 0)
    return _size({(atom,): 1}, *atom.arguments)


def _broadcast_parts(size: Size) -> tuple[Any, ...]:
    atom = size.atom
    return atom.arguments if atom and atom.operator == "broadcast" else (size,)


def minimum(a: Any, b: Any) -> Any:
    return a + b - maximum(a, b)


def evaluate(size: Any, value_of: Callable[[Atom], Any]) -> Any:
    return size.evaluate(value_of) if isinstance(size, Size) else size


def bounds(size: Any) -> tuple[float, float]:
    """The least and the greatest value that the size can have, as far as that is plain."""
    if not isinstance(size, Size):
        return size, size
    if any(atom.lowest == -inf for atoms in size.terms for atom in atoms):
        return -inf, inf
    if atom := size.atom:
        return int(atom.lowest), inf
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


def may_be_one(size: Any) -> bool:
    size = settled(size)
    if is_known(size):
        return bool(size == 1 or size == -1)
    low, high = bounds(size)
    step = gcd(*[factor for atoms, factor in size.terms.items() if atoms])
    return low <= 1 <= high and (1 - size.terms.get((), 0)) % step == 0


def is_stretched(size: Any, joint: Any) -> bool | None:
    """Whether broadcasting `size` to `joint` repeats it; None where that depends on an unknown size."""
    size, joint = settled(size), settled(joint)
    if same(size, joint) or same(joint, 1) or not may_be_one(size):
        return False
    # In an attr, a bare -1 leaves the axis as it is.
    return True if same(size, 1) else False if same(joint, -1) else None


def settled(size: Any) -> Any:
    """The size, with all that `unify` has learnt of it put in."""
    if not isinstance(size, Size) or size.binding != NEVER:
        return size
    size = _root(size)
    if not any(map(_has_learnt, chain.from_iterable(size.terms))):
        return size
    return size.evaluate(
        lambda atom: Size({(atom,): 1}, atom.binding) if atom.equals is None else settled(atom.equals)
    )


def _has_learnt(atom: Atom) -> bool:
    if not atom.operator:
        return atom.equals is not None or bool(atom.broadcasts_to)
    return any(_has_learnt(inner) for each in atom.arguments for atoms in _terms(each) for inner in atoms)


def _root(size: Any) -> Any:
    while size.name and isinstance(size.atom.equals, Size) and size.atom.equals.name:
        size = size.atom.equals
    return size


def agree(a: Any, b: Any) -> bool:
    """Whether the two can be equal. A bare -1 agrees with any."""
    if is_known(a) and is_known(b):
        return bool(a == b or a == -1 or b == -1)
    if same(a, b) or same(a, -1) or same(b, -1):
        return True
    if surely_less(a, b) or surely_less(b, a):
        return False
    _note(a, b)
    return True


def unify(a: Any, b: Any) -> bool:
    """`agree`, for sizes that an op demands to be equal: after it, neither is a 1 broadcast to the other.

    Nothing is learnt of a run-time name, since what one branch of a model demands need not hold in another.
    """
    if not agree(a, b):
        return False
    if not (is_known(a) and is_known(b)) and not (same(a, -1) or same(b, -1)):
        _learn(settled(a), settled(b))
    return True


def _learn(a: Any, b: Any) -> None:
    pairs: list[tuple[Any, Any]]
    pairs = [(x, y) for x, y in ((a, b), (b, a)) if isinstance(x, Size) and x.binding == NEVER and x.name]
    for size, other in sorted(pairs, key=lambda pair: pair[0].name, reverse=True):
        if not (isinstance(other, Size) and size.name in other.names()):
            size.atom.equals = other
            if isinstance(other, Size) and other.atom and other.name and other.binding == NEVER:
                other.atom.broadcasts_to += size.atom.broadcasts_to
            return
        if other.atom and other.atom.operator == "broadcast":
            for part in other.atom.arguments:
                if part.name and part.binding == NEVER:
                    part.atom.broadcasts_to += (size,)


def _note(a: Any, b: Any) -> None:
    if (assumed := _assumed.get()) is not None:
        assumed.append((a, b))


@contextmanager
def assumptions() -> Iterator[list[tuple[Any, Any]]]:
    """The pairs of sizes that are taken to be equal, or are broadcast together, within the block."""
    pairs: list[tuple[Any, Any]] = []
    token = _assumed.set(pairs)
    try:
        yield pairs
    finally:
        _assumed.reset(token)

"""Sizes that record what is done with them, so that one trace can serve requests of other sizes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

Operation = Callable[[int, int], Any]


class Step(NamedTuple):
    """Arithmetic, whose result goes to a slot; or a comparison, which must come out as it did."""

    operation: Operation
    left: int
    right: int
    slot: int | None
    outcome: int


class Tape:
    """Numbered slots, first for the given sizes, then for constants and results; and the steps between."""

    def __init__(self, sizes: Sequence[int]) -> None:
        """Whoever replays the tape vouches that these sizes are 2 or more, and equal where they are here."""
        self.values = list(sizes)
        self.given = len(sizes)
        self.steps: dict[tuple[Operation, int, int], Step] = {}
        self._constants: dict[int, int] = {}

    def _new_slot(self, value: int) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def slot_of(self, operand: Size | int) -> int:
        if isinstance(operand, Size):
            return operand.slot
        if type(operand) is not int:
            raise TypeError(f"a symbolic size cannot follow a {type(operand).__name__}")
        if operand not in self._constants:
            self._constants[operand] = self._new_slot(operand)
        return self._constants[operand]

    def compute(self, operation: Operation, left: Size | int, right: Size | int) -> Size:
        key = operation, self.slot_of(left), self.slot_of(right)
        if key not in self.steps:
            value = operation(self.values[key[1]], self.values[key[2]])
            self.steps[key] = Step(*key, self._new_slot(value), value)
        slot = self.steps[key].slot
        assert slot is not None
        return Size(self, slot)

    def compare(self, operation: Operation, left: Size, right: Size | int) -> bool:
        key = operation, left.slot, self.slot_of(right)
        outcome = bool(operation(self.values[key[1]], self.values[key[2]]))
        if isinstance(right, Size):
            both_given = max(left.slot, right.slot) < self.given
            vouched = left.slot == right.slot or (both_given and operation is operator.eq)
        else:
            vouched = left.slot < self.given and right < 2
        if not vouched:
            self.steps[key] = Step(*key, None, outcome)
        return outcome


def replay(steps: Sequence[Step], values: list[int]) -> bool:
    """Fills in the results among `values`. False if the trace would have taken another turn."""
    for operation, left, right, slot, outcome in steps:
        result = operation(values[left], values[right])
        if slot is not None:
            values[slot] = result
        elif result != outcome:
            return False
    return True


def _arithmetic(operation: Operation, reflected: bool = False) -> Callable[[Size, Any], Any]:
    def method(size: Size, other: Any) -> Any:
        if not isinstance(other, (Size, int)):
            return NotImplemented
        if operation is operator.mul and type(other) is int and other == 1:
            return size
        return size.tape.compute(operation, *((other, size) if reflected else (size, other)))

    return method


def _comparison(operation: Operation) -> Callable[[Size, Any], bool]:
    return lambda size, other: size.tape.compare(operation, size, other)


class Size:
    """Not an int, on purpose: any use that is not recorded raises TypeError, and cannot go unnoticed."""

    __slots__ = ("slot", "tape")

    def __init__(self, tape: Tape, slot: int) -> None:
        self.tape, self.slot = tape, slot

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __floordiv__, __mod__ = _arithmetic(operator.floordiv), _arithmetic(operator.mod)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __eq__(self, other: Any) -> bool:
        if type(other) is int and other < 2 and self.slot < self.tape.given:
            return False
        return other is not None and self.tape.compare(operator.eq, self, other)

    def __hash__(self) -> int:
        # All alike, so that a dict compares any two, and the comparison is recorded.
        return 0

    def __bool__(self) -> bool:
        return self != 0

    def __abs__(self) -> Size:
        return self if self >= 0 else self.tape.compute(operator.sub, 0, self)

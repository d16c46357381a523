"""Einsum as matrix products, two operands at a time."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

from expanders.ir import sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.gather import taken
from expanders.onnx.steps import shaped
from expanders.ops import Declined, Tensor, iota, matmul
from expanders.support.errors import brief

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
# A free size counts as this, when the order of the products is chosen.
_USUAL_SIZE = 100

# A letter, or for an axis of an ellipsis, its position from the end in digits.
Labels = Sequence[str]


class _Factor(NamedTuple):
    x: Tensor
    labels: Labels

    def size(self, label: str) -> int:
        return self.x.shape[self.labels.index(label)] if label in self.labels else 1

    def grouped(self, *groups: Labels) -> Tensor:
        """With one axis for each group of labels. One that it lacks has size 1."""
        order = [self.labels.index(label) for group in groups for label in group if label in self.labels]
        x = self.x.transpose(order) if order != sorted(order) else self.x
        return x.reshape([prod(map(self.size, group)) for group in groups])

    def summed_to(self, needed: Collection[str]) -> "_Factor":
        gone = [at for at, label in enumerate(self.labels) if label not in needed]
        return _Factor(self.x.sum(gone, False), [label for label in self.labels if label in needed])


def _spelt_out(term: str, rank: int) -> Labels:
    before, dots, after = term.partition("...")
    return [*before, *map(str, range(rank if dots else 0, 0, -1)), *after]


def _factor(x: Tensor, term: str) -> _Factor:
    """With each label once, and none for an axis of size 1, which may be broadcast."""
    letters = len(term.replace(".", ""))
    labels = list(_spelt_out(term, x.rank - letters if "." in term else 0))
    x = shaped(x, *[None] * len(labels))
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second, *_ = (at for at, label in enumerate(labels) if label == repeated[0])
        others, size = [at for at in range(x.rank) if at not in (first, second)], x.shape[first]
        rest = [x.shape[at] for at in others]
        square = shaped(x.transpose([first, second, *others]), size, size, *rest)
        x = taken(square.reshape((size * size, *rest)), iota(size, "int64") * (size + 1))
        labels = [labels[at] for at in (first, *others)]
    kept = [at for at, size in enumerate(x.shape) if not sizes.same(size, 1)]
    return _Factor(x.reshape([x.shape[at] for at in kept]), [labels[at] for at in kept])


def _product(a: _Factor, b: _Factor, needed: Labels) -> _Factor:
    """`needed` are the labels that are still to be used, in the order that would save a transpose."""
    own = [label for label in needed if (label in a.labels) != (label in b.labels)]
    if own and own[0] in b.labels and own[-1] in a.labels:
        a, b = b, a
    inner = [label for label in a.labels if label not in needed]
    if not inner:
        labels = [label for label in needed if label in (*a.labels, *b.labels)]
        return _Factor(a.grouped(*zip(labels)) * b.grouped(*zip(labels)), labels)
    joint = {label: sizes.broadcast(a.size(label), b.size(label)) for label in inner}
    if None in joint.values():
        raise Declined(f"the sizes of {', '.join(inner)} differ between its inputs")
    # A free size may turn out to be 1, and a product does not broadcast the axis that it sums over.
    a, b = (
        _Factor(x.broadcast_to([joint.get(*pair) for pair in zip(labels, x.shape)]), labels)
        for x, labels in (a, b)
    )
    batch = [label for label in needed if label in a.labels and label in b.labels]
    rows, columns = ([label for label in each.labels if label in own] for each in (a, b))
    y = matmul(a.grouped(*zip(batch), rows, inner), b.grouped(*zip(batch), inner, columns))
    return _Factor(
        y.reshape([*y.shape[:-2], *map(a.size, rows), *map(b.size, columns)]), batch + rows + columns
    )


def _cost(a: _Factor, b: _Factor) -> tuple[bool, int]:
    """Outer products come last, and otherwise the fewest multiplications first."""
    both = dict(zip((*a.labels, *b.labels), (*a.x.shape, *b.x.shape)))
    work = prod(size if sizes.is_known(size) else _USUAL_SIZE for size in both.values())
    return set(a.labels).isdisjoint(b.labels), work


def _needed(output: Labels, factors: Sequence[_Factor]) -> Labels:
    return list(dict.fromkeys([*output, *[label for each in factors for label in each.labels]]))


@adapter("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    """The cheapest product is taken first. An axis of size 1 is broadcast, as in NumPy."""
    match = _EQUATION.fullmatch(equation.replace(" ", ""))
    if match is None or len(terms := match[1].split(",")) != len(operands):
        raise Declined(f"{brief(equation)} is not an equation for {len(operands)} inputs")
    counts = Counter(filter(str.isalpha, match[1]))
    result = (
        "..." + "".join(sorted(each for each in counts if counts[each] == 1))
        if match[2] is None
        else match[2]
    )
    if not Counter(filter(str.isalpha, result)).items() <= dict.fromkeys(counts, 1).items():
        raise Declined(f"the result of {brief(equation)} must have only its inputs' letters, each once")
    hidden = [x.rank + 3 - len(term) for x, term in zip(operands, terms) if "." in term]
    output, factors = _spelt_out(result, max(hidden, default=0)), list(map(_factor, operands, terms))
    factors = [
        each.summed_to(_needed(output, factors[:at] + factors[at + 1 :])) for at, each in enumerate(factors)
    ]
    while factors[1:]:
        i, j = min(
            combinations(range(len(factors)), 2), key=lambda pair: _cost(*[factors[at] for at in pair])
        )
        b, a = factors.pop(j), factors.pop(i)
        factors.append(_product(a, b, _needed(output, factors)))
    return factors[0].grouped(*zip(output))

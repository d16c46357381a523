"""RNN, GRU and LSTM. The input's product with its weights is taken for all steps at once."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Callable, Literal, NamedTuple, Optional

from expanders.onnx.adapting import adapter, type_rule
from expanders.onnx.loops import scan
from expanders.onnx.ops.windows import reversed_on
from expanders.onnx.steps import Switch, part, shaped, standard, standard_results
from expanders.ops import Declined, Positive, Tensor, concat, full, iota, maximum, minimum, tanh, where

Direction = Literal["forward", "reverse", "bidirectional"]
Names = Optional[tuple[str, ...]]
Numbers = Optional[tuple[float, ...]]
Activation = Callable[[Tensor], Tensor]
# From the input's share of the gates, and the states, to the new states. The first is the hidden one.
Cell = Callable[..., list[Tensor]]

# Each activation's attrs with their defaults. It takes the next alpha and beta only if it has them.
_ACTIVATIONS: dict[str, dict[str, float]] = {
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "Relu": {},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "Sigmoid": {},
    "Softplus": {},
    "Softsign": {},
    "Tanh": {},
    "ThresholdedRelu": {"alpha": 1.0},
}


def _activate(name: str, attrs: dict[str, float], x: Tensor) -> Tensor:
    if name == "Affine":
        return x * attrs["alpha"] + attrs["beta"]
    return tanh(x * attrs["beta"]) * attrs["alpha"] if name == "ScaledTanh" else standard(name, x, **attrs)


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Activation]:
    spelling, given = (
        {name.lower(): name for name in _ACTIVATIONS},
        {"alpha": iter(alphas), "beta": iter(betas)},
    )
    found: list[Activation] = []
    for each in names:
        if (name := spelling.get(each.lower())) is None:
            raise Declined(f"the activation {each} is not supported")
        attrs = {attr: next(given[attr], default) for attr, default in _ACTIVATIONS[name].items()}
        found.append(partial(_activate, name, attrs))
    return found


class _Attrs(NamedTuple):
    """Those that the three ops share."""

    activation_alpha: Numbers
    activation_beta: Numbers
    activations: Names
    clip: Optional[float]
    direction: str
    hidden_size: Optional[int]
    layout: Optional[int]


class _Pass(NamedTuple):
    """What one direction's cell is made of. `recurrence` is R transposed, and `bias` is R's."""

    recurrence: Tensor
    bias: Optional[Tensor]
    peepholes: Optional[Tensor]
    activations: Sequence[Activation]
    clip: Optional[float]

    def clipped(self, x: Tensor) -> Tensor:
        return x if self.clip is None else minimum(maximum(x, -self.clip), self.clip)

    def gates(self, x: Tensor, first: int, end: int) -> Tensor:
        size = self.recurrence.shape[0]
        return part(x, -1, first * size, end * size)


def _simple_cell(own: _Pass) -> tuple[Cell, Optional[Tensor]]:
    """The cell, and the bias that can be added to the input's share beforehand."""
    return lambda x, h: [own.activations[0](own.clipped(x + h @ own.recurrence))], own.bias


def _gated_cell(own: _Pass, linear_before_reset: int) -> tuple[Cell, Optional[Tensor]]:
    (f, g), gates = own.activations, own.gates
    for_gates, for_candidate = gates(own.recurrence, 0, 2), gates(own.recurrence, 2, 3)

    def cell(x: Tensor, h: Tensor) -> list[Tensor]:
        past = h @ (own.recurrence if linear_before_reset else for_gates)
        past = past + own.bias if linear_before_reset and own.bias is not None else past
        both = f(own.clipped(gates(x, 0, 2) + gates(past, 0, 2)))
        update, reset = gates(both, 0, 1), gates(both, 1, 2)
        past = reset * gates(past, 2, 3) if linear_before_reset else (reset * h) @ for_candidate
        return [(1 - update) * g(own.clipped(gates(x, 2, 3) + past)) + update * h]

    return cell, None if linear_before_reset else own.bias


def _memory_cell(own: _Pass, input_forget: int) -> tuple[Cell, Optional[Tensor]]:
    (f, g, squash), gates = own.activations, own.gates
    peepholes = [] if own.peepholes is None else [gates(own.peepholes, at, at + 1) for at in range(3)]

    def cell(x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        total = x + h @ own.recurrence

        def gate(at: int, c: Tensor) -> Tensor:
            if peepholes:
                return f(own.clipped(gates(total, at, at + 1) + peepholes[at] * c))
            # Equal nodes are one, so the three gates share this activation.
            return gates(f(own.clipped(gates(total, 0, 3))), at, at + 1)

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * g(own.clipped(gates(total, 3, 4)))
        return [gate(1, c) * squash(c), c]

    return cell, own.bias


class _Kind(NamedTuple):
    gates: int
    activations: tuple[str, ...]
    cell: Callable[..., tuple[Cell, Optional[Tensor]]]


_KINDS = {
    "RNN": _Kind(1, ("Tanh",), _simple_cell),
    "GRU": _Kind(3, ("Sigmoid", "Tanh"), _gated_cell),
    "LSTM": _Kind(4, ("Sigmoid", "Tanh", "Tanh"), _memory_cell),
}


def _along(
    cell: Cell, x: Tensor, states: list[Tensor], lengths: Optional[Tensor], is_reversed: bool
) -> list[Tensor]:
    """Each step's hidden state, and the last states. Past its end a sequence gives 0 and keeps its states."""

    def step(old: list[Tensor], now: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        new = cell(now[0], *old)
        return [where(now[1], a, b) for a, b in zip(new, old)] if now[1:] else new, new[:1]

    def turned(x: Tensor) -> Tensor:
        return reversed_on(x, 0) if is_reversed else x

    if lengths is None:
        states, (y,) = scan(step, states, [turned(x)])
        return [turned(y), *states]
    is_within = iota(x.shape[0], lengths.dtype)[:, None, None] < lengths[:, None]
    states, (y,) = scan(step, states, [turned(x), turned(is_within)])
    return [where(is_within, turned(y), 0), *[where(lengths[:, None] > 0, each, 0) for each in states]]


def _recurrent(op: str, inputs: Sequence[Optional[Tensor]], attrs: _Attrs, **variant: int) -> list[Tensor]:
    x, w, r, bias, lengths, *initial = inputs
    peepholes = initial.pop() if op == "LSTM" else None
    assert x is not None and w is not None and r is not None
    if attrs.layout:
        x, *initial = (
            each if each is None else shaped(each, None, None, None).swap_axes(0, 1) for each in (x, *initial)
        )
        given = x, w, r, bias, lengths, *initial, peepholes
        y, *ends = standard_results(
            1 + len(initial), op, *given, **attrs._replace(layout=None)._asdict(), **variant
        )
        return [y.transpose((2, 0, 1, 3)), *[each.swap_axes(0, 1) for each in ends]]
    kind, x = _KINDS[op], shaped(x, None, None, None)
    count, size = _sizes(r, attrs.direction, attrs.hidden_size)
    width, batch, each_has = kind.gates * size, x.shape[1], len(kind.activations)
    w, r = shaped(w, count, width, x.shape[2]), shaped(r, count, width, size)
    names = attrs.activations or kind.activations * count
    if len(names) < each_has * count:
        raise Declined(f"activations must have {each_has * count} names, got {len(names)}")
    activations = _activations(names, attrs.activation_alpha or (), attrs.activation_beta or ())
    passes = []
    for at in range(count):
        biases = [None, None] if bias is None else shaped(bias, count, 2 * width)[at].split(2)
        own = _Pass(
            r[at].swap_axes(0, 1),
            biases[1],
            None if peepholes is None else shaped(peepholes, count, 3 * size)[at],
            activations[at * each_has : (at + 1) * each_has],
            attrs.clip,
        )
        cell, early_bias = kind.cell(own, **variant)
        shares = x @ w[at].swap_axes(0, 1)
        if biases[0] is not None:
            shares += biases[0] if early_bias is None else biases[0] + early_bias
        states = [
            full((batch, size), 0, x.dtype) if each is None else shaped(each, count, batch, size)[at]
            for each in initial
        ]
        limits = None if lengths is None else shaped(lengths, batch)
        y, *ends = _along(cell, shares, states, limits, at == 1 or attrs.direction == "reverse")
        passes.append([y[:, None], *[each[None] for each in ends]])
    return [concat(parts, axis=int(at == 0)) for at, parts in enumerate(zip(*passes))]


def _sizes(r: Tensor, direction: str, hidden_size: Optional[int]) -> tuple[int, int]:
    return 1 + (direction == "bidirectional"), hidden_size or shaped(r, None, None, None).shape[2]


def _result_types(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    *others: Tensor,
    direction: Direction = "forward",
    hidden_size: Optional[Positive] = None,
    layout: Switch = 0,
    **attrs: Any,
) -> list[Tensor]:
    (count, size), (first, second, _) = _sizes(r, direction, hidden_size), shaped(x, None, None, None).shape
    y, end = ((first, second, count), (first, count)) if layout else ((first, count, second), (count, second))
    return [full((*shape, size), 0, x.dtype) for shape in (y, end, end)]


@adapter("RNN")
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Optional[Tensor] = None,
    sequence_lengths: Optional[Tensor] = None,
    first_h: Optional[Tensor] = None,
    *,
    activation_alpha: Numbers = None,
    activation_beta: Numbers = None,
    activations: Names = None,
    clip: Optional[float] = None,
    direction: Direction = "forward",
    hidden_size: Optional[Positive] = None,
    layout: Switch = 0,
) -> list[Tensor]:
    """Unrolled where the length is fixed. A free length needs Loop or Scan."""
    attrs = _Attrs(activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout)
    return _recurrent("RNN", (x, w, r, bias, sequence_lengths, first_h), attrs)


@adapter("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Optional[Tensor] = None,
    sequence_lengths: Optional[Tensor] = None,
    first_h: Optional[Tensor] = None,
    *,
    activation_alpha: Numbers = None,
    activation_beta: Numbers = None,
    activations: Names = None,
    clip: Optional[float] = None,
    direction: Direction = "forward",
    hidden_size: Optional[Positive] = None,
    layout: Switch = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    """Unrolled where the length is fixed. A free length needs Loop or Scan."""
    attrs = _Attrs(activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout)
    inputs = x, w, r, bias, sequence_lengths, first_h
    return _recurrent("GRU", inputs, attrs, linear_before_reset=linear_before_reset)


@adapter("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Optional[Tensor] = None,
    sequence_lengths: Optional[Tensor] = None,
    first_h: Optional[Tensor] = None,
    first_c: Optional[Tensor] = None,
    peepholes: Optional[Tensor] = None,
    *,
    activation_alpha: Numbers = None,
    activation_beta: Numbers = None,
    activations: Names = None,
    clip: Optional[float] = None,
    direction: Direction = "forward",
    hidden_size: Optional[Positive] = None,
    input_forget: Switch = 0,
    layout: Switch = 0,
) -> list[Tensor]:
    """Unrolled where the length is fixed. A free length needs Loop or Scan."""
    attrs = _Attrs(activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout)
    inputs = x, w, r, bias, sequence_lengths, first_h, first_c, peepholes
    return _recurrent("LSTM", inputs, attrs, input_forget=input_forget)


for _op in _KINDS:
    type_rule(_op)(_result_types)

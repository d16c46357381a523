"""Adapters: an ONNX op as a function of its inputs and attrs, and the graph that a node of it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Callable, NamedTuple, TypeVar

from expanders.expansion.annotations import AnyTensor, Derived
from expanders.expansion.call import Call
from expanders.expansion.op import Op
from expanders.expansion.signature import Attr, OpSignature
from expanders.expansion.tracing import expand_call
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Data
from expanders.ir.builder import current
from expanders.ir.graph import Graph
from expanders.ir.node import TensorType
from expanders.ir.primitive import constant
from expanders.ir.signature import REQUIRED
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.protos import STANDARD, Operator
from expanders.passes.fold import MAX_SYMBOLIC
from expanders.primitives.constants import array_of, literal_of
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest, brief

Function = TypeVar("Function", bound=Callable[..., Any])

# Keyword parameters that are told the opset of the node's domain, and how many outputs the node lists.
Opset = Annotated[int, Derived(lambda use: use.operator.opset)]
Outputs = Annotated[int, Derived(lambda use: len(use.outputs))]

# In `dtypes`: the result keeps the dtype that the function gave it.
AS_COMPUTED = "as computed"

_MOST_CACHED = 2048


class Unsupported(Declined):
    """The node has an input, an attr or an output that its adapter does not, whatever its operands are."""


class Adapter:
    """The function's signature is the one statement of what it honours. A node that has more is declined."""

    def __init__(
        self,
        title: str,
        function: Callable[..., Any],
        dtypes: Sequence[str],
        needs: Sequence[str],
        folds: bool,
    ) -> None:
        self.title, self.function, self.dtypes, self.needs, self.folds = title, function, dtypes, needs, folds

    @cached_property
    def signature(self) -> OpSignature:
        return OpSignature(self.title, self.function, "y", is_adapter=True)


# Each by domain and name.
ADAPTERS: dict[tuple[str, str], Adapter] = {}
SHORTCUTS: dict[tuple[str, str], list[Adapter]] = {}
TYPE_RULES: dict[tuple[str, str], Adapter] = {}


def adapter(
    op_type: str,
    domain: str = STANDARD,
    *,
    dtypes: Sequence[str] = (),
    needs: Sequence[str] = (),
    folds: bool = True,
) -> Callable[[Function], Function]:
    """Declares how to expand an op. Its inputs are the function's arguments, and its attrs the keywords.

    A standard op's input that has a keyword's name must be constant, and arrives there as Python values,
    sizes among them. A float result is rounded to the dtype of the first float input, unless `dtypes` has
    an entry for it: a dtype, the name of the input or the attr that gives it, or AS_COMPUTED.

    With `needs`, the function is a shortcut beside the op's adapter, which is tried first on a target that
    has those ONNX ops or primitives. Without `folds`, a node that the target keeps stays even if all its
    inputs are constant.
    """
    if not isinstance(op_type, str):
        raise InvalidDefinition(
            '@adapter takes the op\'s name and domain, as in @adapter("Cube", "my.domain")'
        )
    key = protos.domain_of(domain), op_type

    def declare(function: Function) -> Function:
        declared = Adapter(Operator(*key, 0).title, function, dtypes, needs, folds)
        if needs:
            SHORTCUTS.setdefault(key, []).append(declared)
            return function
        if key in ADAPTERS:
            # A plugin's adapter stands over all that we know of the op.
            SHORTCUTS.pop(key, None)
            TYPE_RULES.pop(key, None)
        ADAPTERS[key] = declared
        return function

    return declare


def type_rule(
    op_type: str, domain: str = STANDARD, *, dtypes: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Declares the types of an op's results, where its adapter is slow to give them or needs fixed sizes.

    The function is written like an adapter, and returns any tensors of the right shapes.
    """

    def declare(function: Function) -> Function:
        TYPE_RULES[domain, op_type] = Adapter(Operator(domain, op_type, 0).title, function, dtypes, (), False)
        return function

    return declare


class Use(NamedTuple):
    """All that an expansion may know of one node."""

    operator: Operator
    attrs: Mapping[str, Any]
    # For each input and output: whether the node has it. `types` and `values` are those of the inputs it has.
    inputs: tuple[bool, ...]
    outputs: tuple[bool, ...]
    types: Sequence[TensorType] = ()
    values: Sequence[Data | None] = ()


class _Bound(NamedTuple):
    """A use in the adapter's terms. Nodes that are bound alike have one body."""

    adapter: Adapter
    # For each tensor parameter: an operand's position, the number that an attr gave, or None.
    arguments: tuple[int | float | None, ...]
    keywords: tuple[tuple[str, Any], ...]
    types: tuple[TensorType, ...]
    constants: tuple[Data | None, ...]
    outputs: tuple[bool, ...]


_traced: dict[tuple[Any, ...], tuple[Call, Graph]] = {}


def forget_traces() -> None:
    _traced.clear()


def trace(
    adapter: Adapter, use: Use, precision: str | None = None, listed: frozenset[str] = frozenset()
) -> tuple[Call, Graph]:
    """The node as a call of an op, and that call's graph. Raises Declined where there is none."""
    bound = _bind(adapter, use)
    key = bound, precision, listed
    if key in _traced:
        return _traced[key]
    call = Call(_Applied(bound), use.types, {}, None, precision, listed=listed)
    mark = sizes.last_fresh()
    try:
        body = expand_call(call)
    except InvalidRequest as error:
        raise Declined(error.reason) from None
    except (ArithmeticError, LookupError, ValueError) as error:
        if hasattr(error, "place"):
            raise
        # A formula of ours has met a rank or a size that the specification rules out.
        shown = ", ".join(str(list(each.shape)) for each in use.types)
        raise Declined(f"inputs of the shapes {shown} do not fit it") from error
    # A new name means one node's size and no other's, and so does an unknown rank.
    is_ranked = all(each.shape != shapes.UNKNOWN_RANK for each in (*use.types, *body.output_types))
    if mark == sizes.last_fresh() and is_ranked:
        if len(_traced) >= _MOST_CACHED:
            _traced.clear()
        _traced[key] = call, body
    return call, body


def _bind(adapter: Adapter, use: Use) -> _Bound:
    signature, schema = adapter.signature, use.operator.schema
    attrs = dict(use.attrs)
    arguments: list[int | float | None] = []
    positions = iter(range(len(use.types)))
    formals = _formals_not_in(attrs, schema.inputs) if schema else []
    for at, is_given in enumerate(use.inputs):
        position = next(positions) if is_given else None
        name = formal.name if (formal := protos.formal_at(formals, at)) else ""
        if name not in signature.attrs:
            arguments.append(position)
        elif position is not None:
            attrs[name] = _as_values(name, use.types[position], use.values[position])
    arguments += [None] * (len(signature.inputs) - signature.variadic - len(arguments))
    for at, declared in enumerate(signature.inputs):
        if isinstance(attrs.get(declared.name), (int, float)) and not declared.variadic:
            # Later opsets have made inputs of attrs such as Clip's bounds.
            arguments[at] = float(attrs.pop(declared.name))
    arguments = _checked_inputs(signature, arguments, use.types)
    keywords = _checked_attrs(signature, attrs)
    keywords.update((name, derived.derive(use)) for name, derived in signature.derived.items())
    used = {each for each in arguments if type(each) is int}
    constants = [_as_constant(data) if at in used else None for at, data in enumerate(use.values)]
    return _Bound(
        adapter, tuple(arguments), tuple(keywords.items()), tuple(use.types), tuple(constants), use.outputs
    )


def _formals_not_in(attrs: Mapping[str, Any], formals: Sequence[Any]) -> list[Any]:
    """`standard()` takes an input that sets a shape as a keyword, and the other inputs close up."""
    return [each for each in formals if each.name not in attrs]


def _as_values(name: str, type: TensorType, data: Data | None) -> Any:
    """An element that is not known is None, which only some annotations allow."""
    if data is not None and data.is_cheap:
        values = data.read().reshape(-1).tolist()
        return tuple(values) if data.shape else values[0]
    if len(type.shape) == 1 and shapes.is_static(type.shape) and type.shape[0] <= MAX_SYMBOLIC:
        return (None,) * type.shape[0]
    raise Declined(f"its input {name} is not a constant")


def _as_constant(data: Data | None) -> Data | None:
    """Numbers, sizes and short lists of indices are shown to the function. Weights stay its operands."""
    if data is None or not data.is_cheap or data.dtype not in dtypes.REALS | dtypes.BOOLS:
        return None
    if data.is_symbolic:
        return None if any(each is None for each in data.read().flat) else data
    is_shown = data.size == 1 or (data.dtype in ("int32", "int64") and data.size <= MAX_SYMBOLIC)
    return Data.of(data.read(), data.dtype) if is_shown else None


def _checked_inputs(
    signature: OpSignature, arguments: list[int | float | None], types: Sequence[TensorType]
) -> list[int | float | None]:
    for at, argument in enumerate(arguments):
        if at >= len(signature.inputs) and not signature.variadic:
            if argument is not None:
                raise Unsupported(f"input {at} is not supported")
            continue
        declared = signature.input_at(at)
        if argument is None and not (declared.optional or declared.variadic):
            raise Unsupported(f"its input {declared.name} is missing")
        if type(argument) is int:
            if declared.annotation.dtypes == frozenset():
                raise Unsupported(
                    f"its input {declared.name} is not supported{declared.annotation.description}"
                )
            dtype = types[argument].dtype
            if not dtype:
                raise Declined(f"the type of its input {declared.name} is unknown")
            if declared.annotation.dtypes != dtypes.ALL and dtype not in declared.annotation.dtypes:
                raise Declined(f"its input {declared.name} must be of {declared.annotation.description} type")
    return arguments if signature.variadic else arguments[: len(signature.inputs)]


def _checked_attrs(signature: OpSignature, attrs: Mapping[str, Any]) -> dict[str, Any]:
    for name, declared in signature.attrs.items():
        if declared.default is REQUIRED and name not in attrs:
            raise Unsupported(f"the attr {name} is missing")
    unknown = [name for name in attrs if name not in signature.attrs]
    if unknown and not signature.takes_other_attrs:
        raise Unsupported(f"the attr {brief(unknown[0])} is not supported")
    return {
        name: _converted(signature.attrs[name], value) if name in signature.attrs else value
        for name, value in attrs.items()
    }


def _converted(attr: Attr, value: Any) -> Any:
    """Models hold a number in a tensor of one element as often as in a scalar."""
    is_list = isinstance(value, tuple)
    for form in (value, *(value if is_list and len(value) == 1 else ())):
        try:
            return attr.annotation.convert(form)
        except (TypeError, ValueError):
            continue
    if value is None or (is_list and any(each is None for each in value)):
        raise Declined(f"its input {attr.name} is not a constant")
    raise Unsupported(f"{attr.name}={brief(value)} is not supported")


class _Applied(Op):
    """A bound adapter as an op of the node's operands, so that it gets its precision as any op does."""

    def __init__(self, bound: _Bound) -> None:
        super().__init__(bound.adapter.title)
        self.bound, self.signature = bound, _OF_ANY_TENSORS

    def construct(self, *tensors: AnyTensor) -> list[Tensor]:
        adapter, arguments, keywords, _, constants, outputs = self.bound
        operands = [x if data is None else _in_place_of(x, data) for x, data in zip(tensors, constants)]
        inputs = [
            operands[each]
            if isinstance(each, int)
            else None
            if each is None
            else constant(each, operands[0].dtype)
            for each in arguments
        ]
        returned = adapter.function(*inputs, **dict(keywords))
        results = list(returned) if isinstance(returned, (tuple, list)) else [returned]
        if not all(each is None or isinstance(each, Tensor) for each in results):
            raise InvalidDefinition(f"the adapter of {adapter.title} must return a tensor or a tuple of them")
        rounded = []
        for at in (at for at, is_wanted in enumerate(outputs) if is_wanted):
            if at >= len(results) or results[at] is None:
                raise Unsupported(f"output {at} is not supported")
            rounded.append(results[at].astype(self._dtype_of(at, results[at])))
        current().declared_dtypes.update((each, each.dtype) for each in rounded)
        return rounded

    def _dtype_of(self, position: int, result: Tensor) -> str:
        adapter, arguments, keywords, types, _, _ = self.bound
        signature = adapter.signature
        source = adapter.dtypes[position] if position < len(adapter.dtypes) else ""
        if source == AS_COMPUTED:
            return result.dtype
        if source in signature.positions and type(at := arguments[signature.positions[source]]) is int:
            return types[at].dtype
        if source in signature.attrs and (
            code := dict(keywords).get(source, signature.attrs[source].default)
        ):
            return protos.dtype_name(code)
        if source in dtypes.ALL or result.dtype not in dtypes.FLOATS:
            return source if source in dtypes.ALL else result.dtype
        given = [types[at].dtype for at in arguments if type(at) is int]
        return next((dtype for dtype in given if dtype in dtypes.FLOATS), "float32")


_OF_ANY_TENSORS = OpSignature("a node", lambda *tensors: tensors, "y")


def _in_place_of(x: Tensor, data: Data) -> Tensor:
    literal = literal_of(data)
    return (array_of(data) if literal is None else literal).astype(x.dtype)

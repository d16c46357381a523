"""What a primitive says of each of its arguments, and the binding of a call to that."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple, Optional

from expanders.ir import dtypes
from expanders.ir.node import Node
from expanders.support.errors import InvalidRequest


class Access(enum.Enum):
    READ = "read"
    WRITE = "write"


class Kind(enum.Enum):
    """Positional and variadic arguments are operands; keyword arguments are attrs."""

    POSITIONAL = "positional"
    KEYWORD = "keyword"
    VARIADIC = "variadic"


class _Required:
    def __repr__(self) -> str:
        return "REQUIRED"

    def __reduce__(self) -> str:
        return "REQUIRED"


REQUIRED: Any = _Required()


class Signature(NamedTuple):
    name: str
    access: Access = Access.READ
    kind: Kind = Kind.POSITIONAL
    default: Any = REQUIRED
    # Operands of one group must have one dtype, and a bare number takes it.
    dtype_group: str | None = "T"
    dtypes: frozenset[str] = dtypes.ALL
    # Puts an attr's value in its normal form, or raises TypeError or ValueError.
    convert: Callable[[Any], Any] | None = None


def keyword(name: str, convert: Callable[[Any], Any], default: Any = REQUIRED) -> Signature:
    return Signature(name, kind=Kind.KEYWORD, default=default, dtype_group=None, convert=convert)


# Each attr's name, default and conversion.
Keywords = Sequence[tuple[str, Any, Optional[Callable[[Any], Any]]]]


def keywords_of(signatures: Sequence[Signature]) -> Keywords:
    return [(each.name, each.default, each.convert) for each in signatures if each.kind is Kind.KEYWORD]


def match_operands(
    owner: str, signatures: Sequence[Signature], arguments: Sequence[Any]
) -> list[tuple[Signature, Any]]:
    """Each operand beside its signature, with defaults filled in."""
    pairs: list[tuple[Signature, Any]] = []
    for signature in signatures:
        if signature.kind is Kind.VARIADIC:
            pairs += [(signature, argument) for argument in arguments[len(pairs) :]]
        elif signature.kind is Kind.POSITIONAL:
            argument = arguments[len(pairs)] if len(pairs) < len(arguments) else signature.default
            if argument is REQUIRED:
                raise InvalidRequest(f"{owner} is missing its operand {signature.name}")
            pairs.append((signature, argument))
    if len(pairs) < len(arguments):
        raise InvalidRequest(f"{owner} takes {len(pairs)} operand(s), got {len(arguments)}")
    return pairs


def group_dtypes(owner: str, pairs: Sequence[tuple[Signature, Any]]) -> dict[str | None, str]:
    """Checks the tensors among the operands, and gives the dtype of each group."""
    groups: dict[str | None, str] = {}
    for signature, operand in pairs:
        if not isinstance(operand, Node):
            continue
        if operand.dtype not in signature.dtypes:
            raise InvalidRequest(
                f"{owner} does not take {operand.dtype} for {signature.name}", (operand, "data_type")
            )
        if signature.access is Access.WRITE and (operand.primitive or operand.value is not None):
            raise InvalidRequest(f"{owner} writes {signature.name}, which must be an input of the graph")
        group = signature.dtype_group
        if group is not None and groups.setdefault(group, operand.dtype) != operand.dtype:
            raise InvalidRequest(
                f"the operands of {owner} must have one dtype, got {groups[group]} and {operand.dtype}",
                (operand, "data_type"),
            )
    return groups

"""Both request forms, read into one."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from expanders.ir import dtypes, formats, sizes
from expanders.ir.formats import DEFAULT, FRACTAL_NZ
from expanders.ir.node import Attrs, TensorType
from expanders.ir.shapes import MAX_ELEMENTS, MAX_RANK, UNKNOWN, Shape, within_limits
from expanders.support.errors import InvalidRequest, MissingField, brief
from expanders.wire import schema
from expanders.wire.document import Json, flatten, require_object

MAX_INPUTS = 100_000


class Request(NamedTuple):
    name: str
    process: str
    flat: bool
    inputs: list[TensorType]
    outputs: list[TensorType] | None
    # By name in lower case.
    attrs: Attrs
    # The values of the last inputs, as far back as they are constants.
    constants: Sequence[Any] = ()


def is_flat(document: Any) -> bool:
    return isinstance(document, dict) and "expand_info" not in document


def kernel_info(document: Any) -> Json:
    """The object that holds `name` and `process`, both known to be there."""
    info = require_object(document, "a request")
    if "expand_info" in info:
        info = require_object(info["expand_info"], "expand_info", "$.expand_info")
    if info.get("name") is None:
        raise MissingField("expand info have no op name")
    if info.get("process") is None:
        raise MissingField("expand info have no processor info")
    return info


def validate(document: Json) -> None:
    schema.validate("envelope" if "expand_info" in document else "flat", document, InvalidRequest)


def read(document: Json) -> Request:
    """The document must have been validated."""
    flat = is_flat(document)
    info = document if flat else document["expand_info"]
    inputs, outputs = info.get("input_desc") or [], info.get("output_desc")
    if flat:
        inputs = flatten(inputs)
        if len(inputs) > MAX_INPUTS:
            raise InvalidRequest(f"{len(inputs)} inputs are past the limit of {MAX_INPUTS}", ("input_desc",))
    names: dict[str, int] = {}
    return Request(
        info["name"],
        info["process"],
        flat,
        _read_tensors(inputs, "input_desc", names),
        _read_tensors(outputs, "output_desc", names) if outputs else None,
        _read_attrs(info["attr"], flat) if info.get("attr") else {},
        trailing_constants([each.get("value") for each in inputs])
        if inputs and "value" in inputs[-1]
        else (),
    )


def trailing_constants(values: Sequence[Any]) -> Sequence[Any]:
    """Of each input's value, or None, the run of values at the end."""
    return values[max((at + 1 for at, value in enumerate(values) if value is None), default=0) :]


def _read_tensors(descriptions: list[Json], key: str, names: dict[str, int]) -> list[TensorType]:
    tensors: list[TensorType] = []
    for description in descriptions:
        shape = tuple(description["shape"])
        size = prod(shape)
        if type(size) is not int or not 0 < size <= MAX_ELEMENTS:
            shape = within_limits(tuple(map(int, shape)), (key, len(tensors), "shape"))
        if "symbolic_shape" in description:
            shape = with_symbols(shape, description, names, (key, len(tensors), "symbolic_shape"))
        dtype = description["data_type"]
        if dtype not in dtypes.ALL:
            dtype = dtype.lower()
        format, padded = description.get("format", DEFAULT), False
        if format != DEFAULT:
            format = formats.canonical(format) or DEFAULT
            padded = format == FRACTAL_NZ and is_padded(description)
        tensors.append(TensorType(shape, dtype, format, padded))
    return tensors


def with_symbols(shape: Shape, description: Json, names: dict[str, int], subject: object = None) -> Shape:
    """The shape with one size for all the -1s that have one name. `names` holds the document's so far."""
    symbols = description.get("symbolic_shape")
    if not symbols or UNKNOWN not in shape:
        return shape
    if len(symbols) != len(shape):
        raise InvalidRequest(
            f"symbolic_shape must have an entry for each size of {list(shape)}, got {brief(symbols)}", subject
        )
    named = []
    for size, symbol in zip(shape, symbols):
        # A number, "-1" or "?" is how people write a size that has no name.
        if size == UNKNOWN and isinstance(symbol, str) and any(map(str.isalpha, symbol)):
            size = names[symbol] if symbol in names else names.setdefault(symbol, sizes.unknown(symbol))
        named.append(size)
    return tuple(named)


def is_padded(description: Json) -> bool:
    logical = description.get("infer_shape", description.get("ori_shape"))
    if not (isinstance(logical, list) and all(type(size) is int and size > 0 for size in logical)):
        return False
    return 0 < len(logical) <= MAX_RANK and prod(logical) < prod(description["shape"])


def _attr_pairs(entry: Json, flat: bool) -> Any:
    return ((entry["name"], entry.get("value")),) if flat else entry.items()


def _read_attrs(entries: list[Json], flat: bool) -> Attrs:
    attrs: Attrs = {}
    for entry in entries:
        for name, value in _attr_pairs(entry, flat):
            earlier = attrs.setdefault(str(name).lower(), value)
            if earlier is not value and _differ(earlier, value):
                raise InvalidRequest(
                    f"{name} must have one value, got {brief(earlier)} and {brief(value)}", ("attr", name)
                )
    return attrs


def _differ(a: Any, b: Any) -> bool:
    try:
        return bool(a != b)
    except RecursionError:
        return True


def path_to(subject: object, document: Json, root: str = "$") -> str:
    """The JSON path of ("attr", name), or of ("input_desc" or "output_desc", [position, field]).

    A node of a composite graph is laid out as a flat request is.
    """
    flat = root != "$" or is_flat(document)
    root, info = (root, document) if flat else ("$.expand_info", document["expand_info"])
    if not isinstance(subject, tuple):
        return root
    key, *where = subject
    if not where:
        return f"{root}.{key}"
    if key == "attr":
        paths = [
            f"[{index}].{'value' if flat else name}"
            for index, entry in enumerate(info.get("attr") or ())
            for name, _ in _attr_pairs(entry, flat)
            if str(name).lower() == where[0].lower()
        ]
        return f"{root}.attr{paths[-1] if paths else ''}"
    position, field = where
    if flat and key == "input_desc":
        places = [f"{group}][{at}" for group, tensors in enumerate(info[key]) for at in range(len(tensors))]
        position = places[position]
    return f"{root}.{key}[{position}].{field}"


def is_cpu(process: str) -> bool:
    return process.strip().lower() == "cpu"

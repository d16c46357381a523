"""Requests from the notation that `gkernel show` prints: f16[32,768] or f16[n,768], and epsilon=1e-5."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from expanders.ir import dtypes, formats
from expanders.support.errors import InvalidRequest, brief
from expanders.wire.document import Json

_TENSOR = re.compile(r"\s*(\w+)\s*\[([^\]]*)\](?:@(\w+))?\s*")
_NUMBERS = re.compile(r"-?\d{1,18}(?:\s*x\s*-?\d{1,18})*")
# Not Nx8, which may be meant as two sizes.
_NAME = re.compile(r"(?!\w+x\d+$)[A-Za-z]\w*")
_DTYPES = {
    **{name: name for name in dtypes.ALL},
    **{short: name for name, short in dtypes.ABBREVIATION.items()},
}
_WORDS = {"true": True, "false": False, "null": None}


def tensor(text: str) -> Json:
    match = _TENSOR.fullmatch(text)
    listed = match[2].strip() if match else ""
    pieces = [each.strip() for each in listed.removesuffix(",").split(",")] if listed else []
    if not (match and all(_NUMBERS.fullmatch(each) or _NAME.fullmatch(each) for each in pieces)):
        raise InvalidRequest(
            f"a tensor is written like f32[8,128], f32[n,128] or f16[2,4,4,3]@NHWC, got {brief(text)}"
        )
    dtype, _, format = match.groups()
    sizes = [size.strip() for each in pieces for size in ([each] if each[0].isalpha() else each.split("x"))]
    if dtype.lower() not in _DTYPES:
        raise InvalidRequest(
            f"a dtype is one of {', '.join(dtypes.ABBREVIATION.values())}, got {brief(dtype)}"
        )
    return {
        "shape": [-1 if size[0].isalpha() else int(size) for size in sizes],
        **({"symbolic_shape": sizes} if any(size[0].isalpha() for size in sizes) else {}),
        "data_type": _DTYPES[dtype.lower()],
        "format": formats.canonical(format or formats.DEFAULT),
    }


def attr_value(text: str) -> Any:
    text = text.strip()
    if "," in text or text.startswith(("[", "(")):
        return [_scalar(item.strip()) for item in text.strip("[]()").split(",") if item.strip()]
    return _scalar(text)


def _scalar(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text.strip("\"'"))


def request(
    name: str, process: str, inputs: Sequence[Json], attrs: Json, outputs: Sequence[Json], flat: bool
) -> Json:
    info: Json = {"name": name, "process": process}
    if flat:
        info["attr"] = [
            {"name": key, "value": value, "data_type": _tag(value)} for key, value in attrs.items()
        ]
        info["input_desc"] = [[_in_flat_form(each)] for each in inputs]
    else:
        info["attr"] = [{key: value} for key, value in attrs.items()]
        info["input_desc"] = list(inputs)
    if outputs:
        info["output_desc"] = [_in_flat_form(each) if flat else each for each in outputs]
    return info if flat else {"expand_info": info}


def _in_flat_form(description: Json) -> Json:
    return {**description, "shape": description["shape"] or [1]}


def _tag(value: Any) -> str:
    if isinstance(value, list):
        return "listStr" if value and isinstance(value[0], str) else "listInt"
    return "str" if value is None else type(value).__name__

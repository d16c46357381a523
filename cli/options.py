"""Arguments and options that several commands share."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, Callable, NamedTuple, Optional, TypeVar

import click

from expanders.expansion.options import Options

from . import sources
from .streams import STDIO

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
FILE_OR_DIRECTORY = click.Path(exists=True, allow_dash=True)
NEW_FILE = click.Path(dir_okay=False, allow_dash=True, readable=False)

_PRECISIONS = {"fp16": "float16", "fp32": "float32"}


def _bytes(context: click.Context, parameter: click.Parameter, text: str) -> int:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", text.strip().lower())
    if not match:
        raise click.BadParameter(f"{text!r} is not a size such as 512M or 8G.")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def _dtype(context: click.Context, parameter: click.Parameter, name: Optional[str]) -> Any:
    return name and _PRECISIONS[name]


def _names(context: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip() for names in lists for name in names.split(","))))


def _note_target_file(context: click.Context, parameter: click.Parameter, name: Optional[str]) -> Any:
    if name is not None and os.path.isfile(name):
        sources.note_target_file(name)
    return name


def _report_file(context: click.Context, parameter: click.Parameter, name: Optional[str]) -> Optional[str]:
    # In `--junit fixtures/*.json`, the option takes a file that was meant as an input.
    if name is not None and name.lower().endswith((".json", ".onnx")) and os.path.isfile(name):
        raise click.BadParameter(f"the XML report would overwrite {name}.")
    return name


def names(flag: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, callback=_names, metavar="A,B", help=help)


def without(command: Command) -> Command:
    return names("--without", "Take these primitives or ops from the target.")(command)


def target(command: Command) -> Command:
    """`--target` and `--without`, which `expanding` resolves."""
    help = "The back end: a name from `gkernel targets`, or a file that lists its primitives or ONNX ops."
    return click.option("--target", callback=_note_target_file, metavar="NAME|FILE", help=help)(
        without(command)
    )


def gradient(command: Command) -> Command:
    command = names("--wrt", "Give gradients for these inputs only.")(command)
    return names("--of", "Take gradients for these outputs only.")(command)


def _sizes(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    """Each NAME=N or NAME=N,N,... A name may hold any character."""
    is_shape = parameter.name == "input_shapes"
    found: dict[str, Any] = {}
    value = r"[\[(]?\s*(?:\d{1,18}(?:\s*[,x]\s*\d{1,18})*)?[\s,]*[\])]?" if is_shape else r"\d{1,18}"
    for text in texts:
        for piece in [text] if is_shape else re.sub(r"(=\s*\d+)\s*,", "\\1\0", text).split("\0"):
            match = re.fullmatch(rf"\s*(.+?)\s*=\s*({value})\s*", piece)
            if not match:
                raise click.BadParameter(
                    f"{piece!r} is not like {'x=1,3,224,224' if is_shape else 'batch=1'}."
                )
            numbers = tuple(map(int, re.findall(r"\d+", match[2])))
            given = numbers if is_shape else numbers[0]
            if found.setdefault(match[1], given) != given:
                raise click.BadParameter(f"{match[1]!r} is given two values.")
    return found


def fixed_sizes(command: Command) -> Command:
    shapes = "Fix the shape of a model's input."
    command = click.option(
        "--input-shape", "input_shapes", multiple=True, callback=_sizes, metavar="NAME=N,N", help=shapes
    )(command)
    dims = "Fix a named size of a model's inputs."
    return click.option("--dim", "dims", multiple=True, callback=_sizes, metavar="NAME=N", help=dims)(command)


opset = click.option("--opset", type=int, metavar="N", help="The version of ONNX's ops to write, from 11 up.")


class Asked(NamedTuple):
    """The options that say how to expand. What they mean depends on whether the input is a model."""

    target: Optional[str] = None
    without: tuple[str, ...] = ()
    precision: Optional[str] = None
    backward: bool = False
    of: tuple[str, ...] = ()
    wrt: tuple[str, ...] = ()
    opset: Optional[int] = None
    dims: Mapping[str, int] = {}
    input_shapes: Mapping[str, tuple[int, ...]] = {}

    @classmethod
    def taken_from(cls, parameters: dict[str, Any], **others: Any) -> Asked:
        return cls(**{name: parameters.pop(name) for name in cls._fields if name in parameters}, **others)

    def for_json(self) -> Options:
        """For a request or a composite graph that is to give a composite graph."""
        if self.dims or self.input_shapes:
            raise click.UsageError("--dim and --input-shape go with an ONNX model.")
        if self.opset is not None:
            raise click.UsageError("--opset goes with an ONNX model, or with a target that reads ONNX.")
        return expanding(self.precision, self.target, self.without, self.backward, self.of, self.wrt)


def expanding(
    precision: Optional[str],
    target: Optional[str],
    without: tuple[str, ...],
    backward: bool = False,
    of: tuple[str, ...] = (),
    wrt: tuple[str, ...] = (),
) -> Options:
    how = Options(precision, backward, of=of or None, wrt=wrt or None)
    if target is None and not without:
        return how
    from expanders.expansion.targets import resolve

    return how._replace(target=resolve(target, without))


def any_target(name: Optional[str], without: tuple[str, ...], opset: Optional[int] = None) -> Any:
    """The target, whether it reads composite graphs or ONNX."""
    from expanders.expansion import targets

    if opset is None and not targets.reads_onnx(name):
        return targets.resolve(name, without)
    from expanders.onnx.targets import resolve

    return resolve(name, without, opset)


output = click.option(
    "-o", "--output", type=NEW_FILE, default=STDIO, help="Write this file, whole or not at all."
)
depfile = click.option(
    "--depfile",
    type=click.Path(dir_okay=False, readable=False),
    help="Also write a rule for Make or Ninja, which names every file that the output depends on.",
)
junit = click.option("--junit", type=NEW_FILE, callback=_report_file, help="Also write a JUnit XML report.")
tracked = click.option(
    "--tracked", is_flag=True, help="Also take every fixture that git tracks in a folder named fixtures."
)
pretty = click.option("--pretty", is_flag=True, help="Indent the JSON.")
precision = click.option(
    "--precision",
    type=click.Choice(list(_PRECISIONS), case_sensitive=False),
    callback=_dtype,
    help="Compute in this type. Inputs and outputs keep the request's dtypes.",
)
seed = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seed for the inputs drawn."
)
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(min=1), default=1, metavar="N", help="Use N processes."
)
max_memory = click.option(
    "--max-memory",
    default="4G",
    show_default=True,
    callback=_bytes,
    metavar="SIZE",
    help="Refuse to run a graph that needs more.",
)

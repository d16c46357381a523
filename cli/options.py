"""Arguments and options that several commands share."""

import re
from typing import Any, Optional

import click

from .streams import STDIO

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


output = click.option(
    "-o", "--output", type=NEW_FILE, default=STDIO, help="Write this file, whole or not at all."
)
depfile = click.option(
    "--depfile",
    type=click.Path(dir_okay=False, readable=False),
    help="Also write a rule for Make or Ninja, which names every file that the output depends on.",
)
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

from collections.abc import Sequence
from contextlib import suppress
from typing import Callable, Optional

import click

from expanders import primitives as p
from expanders.expansion import catalogue
from expanders.expansion.coverage import coverage
from expanders.expansion.options import Options
from expanders.ir.primitive import Primitive
from expanders.render import coverage as render_coverage
from expanders.render import ops as render
from expanders.render import primitives as render_primitive

from .. import options, streams
from ..op_names import find_op


@click.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--onnx", "of_onnx", is_flag=True, help="Look among the ONNX ops that can be expanded.")
@options.target
def ops(
    name: Optional[str], as_json: bool, of_onnx: bool, target: Optional[str], without: "tuple[str, ...]"
) -> None:
    """List the ops, or those whose name holds NAME; or describe the op or the primitive NAME.

    With --target, say which of the ops come out, what blocks the others, and what to add.

    \b
    Examples:
      gkernel ops norm
      gkernel ops LayerNorm
      gkernel ops StridedSlice
      gkernel ops --onnx Einsum
      gkernel ops --target chip.json
    """
    key = (name or "").strip().lower()
    if target is not None or without:
        if of_onnx:
            raise click.UsageError(
                "--onnx does not go with a target; `gkernel expand` says what blocks a model."
            )
        keys = [each for each in catalogue.all_keys() if key in each] or [key]
        _cover(keys, Options(target=options.any_target(target, without)), as_json)
        return
    primitives = {each.lower(): Primitive.named(each) for each in Primitive.names() if each != p.Fill.name}
    matches = [render.describe(find_op(each)) for each in catalogue.all_keys() if key in each]
    op = next((each for each in matches if each["name"].lower() == key), None)
    primitive = render_primitive.describe(primitives[key]) if key in primitives else None
    if not (matches or primitive):
        matches = [render_primitive.describe(primitives[each]) for each in sorted(primitives) if key in each]
    if of_onnx:
        if not _show_onnx(key, as_json, exactly=False):
            raise click.UsageError(f"No ONNX op that can be expanded has {name!r} in its name.")
        return
    if key and not (op or primitive):
        # Without the extra, there are no ONNX ops to find.
        with suppress(ImportError):
            if _show_onnx(key, as_json, exactly=bool(matches)):
                return
    if not (matches or primitive):
        find_op(key)
    if as_json:
        streams.write_stdout(streams.json_bytes(op or primitive or matches))
        return
    sections = [render.details(op)] if op else []
    sections += [render_primitive.details(primitive)] if primitive else []
    if others := [each for each in matches if each is not op]:
        sections.append(["Other ops that match:"] * bool(sections) + _listing(others))
    streams.echo([line for section in sections for line in ("", *section)][1:])


def _show_onnx(key: str, as_json: bool, exactly: bool) -> bool:
    """Whether there was any to show."""
    from expanders.render import adapters

    found = {f"{op['family']}.{op['name']}".lower(): op for op in adapters.described()}
    named = [op for title, op in found.items() if key in (title, op["name"].lower())]
    matches = named or [op for op in found.values() if key in op["name"].lower() and not exactly]
    if matches and as_json:
        streams.write_stdout(streams.json_bytes(named[0] if len(named) == 1 else matches))
    elif named:
        streams.echo([line for op in named for line in ("", *adapters.details(op))][1:])
    elif matches:
        streams.echo(_listing(matches, adapters.inputs))
    return bool(matches)


def _cover(keys: Sequence[str], how: Options, as_json: bool) -> None:
    found = [coverage(find_op(key), how) for key in keys]
    if as_json:
        streams.write_stdout(streams.json_bytes(render_coverage.describe(found)))
    else:
        streams.echo(render_coverage.lines(found, how.target.name))


def _listing(
    described: Sequence[render.Description], tensors: Callable[[render.Description], str] = render.tensors
) -> "list[str]":
    width = max(len(op["name"]) for op in described)
    return [f"{op['name']:<{width}}  {op['family']:<13}  {tensors(op)}" for op in described]

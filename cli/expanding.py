"""What `expand`, `grad` and `export` share: one input, a stream of lines, or a tree of files."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Optional

import click

from expanders.expansion.options import Options
from expanders.support import files
from expanders.support.errors import joint_status
from expanders.wire.graph import CompositeGraph

from . import options, streams
from .loading import OTHER_FORMATS, about, expand_file, is_model


class Job(NamedTuple):
    paths: "tuple[str, ...]"
    output: str
    pretty: bool
    lines: bool
    out_dir: Optional[str]
    depfile: Optional[str]


def job_parameters(command: options.Command) -> options.Command:
    """One for each field of a Job."""
    parameters = [
        click.argument("paths", nargs=-1, type=options.FILE_OR_DIRECTORY, metavar="[FILE|DIR|-]..."),
        options.output,
        options.pretty,
        click.option(
            "--lines", is_flag=True, help="Read JSON Lines, and write a line for each: a graph, or null."
        ),
        click.option(
            "--out-dir",
            type=click.Path(file_okay=False),
            help="Write each input's graph here, under its name.",
        ),
        options.depfile,
    ]
    for parameter in reversed(parameters):
        command = parameter(command)
    return command


def carry_out(job: Job, asked: options.Asked, leaves_in: bool = False, exports: bool = False) -> int:
    """The target decides the output's format. With `exports`, it is `onnx` by default for any input."""
    has_model = any(map(is_model, job.paths))
    if leaves_in and not has_model:
        raise click.UsageError("--partial goes with an ONNX model.")
    if not (has_model or exports or is_for_onnx(asked.target)):
        return _expand_json(job, asked.for_json())
    if len(job.paths) > 1 or job.lines or job.out_dir is not None:
        raise click.UsageError("A model, read or written, goes alone, without --lines or --out-dir.")
    from . import models

    path = streams.path_or_stdin(job.paths[0] if job.paths else None)
    if has_model:
        return models.expand_model_file(path, job, asked, leaves_in)
    if asked.dims or asked.input_shapes:
        raise click.UsageError("--dim and --input-shape go with an ONNX model.")
    return models.export_file(path, job, asked)


def is_for_onnx(target: Optional[str]) -> bool:
    if target is None:
        return False
    from expanders.expansion.targets import reads_onnx

    return reads_onnx(target)


def check_output_name(job: Job, target: str, is_onnx: bool) -> None:
    suffix = os.path.splitext(job.output)[1].lower()
    if is_onnx and (suffix in (".json", ".jsonl", *OTHER_FORMATS) or job.pretty):
        said = "--pretty" if job.pretty else f"-o {job.output}"
        raise click.UsageError(
            f"Target {target} gives a binary ONNX model, which {said} does not fit. "
            "For a composite graph, give a --target that lists primitives."
        )
    if is_onnx and job.output == streams.STDIO and sys.stdout is not None and sys.stdout.isatty():
        raise click.UsageError("A model is not text; name a file for it with -o.")
    if not is_onnx and suffix in (".onnx", *OTHER_FORMATS):
        raise click.UsageError(
            f"Target {target} gives a composite graph in JSON, which -o {job.output} does not fit. "
            "For a model, give --target onnx."
        )


def _expand_json(job: Job, how: Options) -> int:
    check_output_name(job, how.target.name, is_onnx=False)
    paths, output, pretty, lines, out_dir, depfile = job
    if out_dir is not None:
        if lines or output != streams.STDIO or not paths or streams.STDIO in paths:
            raise click.UsageError("--out-dir takes files and directories, and neither -o nor --lines.")
        from .out_dir import expand_into

        return expand_into(paths, out_dir, how, pretty, depfile)
    if len(paths) > 1:
        raise click.UsageError("Several inputs need --out-dir.")
    path = streams.path_or_stdin(paths[0] if paths else None)
    if os.path.isdir(path):
        raise click.UsageError(f"{path} is a directory; add --out-dir to expand the requests in it.")
    if lines and pretty:
        raise click.UsageError("--lines writes one line a graph, so it cannot be --pretty.")
    streams.refuse_overwriting(output, path, depfile=depfile)
    statuses: set[int] = set()
    if lines:
        from .lines import expand_lines

        with streams.writing(output) as file:
            expand_lines(path, file, how, statuses)
            note_dependencies(job, [path])
        return joint_status(statuses)
    graph = expand_file(path, how).graph
    held: Mapping[str, Any] = {}
    # The result names the same weights, so in another folder it needs its own copy of them.
    if (
        "weights" in (graph.header or ())
        and streams.STDIO not in (path, output)
        and not _are_together(path, output)
    ):
        from expanders.wire import weights

        with about(path):
            held = weights.read(graph, path)
    write_graph(graph, held, job, [path])
    return 0


def _are_together(path: str, other: str) -> bool:
    return (
        files.is_stream(other)
        or len({os.path.dirname(os.path.realpath(each)) for each in (path, other)}) == 1
    )


def write_graph(graph: CompositeGraph, held: Mapping[str, Any], job: Job, inputs: Sequence[str]) -> None:
    """`held` are its weights, which go into a file beside it."""
    if not held:
        data = streams.graph_bytes(graph, job.pretty)
        note_dependencies(job, inputs)
        streams.write(job.output, data)
        return
    if job.output == streams.STDIO or files.is_stream(job.output):
        raise click.UsageError("The graph has weights, so -o must name a file to put them beside.")
    from expanders.wire import weights

    text = partial(streams.graph_bytes, graph, job.pretty)
    weights.write(graph, held, job.output, text, partial(note_dependencies, job, inputs))


def note_dependencies(job: Job, inputs: Sequence[str], *side_files: str) -> None:
    if job.depfile is not None:
        from . import depfile

        depfile.write(job.depfile, {job.output: inputs}, side_files)

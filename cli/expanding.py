"""What `expand` and `grad` share: one input, a stream of lines, or a tree of files."""

import os
from typing import NamedTuple, Optional

import click

from expanders.expansion.options import Options
from expanders.support.errors import joint_status

from . import options, streams
from .loading import expand_file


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


def carry_out(job: Job, how: Options) -> int:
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
            _note_dependencies(job, path)
    else:
        data = streams.graph_bytes(expand_file(path, how).graph, pretty)
        _note_dependencies(job, path)
        streams.write(output, data)
    return joint_status(statuses)


def _note_dependencies(job: Job, path: str) -> None:
    if job.depfile is not None:
        from . import depfile

        depfile.write(job.depfile, {job.output: [path]})

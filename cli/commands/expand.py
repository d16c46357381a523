import os
from typing import Optional

import click

from expanders.expansion.options import Options
from expanders.support.log import printable

from .. import options, streams
from ..loading import expand_file


@click.command()
@click.argument("paths", nargs=-1, type=options.FILE_OR_DIRECTORY, metavar="[FILE|DIR|-]...")
@options.output
@options.pretty
@click.option("--lines", is_flag=True, help="Read JSON Lines, and write a line for each: a graph, or null.")
@click.option(
    "--out-dir", type=click.Path(file_okay=False), help="Write each input's graph here, under its name."
)
@options.precision
@click.pass_context
def expand(
    context: click.Context,
    paths: "tuple[str, ...]",
    output: str,
    pretty: bool,
    lines: bool,
    out_dir: Optional[str],
    precision: Optional[str],
) -> None:
    """Write the graph for a request.

    \b
    Examples:
      gkernel expand norm.json -o graph.json
      gkernel expand --lines < requests.jsonl > graphs.jsonl
      gkernel expand kernels/ --out-dir build/graphs
    """
    if out_dir is not None:
        if lines or output != streams.STDIO or not paths or streams.STDIO in paths:
            raise click.UsageError("--out-dir takes files and directories, and neither -o nor --lines.")
        from ..out_dir import expand_into

        context.exit(expand_into(paths, out_dir, precision, pretty))
    if len(paths) > 1:
        raise click.UsageError("Several inputs need --out-dir.")
    path = streams.path_or_stdin(paths[0] if paths else None)
    if os.path.isdir(path):
        raise click.UsageError(
            printable(f"{path} is a directory; add --out-dir to expand the requests in it.")
        )
    streams.refuse_overwriting(output, path)
    if lines:
        if pretty:
            raise click.UsageError("--lines writes one line a graph, so it cannot be --pretty.")
        from ..lines import expand_lines

        context.exit(expand_lines(path, output, precision))
    streams.write(output, streams.graph_bytes(expand_file(path, Options(precision)).graph, pretty))

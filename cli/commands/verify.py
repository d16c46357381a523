from functools import partial
from typing import Any, Optional

import click

from expanders.checks import verify as checks
from expanders.checks.fixtures import pins_refusal
from expanders.checks.verdict import Verdict
from expanders.expansion.options import Options
from expanders.support import files, log
from expanders.support.errors import ExpanderError, explain, joint_status, status_of

from .. import options, streams
from ..graph_files import read_graph
from ..loading import expand_file
from ..verdicts import run_checks


@click.command()
@click.argument("paths", nargs=-1, type=options.FILE_OR_DIRECTORY, metavar="REQUEST|DIR...")
@click.option("--graph", type=options.FILE, help="Judge this graph in place of the request's own expansion.")
@options.precision
@options.seed
@options.jobs
@options.max_memory
@click.pass_context
def verify(
    context: click.Context,
    paths: "tuple[str, ...]",
    graph: Optional[str],
    precision: Optional[str],
    seed: int,
    jobs: int,
    max_memory: int,
) -> None:
    """Check graphs against their ops' definitions and the reply rules.

    \b
    Examples:
      gkernel verify fixtures/ --jobs 2
      gkernel verify norm.json --graph from_mindspore.json
    """
    paths = paths or (streams.path_or_stdin(None),)
    requests = [each for path in paths for each in files.requests_in(path)]
    # A folder of fixtures, or the pattern *.json, brings along files that have no graph to verify.
    requests = [each for each in requests if not (files.is_expected(each) or pins_refusal(each))] or requests
    if not requests:
        raise ExpanderError(f"no *.json requests in {', '.join(paths)}")
    if graph and len(requests) > 1:
        raise click.UsageError("--graph goes with one request.")
    document = read_graph(graph).document if graph else None
    check = partial(_verify_file, document=document, precision=precision, seed=seed, max_memory=max_memory)
    verdicts = run_checks(check, requests, 1 if streams.STDIO in requests else jobs)
    context.exit(joint_status(verdict.status for verdict in verdicts))


def _verify_file(path: str, document: Any, precision: Optional[str], seed: int, max_memory: int) -> Verdict:
    name = streams.source_name(path)
    try:
        return checks.verify(
            name, expand_file(path, Options(precision), batch=True), document, seed, max_memory
        )
    except click.exceptions.Exit as failure:
        return Verdict(name, failure.exit_code, "the request has no graph; the log says why")
    except Exception as error:
        log.write(log.ERROR, f"{name}: {explain(error)}")
        return Verdict(name, status_of(error), "it could not be verified; the log says why")

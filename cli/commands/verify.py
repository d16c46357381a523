import os
from functools import partial
from typing import Any, Optional

import click

from expanders.expansion.options import Options
from expanders.render import junit as junit_xml
from expanders.support import files, log
from expanders.support.errors import ExpanderError, explain, joint_status, status_of
from expanders.verify import expansions as checks
from expanders.verify.comparison import Settings
from expanders.verify.fixtures import pins_refusal
from expanders.verify.verdicts import Verdict
from expanders.wire.document import parse_request_or_graph

from .. import options, streams
from ..expanding import is_for_onnx
from ..graph_files import asked_to_view, read_graph
from ..loading import about, expand_file, is_model, read_input
from ..tracked import fixture_files
from ..verdicts import report, run_checks


@click.command()
@click.argument("paths", nargs=-1, type=options.FILE_OR_DIRECTORY, metavar="REQUEST|GRAPH|MODEL|DIR...")
@click.option("--graph", type=options.FILE, help="Verify this graph in place of the file's own expansion.")
@click.option(
    "--grad", "backward", is_flag=True, help="Verify the backward graph, against the definition's derivative."
)
@options.gradient
@options.target
@options.precision
@options.fixed_sizes
@options.opset
@click.option(
    "--inputs",
    type=click.Path(exists=True, dir_okay=False),
    metavar="IN.npz",
    help="A model's inputs, by name or as arr_0, arr_1... Without it, they are drawn.",
)
@options.seed
@options.tracked
@options.junit
@options.jobs
@options.max_memory
def verify(
    paths: "tuple[str, ...]",
    graph: Optional[str],
    inputs: Optional[str],
    seed: int,
    tracked: bool,
    junit: Optional[str],
    jobs: int,
    max_memory: int,
    **how_to: Any,
) -> int:
    """Check graphs against their ops' definitions and the reply rules.

    \b
    Examples:
      gkernel verify fixtures/ --jobs 2 --junit report.xml
      gkernel verify block.json --target my-chip.json --grad
      gkernel verify norm.json --graph from_mindspore.json
      gkernel verify model.onnx --opset 13
      gkernel verify model.onnx --target my-chip.json --dim batch=1 --inputs in.npz
    """
    asked = asked_to_view(how_to)
    if not (paths or tracked):
        paths = (streams.path_or_stdin(None),)
    found = [each for path in paths for each in files.requests_in(path)]
    if paths and not found:
        raise ExpanderError(f"no *.json requests in {', '.join(paths)}")
    sources = _with_graphs([*found, *(fixture_files() if tracked else ())])
    if graph and len(sources) != 1:
        raise click.UsageError("--graph goes with one request or composite graph.")
    if junit:
        streams.refuse_overwriting(junit, *found, *sources, graph, inputs)
    if any(map(is_model, sources)):
        if len(sources) > 1 or asked.backward:
            raise click.UsageError("A model goes alone, and without --grad.")
        from .. import model_checks

        verdicts = report(model_checks.verdicts(sources[0], asked, graph, inputs, seed, max_memory))
    elif inputs:
        raise click.UsageError("--inputs goes with an ONNX model.")
    elif is_for_onnx(asked.target):
        if graph or asked.backward or asked.dims or asked.input_shapes:
            raise click.UsageError(
                "For a target that reads ONNX, a request or a graph takes no --graph, --grad or sizes."
            )
        from ..models import options_for

        # Such a target cannot be sent to another process.
        check = partial(
            _verify_file, document=None, expanding=options_for(asked), seed=seed, max_memory=max_memory
        )
        verdicts = run_checks(check, sources, 1)
    else:
        expanding = asked.for_json()
        document = read_graph(graph, expanding).document if graph else None
        check = partial(
            _verify_file, document=document, expanding=expanding, seed=seed, max_memory=max_memory
        )
        verdicts = run_checks(check, sources, 1 if streams.STDIO in sources else jobs)
    if junit:
        streams.write(junit, junit_xml.report("gkernel.verify", verdicts))
    return joint_status(verdict.status for verdict in verdicts)


def _with_graphs(paths: "list[str]") -> "list[str]":
    """Each once. A hook, or the pattern *.json, brings along expected graphs and pinned refusals."""
    unique: dict[str, str] = {}
    for path in paths:
        request = path[: -len(files.EXPECTED_SUFFIX)] + ".json" if files.is_expected(path) else path
        path = request if os.path.exists(request) else path
        if not pins_refusal(request):
            unique.setdefault(os.path.abspath(path), path)
    return list(unique.values())


def _verify_file(path: str, document: Any, expanding: Options, seed: int, max_memory: int) -> Verdict:
    name = streams.source_name(path)
    try:
        with about(path):
            data = read_input(path)
        expansion = expand_file(path, expanding, batch=True, data=data)
        source = parse_request_or_graph(data)
        if expanding.target.opset is not None:
            from expanders.verify.models import exported

            return exported(name, expansion, source, Settings(expanding, seed, max_memory))
        return checks.verify(name, expansion, document, seed, max_memory, source=source, options=expanding)
    except click.exceptions.Exit as failure:
        return Verdict(name, failure.exit_code, "it has no graph; the log says why")
    except Exception as error:
        log.write(log.ERROR, f"{name}: {explain(error)}")
        return Verdict(name, status_of(error), "it could not be verified; the log says why")

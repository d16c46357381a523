import shlex
import shutil
from typing import Optional, Union

import click

from expanders.render import junit as junit_xml
from expanders.support.errors import brief, joint_status
from expanders.verify import cases
from expanders.verify.conformance import Suite

from .. import options, streams
from ..verdicts import run_checks


def _words(context: click.Context, parameter: click.Parameter, command: Optional[str]) -> "list[str]":
    if command is None:
        return []
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None
    if not (words and shutil.which(words[0])):
        raise click.BadParameter(f"{brief(words[0] if words else '')} is not a program that can be run.")
    return words


@click.command()
@options.target
@click.option(
    "--run",
    "command",
    callback=_words,
    metavar="COMMAND",
    help="Your back end. It is called as COMMAND GRAPH.json INPUTS.npz OUTPUTS.npz, with no shell.",
)
@click.option(
    "--out-dir",
    type=click.Path(file_okay=False),
    help="Write each case here, with its expected values and bounds.",
)
@options.names("--only", "Run the cases of these primitives and ops only.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The time limit of one case.",
)
@options.seed
@options.junit
@options.jobs
def conformance(
    target: Optional[str],
    without: "tuple[str, ...]",
    command: "list[str]",
    out_dir: Optional[str],
    only: "tuple[str, ...]",
    timeout: float,
    seed: int,
    junit: Optional[str],
    jobs: int,
) -> int:
    """Test a back end: each primitive of its target alone, and then each op.

    \b
    Examples:
      gkernel conformance --target chip.json --run 'python back_end.py' --jobs 4
      gkernel conformance --target chip.json --only Exp,Softmax --out-dir cases/
    """
    if not (command or out_dir):
        raise click.UsageError("Name your back end with --run, or a folder for the cases with --out-dir.")
    how = options.expanding(None, target, without)
    if how.target.opset is not None:
        raise click.UsageError("The suite is for a target of primitives, and this one lists ONNX ops.")
    wanted = {name.lower() for name in only}
    alone = list(cases.of_primitives(how.target, wanted))
    planned: list[Union[cases.PrimitiveCase, cases.OpCase]] = [*alone, *cases.of_ops(how, wanted)]
    if unknown := [name for name in only if name.lower() not in {each.subject.lower() for each in planned}]:
        raise click.UsageError(f"--only: the target has no case for {brief(unknown[0])}.")
    verdicts = run_checks(
        Suite(how, seed, command, timeout, out_dir).check, planned, jobs, shows_progress=True
    )
    if faulty := {case.subject: None for case, verdict in zip(alone, verdicts) if verdict.status == 1}:
        streams.echo(
            [f"Primitives that fail alone, and so may fail the ops that use them: {', '.join(faulty)}"]
        )
    if junit:
        streams.write(junit, junit_xml.report("gkernel.conformance", verdicts))
    return joint_status(verdict.status for verdict in verdicts)

from functools import partial
from typing import Optional

import click

from expanders.checks import fixtures
from expanders.checks.verdict import Verdict
from expanders.render import junit as junit_xml
from expanders.support.errors import ExpanderError, joint_status

from .. import options, streams
from ..verdicts import run_checks


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True), metavar="PATH...")
@click.option("--update", is_flag=True, help="Write the expected files that are missing or do not match.")
@click.option(
    "--equivalent", is_flag=True, help="Accept an expected graph with the same interface and values."
)
@click.option("--junit", type=options.NEW_FILE, help="Also write a JUnit XML report.")
@options.jobs
@options.max_memory
@click.pass_context
def check(
    context: click.Context,
    paths: "tuple[str, ...]",
    update: bool,
    equivalent: bool,
    junit: Optional[str],
    jobs: int,
    max_memory: int,
) -> None:
    """Compare the graph for each NAME.json with NAME.expected.json.

    White space and key order do not count. An expected null pins a refusal.

    \b
    Examples:
      gkernel check fixtures/ --junit report.xml
      gkernel check fixtures/ --update
    """
    found = fixtures.find(paths)
    if not found:
        reason = f"no fixtures in {', '.join(paths)}: a fixture is NAME.json beside NAME.expected.json"
        _report(junit, [Verdict(", ".join(paths), 1, reason)])
        raise ExpanderError(reason)
    if junit:
        streams.refuse_overwriting(junit, *(path for fixture in found for path in fixture))
    verdicts = run_checks(
        partial(fixtures.check, mode=fixtures.Mode(update, equivalent, max_memory)), found, jobs
    )
    _report(junit, verdicts)
    context.exit(joint_status(verdict.status for verdict in verdicts))


def _report(path: Optional[str], verdicts: "list[Verdict]") -> None:
    if path:
        streams.write(path, junit_xml.report("gkernel.check", verdicts))

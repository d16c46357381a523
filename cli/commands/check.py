from functools import partial
from typing import Optional

import click

from expanders.render import junit as junit_xml
from expanders.support.errors import ExpanderError, joint_status
from expanders.verify import fixtures
from expanders.verify.verdicts import Verdict

from .. import options, streams
from ..tracked import fixture_files
from ..verdicts import run_checks


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True), metavar="PATH...")
@click.option("--update", is_flag=True, help="Write the expected files that are missing or do not match.")
@click.option("--pin-refusals", is_flag=True, help="Let --update replace an expected graph with a refusal.")
@click.option(
    "--equivalent", is_flag=True, help="Accept a graph that has the expected values and passes verify."
)
@click.option(
    "--refresh", is_flag=True, help="Rewrite the expected graphs that are equivalent, and no others."
)
@options.tracked
@options.junit
@options.target
@options.jobs
@options.max_memory
@click.pass_context
def check(
    context: click.Context,
    paths: "tuple[str, ...]",
    update: bool,
    pin_refusals: bool,
    equivalent: bool,
    refresh: bool,
    tracked: bool,
    junit: Optional[str],
    target: Optional[str],
    without: "tuple[str, ...]",
    jobs: int,
    max_memory: int,
) -> None:
    """Compare the graph for each NAME.json with NAME.expected.json.

    White space and key order do not count. An expected null pins a refusal.

    \b
    Examples:
      gkernel check fixtures/ --junit report.xml
      gkernel check fixtures/ --update
      gkernel check fixtures/ --refresh    # after an upgrade
    """
    if not (paths or tracked):
        raise click.UsageError("Name a folder of fixtures, or some files in one.")
    if pin_refusals and not update:
        raise click.UsageError("--pin-refusals goes with --update.")
    mode = fixtures.Mode(
        options.expanding(None, target, without), update, pin_refusals, equivalent, refresh, max_memory
    )
    found = fixtures.find([*paths, *(fixture_files() if tracked else ())])
    if paths and not found:
        reason = f"no fixtures in {', '.join(paths)}: a fixture is NAME.json beside NAME.expected.json"
        _report(junit, [Verdict(", ".join(paths), 1, reason)])
        raise ExpanderError(reason)
    if junit:
        streams.refuse_overwriting(junit, *(path for fixture in found for path in fixture))
    if update or refresh:
        streams.refuse_overwriting_any([each.expected for each in found], [each.request for each in found])
    verdicts = run_checks(partial(fixtures.check, mode=mode), found, jobs)
    _report(junit, verdicts)
    context.exit(joint_status(verdict.status for verdict in verdicts))


def _report(path: Optional[str], verdicts: "list[Verdict]") -> None:
    if path:
        streams.write(path, junit_xml.report("gkernel.check", verdicts))

"""`verify` on a request or a composite graph, with any options."""

from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.verify.expansions import verify

from .support import DATA, request

TARGETS = {"akg": targets.resolve("akg"), "small": targets.resolve(str(DATA / "small-target.json"))}


def verdict_on(source, graph=None, max_memory=2**32, seed=0, **options):
    source, options = request(source) if isinstance(source, str) else source, Options(**options)
    return verify("", expansion_of(source, options), graph, seed, max_memory, source=source, options=options)


def assert_passes(source, graph=None, **options):
    verdict = verdict_on(source, graph, **options)
    report = "\n".join(verdict.details)
    assert verdict.status == 0 and "WARNING" not in report, report
    return verdict.details


def mismatches(source, graph=None, **options):
    verdict = verdict_on(source, graph, **options)
    assert verdict.status == 1
    return [line for line in verdict.details if ": right; " not in line and "verified" not in line]

"""A graph against the request or composite graph that it expands: interface, reply rules and values."""

from __future__ import annotations

from typing import Any

from expanders.expansion.dispatch import Expansion
from expanders.expansion.options import DEFAULTS, Options
from expanders.support.errors import InvalidGraph
from expanders.verify import composite, rules
from expanders.verify.comparison import Comparison, Settings, at_a_size_that_runs
from expanders.verify.diff import interface_differences
from expanders.verify.verdicts import Finding, Verdict
from expanders.vm import memory
from expanders.wire.document import Json
from expanders.wire.loading import load


def verify(
    name: str,
    expansion: Expansion,
    document: Any = None,
    seed: int = 0,
    max_memory: int = memory.DEFAULT_LIMIT,
    *,
    source: Json | None = None,
    options: Options = DEFAULTS,
) -> Verdict:
    """Verifies the graph in `document`, or else the expansion's own, as it is on the wire.

    `source` and `options` are what the expansion was made from. A request's `source` may be left out, and
    it is then never verified at smaller sizes.
    """
    call, ours = expansion.call, expansion.graph
    given, settings = document, Settings(options, seed, max_memory)
    document = ours.dump() if given is None else given
    graph = load(document)
    mismatches = [
        f"interface: {each}, as asked for and as given" for each in interface_differences(ours, graph)
    ]
    # A factor of 0 that comes from an attr, as in Muls(other=0), is the request's own.
    asks_for_zero = any(map(rules.multiplies_by_zero, ours.nodes))
    findings = rules.findings(
        [*mismatches, *rules.violations(document, graph, asks_for_zero, options.target)]
    )
    try:
        if not mismatches:
            comparison = Comparison.of(expansion, source, options, graph)
            if call is None:
                assert source is not None
                findings += composite.findings(comparison, source, given, settings)
            else:
                findings += at_a_size_that_runs(comparison, source if given is None else None, settings)
    except InvalidGraph as error:
        findings.append(Finding(str(error)))
    subject = call.cell.name if call else "a composite graph"
    return Verdict.of(name, f"the gradient of {subject}" if options.backward else subject, findings)

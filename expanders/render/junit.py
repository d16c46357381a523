"""Verdicts as a JUnit XML report."""

from collections.abc import Sequence
from xml.etree import ElementTree

from expanders.support.log import one_line
from expanders.verify.verdicts import Verdict


def report(suite_name: str, verdicts: Sequence[Verdict]) -> bytes:
    skipped = sum(verdict.is_declined for verdict in verdicts)
    failures = sum(verdict.status != 0 for verdict in verdicts) - skipped
    counts = {"tests": str(len(verdicts)), "failures": str(failures), "errors": "0", "skipped": str(skipped)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": suite_name, **counts})
    for verdict in verdicts:
        # XML has no way to hold most control characters, so they are escaped as in the log.
        case = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=one_line(verdict.name))
        if verdict.status:
            tag = "skipped" if verdict.is_declined else "failure"
            cause = ElementTree.SubElement(case, tag, message=one_line(verdict.summary))
            cause.text = "\n".join(map(one_line, [verdict.summary, *verdict.details]))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"

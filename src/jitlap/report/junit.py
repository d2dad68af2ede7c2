"""A record as JUnit XML, with a test for each case."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from jitlap.report.outline import CaseFinding, Level, Outline
from jitlap.text.printable import printable, printable_lines

_TAGS: dict[Level, str] = {"finding": "failure", "undone": "error", "doubt": "skipped", "excused": "skipped"}
_LONGEST_DIFF = 20_000


def junit(outline: Outline) -> str:
    record, counts = outline.record, Counter(_TAGS.get(finding.level) for finding in outline.findings)
    name = printable(".".join(filter(None, ["jitlap", record.suite, record.kind])))
    totals = {"tests": len(outline.findings), "failures": counts["failure"], "errors": counts["error"]}
    attributes = {key: str(number) for key, number in (totals | {"skipped": counts["skipped"]}).items()}
    attributes |= {"name": name, "time": f"{sum(finding.seconds for finding in outline.findings):.3f}"}
    suite = SubElement(top := Element("testsuites", attributes), "testsuite", attributes)
    suite.set("hostname", printable(record.machine.host or "localhost"))
    if record.started:
        suite.set("timestamp", f"{record.started:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    for key, value in [("run", record.id), *outline.context]:
        SubElement(properties, "property", name=key, value=printable(value))
    for finding in outline.findings:
        test = SubElement(
            suite, "testcase", name=printable(finding.case), classname=name, time=f"{finding.seconds:.3f}"
        )
        details = _details(finding, record.reproduce)
        if tag := _TAGS.get(finding.level):
            SubElement(
                test, tag, message=printable(f"{finding.word}: {finding.said}"), type=finding.word
            ).text = details
        else:
            SubElement(test, "system-out").text = details
    ElementTree.indent(top)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(top, "unicode")}\n'


def _details(finding: CaseFinding, whole: str | None) -> str:
    lines = [f"{finding.word}: {finding.said}", *finding.notices]
    lines += [f"To reproduce: {again}"] if finding.level != "fine" and (again := finding.reproduce or whole) else []
    diff = "".join(change.diff for change in finding.changes)
    return printable_lines(
        "\n".join([*lines, diff[:_LONGEST_DIFF] + ("..." if len(diff) > _LONGEST_DIFF else "")]).rstrip()
    )

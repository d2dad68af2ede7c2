"""A record as JUnit XML, with a test for each case."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from jitlap.report.outline import Entry, Level, Outline
from jitlap.text.printable import printable, printable_lines

_TAGS: dict[Level, str] = {"finding": "failure", "undone": "error", "doubt": "skipped", "excused": "skipped"}
_LONGEST_DIFF = 20_000


def junit(found: Outline) -> str:
    record, counts = found.record, Counter(_TAGS.get(entry.level) for entry in found.entries)
    name = printable(".".join(filter(None, ["jitlap", record.suite, record.kind])))
    totals = {"tests": len(found.entries), "failures": counts["failure"], "errors": counts["error"]}
    told = {key: str(number) for key, number in (totals | {"skipped": counts["skipped"]}).items()}
    told |= {"name": name, "time": f"{sum(entry.seconds for entry in found.entries):.3f}"}
    suite = SubElement(top := Element("testsuites", told), "testsuite", told)
    suite.set("hostname", printable(record.machine.host or "localhost"))
    if record.started:
        suite.set("timestamp", f"{record.started:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    for key, value in [("run", record.id), *found.context]:
        SubElement(properties, "property", name=key, value=printable(value))
    for entry in found.entries:
        test = SubElement(suite, "testcase", name=printable(entry.case), classname=name, time=f"{entry.seconds:.3f}")
        details = _details(entry, record.reproduce)
        if tag := _TAGS.get(entry.level):
            SubElement(test, tag, message=printable(f"{entry.word}: {entry.said}"), type=entry.word).text = details
        else:
            SubElement(test, "system-out").text = details
    ElementTree.indent(top)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(top, "unicode")}\n'


def _details(entry: Entry, whole: str | None) -> str:
    lines = [f"{entry.word}: {entry.said}", *entry.notices]
    lines += [f"To reproduce: {again}"] if entry.level != "fine" and (again := entry.reproduce or whole) else []
    diff = "".join(change.diff for change in entry.changes)
    return printable_lines("\n".join([*lines, diff[:_LONGEST_DIFF] + "..." * (len(diff) > _LONGEST_DIFF)]).rstrip())

"""A replay for the terminal, and as findings."""

from collections import Counter

from rich.console import Console
from rich.text import Text

from jitlap.jobs.replay.record import Replay, Replayed
from jitlap.report import words
from jitlap.report.kernels import show_changes
from jitlap.report.layout import Remarks, show, text
from jitlap.report.outline import CaseFinding, Level, Outline, TableRow, gravest, level_of


def outline(replay: Replay, strict: bool) -> Outline:
    findings = [_finding(case, replay.advisory, strict) for case in replay.cases]
    return Outline(replay, strict, "replay", findings, measured=_sides(replay), remarks=_tagging(replay))


def _sides(replay: Replay) -> list[tuple[str, str]]:
    described = []
    for name, given in (("base", replay.base), ("head", replay.head)):
        if results := [case.results[name] for case in replay.cases if name in case.results]:
            origin = f"the reference {replay.against}" if name == "base" and replay.against else None
            described.append((name, words.side(given, results, origin)))
    return described


def _finding(case: Replayed, advisory: bool, strict: bool) -> CaseFinding:
    by_verdict: dict[str, Level] = {"changed": "advice" if advisory else "finding"}
    by_verdict |= {"unsure": "finding" if strict and not advisory else "doubt"}
    by_verdict |= {"broken": "excused" if case.is_excused else "undone"}
    level = gravest([by_verdict.get(case.verdict, "fine"), *(level_of(side, strict) for side in case.results.values())])
    said, seconds = _outcome(case), sum(side.seconds or 0 for side in case.results.values())
    row = TableRow(case.verdict, (), said)
    if case.verdict not in by_verdict and (bad := [side for side in case.results.values() if side.is_finding(strict)]):
        row = TableRow(bad[0].status, (), said := str(bad[0].reason))
    return CaseFinding(
        case.case, row.word, level, said, [row], seconds, None, case.changes, words.notices(case.results), case
    )


def show_record(console: Console, replay: Replay, full: bool) -> None:
    show(console, words.machine(replay.machine))
    for name, side in _sides(replay):
        show(console, f"{name}: ", side)
    remarks = Remarks()
    for case in replay.cases:
        show(console)
        show(console, text(f"{case.case} {remarks.marks(words.notices(case.results))}", "bold"))
        verdict = text(case.verdict, words.status_style(case.verdict))
        show(console, Text.assemble("  ", verdict, "  "), _outcome(case))
        show_changes(console, case, full, f"jitlap show {replay.id} --full, or {case.patch}")
    show(console)
    remarks.show(console, [*replay.notes, *_tagging(replay)])
    counts = Counter[str](case.verdict for case in replay.cases) + Counter({"not run": len(replay.pending)})
    saved = f" Saved as {replay.saved}." if replay.saved else ""
    show(console, "", text(f"{words.tally(counts)}.{saved} Run {replay.id}", "bold"))


def _outcome(case: Replayed) -> str:
    return case.summary or words.outcome(case.head)


def _tagging(replay: Replay) -> list[str]:
    """Why changed kernels are a finding, or are not."""
    if replay.tag is None or not any(case.verdict == "changed" for case in replay.cases):
        return []
    if replay.advisory:
        tags = " or ".join(replay.tags or [replay.tag])
        return [f"changed kernels are only advice. To forbid them, put {tags} in the commit message or the title"]
    return [f"changed kernels fail this check, since the commit message or the title has {replay.tag}"]

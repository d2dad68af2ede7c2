"""Markdown, JUnit, and what a job tells the runner of GitHub Actions."""

import re

import junitparser
import pytest
import records
from github import actions
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from records import NASTY

from jitlap.jobs.views import outline
from jitlap.publish.actions import annotations
from jitlap.record.job import record_of
from jitlap.report.junit import junit
from jitlap.report.markdown import markdown
from jitlap.text.printable import printable


def outlined(record, strict=False):
    return outline(record_of("test", record), strict)


def rendered(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def outside_code(page):
    return re.sub(r"<code[ >].*?</code>", "", page, flags=re.S)


def test_markdown_leads_with_the_verdict_shows_what_changed_and_folds_the_rest():
    text = markdown(outlined(records.ab({"calm": "same", "better": "faster", "worse": "slower", "vague": "unsure"})))
    shown, _, folded = text.partition("<details>")
    assert text.startswith("### ❌ 1 slower, 1 faster, 1 unsure, 1 same\n")
    assert re.findall(r"\| `(\w+)` \| `latency`", shown) == ["worse", "better"]
    assert re.findall(r"\| `(\w+)` \| `latency`", folded) == ["vague", "calm"]
    assert "| 10.0 ms | 12.0 ms | +20.0% | +19.0% to +21.0% |" in shown
    assert "```sh\njitlap ab -k worse\n```" in shown


@pytest.mark.parametrize("verdict", ["slower", "same"])
def test_a_thousand_cases_fit_a_comment_and_those_left_out_are_counted(verdict):
    text = markdown(outlined(records.ab({f"{'é' * 90} {at}": verdict for at in range(1000)})))
    assert len(text.encode()) <= 65_536
    assert rendered(text).count("<tr>") - 1 + int(re.search(r"has (\d+) more cases", text)[1]) == 1000
    assert text.count("<details>") == text.count("</details>") and "jitlap ab all.yaml" in text


@given(st.text(st.sampled_from("@#|`\\<>&*_[]()!~:$ a1\n\r/-"), min_size=1, max_size=30) | st.just(NASTY))
def test_users_text_stays_text_in_markdown(text):
    failed = records.result(f"x{text}x", status="failed", reason=text)
    made = [records.run(failed, suite=text, notes=[text]), records.ab({f"x{text}x": "slower"})]
    for record in [*made, records.replay([f"x{text}x"], text)]:
        page = rendered(markdown(outlined(record)))
        assert not re.search(r"@|<a |<img|<script|<em>|<strong>|<!--|#\d", outside_code(page))
        assert page.count("<td") == page.count("<th ") and page.count("<details>") == page.count("</details>")


def test_junit_agrees_with_the_exit_status_and_holds_any_text():
    statuses = ["ok", "wrong", "unavailable", "unsupported"]
    results = [records.result(f"{status} {NASTY}\uffff", status=status) for status in statuses]
    results.append(records.result("known", status="failed", known_failure="since ever"))
    (suite,) = junitparser.JUnitXml.fromstring(junit(outlined(records.run(*results, pending=["late"]))).encode())
    kinds = [[type(one).__name__ for one in case.result] for case in suite]
    assert kinds == [[], ["Failure"], ["Error"], ["Skipped"], ["Skipped"], ["Error"]]
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (6, 1, 2, 2)
    assert next(iter(suite)).name == printable(results[0]["case"])


@pytest.mark.parametrize(("strict", "failures"), [(False, 0), (True, 1)])
def test_an_unsure_case_fails_only_when_strict(strict, failures):
    (suite,) = junitparser.JUnitXml.fromstring(junit(outlined(records.ab({"a": "unsure"}), strict)).encode())
    assert (suite.failures, suite.skipped) == (failures, 1 - failures)


def test_annotations_are_escaped_and_stay_within_ten_of_a_level():
    lines = list(annotations(outlined(records.ab({f"a,b: {NASTY}{at}": "slower" for at in range(30)}))))
    assert len(lines) == 10 and "21 more cases" in lines[-1]
    assert all(re.fullmatch(r"::error title=[^:,\r\n]*::[^\r\n]*", line) for line in lines)
    assert "%250A" in lines[0] and "%0A" not in lines[0]


def test_in_actions_a_run_needs_no_flag_and_its_text_commands_nothing(user):
    user.write("suite.yaml", "cases:\n  - {name: '::warning::forged ##[error]x', command: 'echo @all; exit 4'}\n")
    done = user.run("suite.yaml", "--junit", "out/j.xml", "--markdown", "out/m.md", env=actions(user.folder))
    commands = [line for line in (done.out + done.err).splitlines() if line.lstrip().startswith("::") or "##[" in line]
    assert done.status == 1 and [line.split(" ")[0] for line in commands] == ["::error"]
    summary = (user.folder / "summary.md").read_text()
    assert summary.strip() == (user.folder / "out/m.md").read_text().strip() and "### ❌ 1 failed" in summary
    assert junitparser.JUnitXml.fromfile(str(user.folder / "out/j.xml")).failures == 1


def test_annotations_leave_stdout_to_the_json_and_a_full_summary_alone(user):
    summary = user.write("summary.md", "x" * (2**20 - 100))
    done = user.run("--command", "false", "--json", "-", env=actions(user.folder))
    assert done.out.startswith("{") and done.out.count("\n") == 1 and "::error" in done.err
    assert summary.stat().st_size == 2**20 - 100 and "summary is full" in done.err


def test_what_only_strict_makes_a_finding_is_named_in_the_headline():
    record = records.ab({"net": "same"})
    record["cases"][0]["head"] |= {"status": "unchecked", "reason": "nothing is expected"}
    assert [outlined(record, strict).headline for strict in (False, True)] == ["No change in 1 case", "1 unchecked"]

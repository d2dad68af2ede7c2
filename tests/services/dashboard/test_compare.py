"""The Compare page gives the verdicts of `jitlap compare`, though it computes them in the browser."""

import re

import pytest
import sites
from histories import Lab, commit
from playwright.sync_api import expect

import jitlap

pytestmark = pytest.mark.needs("chromium")

IN_THE_PAGE = """async (names) => {
  const index = await loadData("sides");
  const sides = names.map((name) => loadData(`side-${index.sides.find((side) => side.name === name).file}`));
  return verdicts.compare(index, ...await Promise.all(sides)).rows.map((row) => ({ ...row, case: row.case.name }));
}"""


@pytest.fixture(scope="module")
def site(regular):
    lab = Lab(regular.folder, regular.folder / ".jitlap/history.db")

    def cases(at, factor=1):
        return [
            lab.case(factor * (1.3 if at >= 15 else 1), "steps", noise=0.002),
            lab.case(3 if at in (9, 29) else 1, "spikes"),
            lab.case(1, "steady", noise=0.001),
            lab.case(factor, "noisy", noise=0.1),
            lab.case(factor if at != 20 else 0, "rate", "throughput"),
            lab.case(int(at > 22), "count", "breaks", noise=0),
            lab.case("wrong" if 24 < at < 28 else 1, "breaks"),
            *([lab.case(1, "young")] if at > 25 else [lab.case(1, "old")]),
        ]

    for at in range(30):
        lab.run(at, *cases(at))
    for _ in range(3):
        lab.run(40, *cases(28, 0.8), branch="topic")
    lab.run(41, lab.case(), cpu="Xeon", branch="elsewhere")
    sites.report(regular, lab, "compare")
    return regular.folder / "site"


def test_every_verdict_and_interval_is_that_of_the_command(page, site):
    page.goto((site / "compare.html").as_uri())
    pairs = [
        (commit(a), commit(b)) for a, b in [(0, 1), (8, 9), (14, 15), (19, 20), (21, 26), (26, 28), (28, 29), (29, 3)]
    ]
    seen = set()
    for sides in [*pairs, ("main", "topic"), ("run27", "run31"), (commit(28), "topic")]:
        answer = jitlap.compare(*sides, db=site.parent / ".jitlap/history.db")
        rows = page.evaluate(IN_THE_PAGE, sides)
        judged = {row["case"]: row for row in rows if "metric" in row}
        assert judged.keys() == {row.case for row in answer.comparisons if row.verdict != "broken"}
        for row in answer.comparisons:
            if own := judged.get(row.case):
                names = ("ratio", "low", "high", "base", "head")
                assert own["verdict"] == row.verdict
                assert [own.get(name) or 0 for name in names] == pytest.approx(
                    [getattr(row, name) or 0 for name in names], rel=1e-5
                )
        turns = {
            "new failure": answer.new_failures,
            "vanished": answer.vanished,
            "mended": answer.mended,
            "new": answer.added,
        }
        for word, cases in turns.items():
            assert {row["case"] for row in rows if row["verdict"] == word} == {own.case for own in cases}
        seen |= {row["verdict"] for row in rows}
    assert seen >= {"slower", "faster", "same", "unsure", *turns}


@pytest.mark.parametrize("where", ["files", "server"])
def test_the_sides_live_in_the_url(page, site, site_server, where):
    page.goto((site / "compare.html").as_uri() if where == "files" else f"{site_server.base_url}compare.html")
    page.get_by_label("Base").fill(commit(14)[:12])
    page.get_by_label("Head").fill("run15")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator("#verdict h2")).to_contain_text("1 slower")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"steps.*slower.*\+(29|30)\.\d%"))
    expect(page.locator("#answer code")).to_have_text(f"jitlap compare {commit(14)} run15")
    page.get_by_role("button", name="Swap").click()
    expect(page.locator("#verdict h2")).to_contain_text("1 faster")


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("base=nothing&head=main", "no results for “nothing”"),
        ("base=00000&head=main", "is the start of 32 commits"),
        ("base=main~3&head=main", "Only git knows “main~3”"),
        ("base=main&head=elsewhere", "the head on Xeon"),
    ],
)
def test_sides_that_cannot_be_compared_say_why(page, site, query, said):
    page.goto(f"{(site / 'compare.html').as_uri()}?{query}")
    expect(page.locator("#verdict.warn")).to_contain_text(said)
    expect(page.locator("#answer")).to_be_hidden()


@pytest.mark.parametrize("head", ["topic", commit(40)])
def test_a_branch_needs_no_base(page, site, head):
    page.goto(f"{(site / 'compare.html').as_uri()}?head={head}")
    expect(page.locator("#verdict p").first).to_contain_text(commit(29)[:10])

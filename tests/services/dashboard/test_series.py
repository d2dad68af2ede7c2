"""The charts of cases and of backends over time."""

import itertools
import re

import pytest
import sites
from histories import Lab, commit
from playwright.sync_api import expect

pytestmark = pytest.mark.needs("chromium")


def open_net(page, overview):
    page.goto(overview)
    page.get_by_role("link", name="net iree cpu").click()
    page.locator("#course .point").first.wait_for()


def test_a_tap_chooses_that_point_and_keeps_the_zoom(phone, site):
    open_net(phone, (site / "index.html").as_uri())
    for _ in range(2):
        phone.get_by_role("button", name="Zoom in").tap()
    zoom = "document.getElementById('course').layout.xaxis.range"
    before = phone.evaluate(zoom)
    box = phone.locator("#course .trace").first.locator(".point").nth(18).bounding_box()
    phone.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    phone.wait_for_timeout(600)  # in which a second click would come
    expect(phone.locator("#point a").first).to_have_attribute("href", f"https://example.com/c/{commit(18)}")
    assert phone.evaluate(zoom) == before and before[1] - before[0] < 10


@pytest.mark.parametrize("width", [360, 700, 1280])
def test_labels_keep_apart_at_every_zoom(page, site, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_net(page, (site / "index.html").as_uri())
    for _ in range(4):
        boxes = [label.bounding_box() for label in page.locator("#course .xtick text").all()]
        assert len(boxes) > 1 and all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes))
        page.get_by_role("button", name="Zoom in").click()


def test_a_rerun_moves_neither_a_points_url_nor_a_changes_date(page, user):
    lab = Lab(user.folder, user.folder / ".jitlap/history.db")
    lab.series([1] * 12 + [2] * 8)
    open_net(page, sites.report(user, lab, "index"))
    for key in ("ArrowRight", "ArrowLeft"):
        page.locator("#course").press(key)
    copied, date = page.url, page.locator("article time").text_content()
    lab.wait(100)
    lab.run(12, lab.case(2))
    sites.report(user, lab, "index")
    page.goto(copied)
    expect(page.locator("#point")).to_contain_text(commit(12)[:10])
    expect(page.locator("article time")).to_have_text(date)


def test_one_model_on_every_compiler_is_one_chart_with_a_url(page, site):
    page.goto((site / "compilers.html").as_uri())
    page.get_by_role("link", name="bert[batch=4]", exact=True).click()
    expect(page.locator("#legend a")).to_contain_text(["eager", "iree"])
    expect(page.locator("#point b")).to_contain_text([re.compile(r" [78]\.\d+ s"), re.compile(r" [34]\.\d+ s")])
    page.get_by_label("Add a series").focus()
    page.locator("#known option").first.wait_for(state="attached")
    page.get_by_label("Add a series").fill("net zen")
    page.keyboard.press("Enter")
    expect(page.locator("#legend a")).to_have_count(3)
    page.get_by_role("button", name=re.compile("Remove bert")).click()
    page.reload()
    expect(page.locator("#legend a")).to_have_text(["bert[batch=4] eager", "net"])


def test_imported_results_are_ranked_and_each_backend_is_followed_over_time(page, user):
    """`fast` halves its time at commit 5. A slow model joins at 7, and `fast` fails on one at 9."""
    rows = ["commit,time,case,workload,backend,metric,value,unit,status"]
    for at, (model, size), backend in itertools.product(
        range(10), [("a", 8), ("b", 16), ("c", 800)], ["eager", "fast"]
    ):
        start = f"{commit(at)},2026-01-{at + 1:02},{model}-{backend},{model},{backend}"
        if (at, model, backend) == (9, "b", "fast"):
            rows.append(f"{start},,,,failed")
        elif model != "c" or at >= 7:
            rows.append(f"{start},latency,{size / (1 if backend == 'eager' else 2 if at < 5 else 4)},ms,")
            rows += [f"{start},compile_time,{size},s,", f"{start},peak_memory,{size},MB,"]
    user.jitlap("import", user.write("old.csv", "\n".join(rows)))
    page.set_viewport_size({"width": 1280, "height": 2000})
    page.goto(sites.report(user, Lab(user.folder), "compilers"))
    expect(page.locator(".totals").first).to_contain_text(re.compile(r"1.00×.*4.00×"))

    expect(page.locator(".best").first).to_contain_text("4.00× (3.3")  # from the five points since its change

    def line(caption):
        chart = page.locator("figure", has_text=caption).locator(".chart")
        chart.locator(".main-svg").first.wait_for()
        return chart.evaluate("(chart) => chart.data.find(({ name }) => name === 'fast').y")

    assert line("mean speed-up") == pytest.approx([2] * 5 + [4] * 5)
    assert line("pass rate") == pytest.approx([100] * 9 + [66.67], abs=0.01)
    assert line("mean compile time") == pytest.approx([80] * 10) == line("mean peak memory")

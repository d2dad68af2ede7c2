"""The dashboard in Chromium, from files and from the server."""

import re
import shutil

import pytest
import records
import sites
from histories import Lab, commit
from playwright.sync_api import expect
from records import NASTY
from sites import PAGES

from jitlap.text.printable import printable_lines

pytestmark = pytest.mark.needs("chromium")


def test_the_first_page_says_what_is_broken_slower_or_quiet(page, site):
    page.goto((site / "index.html").as_uri())
    expect(page.locator("h1")).to_have_text(
        "✕ 1 wrong result in the newest run, 1 new failure, 1 open slowdown, 2 quiet runners"
    )
    slower = page.locator("article", has_text="slower")
    expect(slower.locator("h3 a")).to_have_attribute("href", f"https://example.com/c/{commit(20)}")
    expect(slower.locator(".figure b")).to_have_text(re.compile(r"\+(49|50)\.\d%"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_phone_and_shows_users_text_as_text(page, site, scheme):
    page.set_viewport_size({"width": 360, "height": 3000})
    page.emulate_media(color_scheme=scheme)
    (nasty,) = (path for path in site.glob("series/*.html") if "it was wrong" in path.read_text())
    for path in [*(site / f"{name}.html" for name in PAGES), nasty]:
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach((one) => { one.open = true })")
        if page.locator(".chart").count():
            page.locator(".chart .main-svg").first.wait_for()
        expect(page.locator("main")).to_contain_text("<script>window.owned=1</script>")
        assert page.evaluate("[document.documentElement.scrollWidth, window.owned]") == [360, None], path
        assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == scheme
        assert not page.locator("img[src=x], .chart a").count()


def test_filters_live_in_the_url(page, site):
    page.goto((site / "series.html").as_uri())
    page.keyboard.press("/")
    page.keyboard.type("net")
    page.get_by_label("State").select_option("slower")
    page.reload()
    assert page.url.endswith("?k=net&state=slower")
    expect(page.locator("li[data-item]:visible")).to_have_count(1)


def test_a_series_marks_its_change_and_zooms_and_links_by_keyboard_and_mouse(page, site):
    page.goto((site / "index.html").as_uri())
    page.get_by_role("link", name="net iree cpu").press("Enter")
    expect(page.locator("#course .annotation")).to_have_text(re.compile(r"▲ \+"))
    for key in ("ArrowLeft", "+"):
        page.locator("#course").press(key)
    page.reload()
    expect(page.locator("#point a").first).to_have_attribute("href", f"https://example.com/c/{commit(19)}")
    page.get_by_text("The points in view").click()
    expect(page.locator("#points tbody tr")).to_have_count(15)
    page.evaluate("scrollTo(0, 0)")
    box = page.locator("#course .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 50, steps=5)
    page.mouse.up()
    expect(page.locator("#points tbody tr")).to_have_count(6)
    page.locator("#point a").last.click()
    expect(page.locator("h1")).to_contain_text("cases ok")


def test_compilers_stand_side_by_side_with_a_curve_for_a_sweep(page, site):
    page.goto((site / "compilers.html").as_uri() + "?k=bert")
    expect(page.locator(".totals").first).to_contain_text(
        re.compile(r"over the 2 workloads that all pass\s*1.00×\s*(1.9|2.0)")
    )
    expect(page.locator(".chart.lines .legendtext")).to_have_text(["eager", "iree"])


def test_a_run_shows_its_text_image_and_log_and_a_replay_its_diff_side_by_side(page, site):
    page.goto((site / "runs/the-run.html").as_uri())
    assert page.locator("pre.text").text_content() == page.locator("pre.log").text_content() == printable_lines(NASTY)
    assert page.locator("img.generated").evaluate("(one) => one.naturalWidth") == 8
    page.goto((site / "runs/the-replay.html").as_uri())
    expect(page.locator(".diff tr", has=page.locator(".old")).locator("mark")).to_have_text(["2", "3"])


def test_a_real_ab_is_one_file_with_its_intervals_and_distributions(page, user, tmp_path_factory):
    alone = tmp_path_factory.mktemp("elsewhere") / "ab.html"
    sides = ("--base", "env.T=10.000", "--head", "env.T=20.000")
    user.jitlap("ab", "--command", "echo took $T ms", "--metric", "latency=took {} ms", *sides, "--html", alone)
    shutil.rmtree(user.folder / ".jitlap")
    page.goto(alone.as_uri())
    expect(page.locator("h1")).to_have_text("✕ 1 slower")
    assert float(page.locator(".forest circle").first.get_attribute("cx").rstrip("%")) > 90
    expect(page.locator(".chart .violinlayer .trace")).to_have_count(2)
    assert "took 20.000 ms" in page.locator("pre.log").last.text_content()


def test_the_servers_page_of_a_series_marks_its_change(page, site_server):
    (net,) = (
        case for case in site_server.get("/api/series?k=net").json()["cases"] if case["hardware"].startswith("Zen")
    )
    page.goto(f"{site_server.base_url}series/{net['id']}.html")
    expect(page.locator("#course .annotation")).to_have_count(1)


def test_a_phone_shows_every_cell_of_a_table_within_its_width(phone, site):
    for name in ("runs", "compilers", "compare", "runs/the-ab"):
        phone.goto((site / f"{name}.html").as_uri())
        expect(phone.locator("tbody .badge").first).to_be_visible()
        ends = phone.locator("tbody :is(td, th):visible, nav a").evaluate_all(
            "(cells) => cells.map((cell) => cell.getBoundingClientRect().right)"
        )
        assert max(ends) <= 360, name
    expect(phone.get_by_text("12.0 ms").first).to_be_visible()


@pytest.mark.parametrize(
    ("name", "words", "count"),
    [
        ("runs", commit(25), 1),
        ("runs", commit(25)[:12], 1),
        ("runs", "the-replay", 1),
        ("runs", "wrong", 3),
        ("changes", commit(20), 1),
        ("changes", commit(27)[:12], 1),
        ("changes", "wrong", 1),
        ("series", "wrong", 1),
        ("series", commit(20), 1),
        ("series", "Net xeon", 1),
    ],
)
def test_a_filter_finds_ids_statuses_and_hardware(page, site, name, words, count):
    page.goto((site / f"{name}.html").as_uri())
    page.get_by_role("searchbox").fill(words)
    expect(page.locator("[data-item]:visible")).to_have_count(count)


def test_an_improvement_is_not_open(page, user):
    lab = Lab(user.folder, user.folder / ".jitlap/history.db")
    for at in range(20):
        lab.run(at, lab.case(1 + (at > 9), "loses"), lab.case(2 - (at > 9), "gains"))
    page.goto(sites.report(user, lab, "changes") + "?state=open")
    expect(page.locator("[data-item]:visible [data-name]")).to_have_text(["loses iree cpu"])


def test_a_chosen_theme_outlasts_a_change_of_the_systems(page, site_server):
    page.emulate_media(color_scheme="light")
    page.goto(str(site_server.base_url))
    page.get_by_role("button", name="Dark").click()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    expect(page.locator("html")).to_have_class("dark")
    page.reload()
    expect(page.locator("html")).to_have_class("dark")


def test_a_missing_run_has_a_page_that_leads_on(browser, site_server):
    page = browser.new_page()
    assert page.goto(f"{site_server.base_url}runs/gone.html").status == 404
    expect(page.locator("h1")).to_contain_text("no such run")
    page.locator("main").get_by_role("link", name="runs").click()
    expect(page.locator("h1")).to_have_text("Runs")


def test_the_run_at_a_regression_says_what_got_slower(page, site):
    page.goto((site / "runs/run30.html").as_uri())
    expect(page.locator(".verdict.bad h1")).to_contain_text("1 case got slower here")
    expect(page.locator("article .what a")).to_have_text(["net iree cpu"])


def test_outliers_do_not_hide_a_slowdown_in_the_samples(page, user):
    record = records.ab({"net": "slower"})
    for side, level in (("base", 1), ("head", 1.42)):
        samples = [level * (1 + at / 1e4) for at in range(100)]
        record["cases"][0][side]["metrics"]["latency"] |= {"value": level, "samples": [[*samples, 60]]}
    user.jitlap("show", records.save(user, record), "--html", "ab.html")
    page.goto((user.folder / "ab.html").as_uri())
    page.locator(".chart .violinlayer .trace").first.wait_for()
    assert page.locator(".chart").evaluate("(chart) => chart.layout.xaxis.range[1]") < 1.6
    expect(page.locator("main")).to_contain_text("1 outlier off the chart (60.0 s)")


def test_a_profile_has_totals_by_op_and_shows_its_graphs(page, user):
    ops = user.jitlap("profile", "-w", "zoo.py:mixed", "-b", "numpy", "--html", "profile.html").case["ops"]
    page.goto((user.folder / "profile.html").as_uri())
    assert sorted(page.locator(".by-op [data-name]").all_text_contents()) == sorted({op["name"] for op in ops})
    expect(page.get_by_role("img", name="The graph as optimised")).to_be_visible()

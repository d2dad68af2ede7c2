"""The dashboard in Chromium, from files and from the server."""

import re
import shutil

import pytest
import sites
from histories import commit
from playwright.sync_api import expect, sync_playwright
from records import NASTY
from sites import PAGES

from jitlap.text.printable import printable_lines

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=60_000)  # a busy machine takes many seconds to load plotly


@pytest.fixture(scope="module")
def site(regular):
    return sites.write(regular)


@pytest.fixture(scope="module")
def server(regular, site):
    with sites.serving(regular) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        frugal = ["--disable-gpu", "--disable-software-rasterizer"]  # the charts are SVG
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*offline, *frugal])


@pytest.fixture
def page(browser):
    """It must meet no error, run none of the users' text, and ask no other machine for anything."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda one: re.match(r"file:|data:|http://127.0.0.1", one.url) or faults.append(one.url))
    yield page
    assert not faults and not page.evaluate("window.owned")
    page.close()


def test_the_first_page_says_what_is_broken_slower_or_quiet(page, site):
    page.goto((site / "index.html").as_uri())
    expect(page.locator("h1")).to_have_text("✕ 1 new failure, 1 open slowdown, 2 quiet runners")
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
        assert "<script>window.owned=1</script>" in page.locator("main").text_content(), path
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
    expect(page.locator(".chart .legendtext")).to_have_text(["eager", "iree"])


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


def test_the_servers_page_of_a_series_marks_its_change(page, server):
    (net,) = (case for case in server.get("/api/series?k=net").json()["cases"] if case["hardware"].startswith("Zen"))
    page.goto(f"{server.base_url}series/{net['id']}.html")
    expect(page.locator("#course .annotation")).to_have_count(1)

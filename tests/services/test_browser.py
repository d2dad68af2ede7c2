"""The dashboard in Chromium, from files and from the server."""

import json
import re
import shutil
import signal
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote, urlsplit

import httpx
import pytest
import records
from histories import Lab, commit
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from records import NASTY

from jitlap.analysis.trends.silent_runners import runners
from jitlap.analysis.trends.standings import standings
from jitlap.record.measurements import RunFacts
from jitlap.record.result import Result
from jitlap.text.printable import printable_lines

pytestmark = pytest.mark.needs("chromium")

PAGES = ["index", "changes", "compilers", "series", "runs", "runs/the-run", "runs/the-ab", "runs/the-replay"]


@pytest.fixture(scope="module")
def site(regular):
    """`net` slows at commit 20, the case with the nasty name breaks at 27, and one of two machines stops at 10."""
    lab = Lab(regular.folder, regular.folder / ".jitlap/history.db")
    for at in range(30):
        swept = [
            lab.case(
                time * batch,
                f"bert[batch={batch}] {name}",
                settings={"workload": "bert", "backend": name, "param.batch": batch},
            )
            for name, time in (("eager", 2), ("iree", 1))
            for batch in (1, 4)
        ]
        lab.run(at, lab.case(1.5 if at >= 20 else 1), lab.case("wrong" if at >= 27 else 1, NASTY), *swept)
        if at < 10:
            lab.run(at, lab.case(), host="two", cpu="Xeon")
    lab.store()
    home = ".jitlap/runs/the-run"
    regular.write(f"{home}/logs/1.log", NASTY)
    regular.write(f"{home}/artifacts/page.html", NASTY)
    Image.new("RGB", (8, 8)).save(regular.folder / home / "artifacts/image.png")
    (regular.folder / home / "artifacts/link.txt").symlink_to(regular.write("private.txt", "not for the web"))
    outside = [str(regular.folder / "private.txt"), f"{home}/artifacts/../../../../private.txt"]
    kept = [*(f"{home}/artifacts/{name}" for name in ("page.html", "image.png", "link.txt")), *outside]
    made = records.result(NASTY, output=NASTY, log=f"{home}/logs/1.log", artifacts=kept)
    old = {"started": "2026-01-02T00:00:00Z", "finished": "2026-01-02T00:00:00Z", "suite": NASTY}
    for record in (records.run(made), records.ab({NASTY: "slower", "calm": "same"}), records.replay([NASTY], NASTY)):
        records.save(regular, record | old)
    regular.jitlap("sync")
    assert regular.jitlap("report", "-o", "site", "--commit-url", "https://example.com/c/{}").status == 0
    return regular.folder / "site"


@pytest.fixture(scope="module")
def server(regular, site):
    process = regular.start("serve", "--port", "0", "--json", "-")
    with httpx.Client(base_url=json.loads(process.stdout.readline())["url"], trust_env=False) as client:
        yield client
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 0


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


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


def test_no_link_leads_nowhere_and_no_file_is_a_page_or_from_outside_its_run(site):
    for path in site.rglob("*.html"):
        for link in re.findall(r'(?:href|src)="(?!https?:|data:|#)([^"]+)"', path.read_text()):
            assert (path.parent / unquote(urlsplit(link).path)).exists(), (path, link)
    assert sorted(path.suffix for path in site.glob("files/*/*")) == [".bin", ".bin", ".txt"]
    assert not any(b"not for the web" in path.read_bytes() for path in site.rglob("*") if path.is_file())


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


def test_the_server_shows_the_same_pages_and_answers_in_json(page, server):
    (net,) = (one for one in server.get("/api/series?k=net").json()["cases"] if one["hardware"].startswith("Zen"))
    found = server.get(f"/api/series/{net['id']}").json()
    assert len(found["series"][0]["points"]) == 30 and found["changes"][0]["commit"] == commit(20)
    assert server.get("/api/overview").json()["slowdowns"] == found["changes"]
    assert server.get("/api/runs/the-ab").json()["comparisons"][0]["case"] == NASTY
    assert server.get("/api/compilers").json()["tables"][0]["baseline"] == "eager"
    assert [server.get(f"/{name}.html").status_code for name in PAGES] == [200] * len(PAGES)
    page.goto(f"{server.base_url}series/{net['id']}.html")
    expect(page.locator("#course .annotation")).to_have_count(1)


def test_the_server_only_reads_and_gives_out_nothing_else(server):
    links = re.findall(r'href="\.\.(/files/[^"]+)"', server.get("/runs/the-run.html").text)
    kinds = sorted(server.get(link).headers["content-type"].partition(";")[0] for link in links)
    assert kinds == ["application/octet-stream", "text/plain"]
    for path in (
        "private.txt",
        "files/the-run/..%2F..%2F..%2Fprivate.txt",
        "assets/..%2Fserver.py",
        "base.html",
        "api/runs/no",
    ):
        assert server.get(f"/{path}").status_code == 404
    assert [server.request(method, "/api/runs").status_code for method in ("POST", "PUT", "DELETE")] == [405] * 3
    assert server.get("/api/runs", headers={"Host": "elsewhere.test"}).status_code == 400


def test_the_server_sees_a_new_run_at_once(regular, server):
    before = len(server.get("/api/runs").json()["runs"])
    made = regular.run("--command", "true").json
    assert [one["id"] for one in server.get("/api/runs").json()["runs"][:-before]] == [made["id"]]


def test_a_new_report_replaces_its_own_files_and_no_others(user):
    user.run("--command", "true")
    mine = user.write("site/index.html", "mine")
    assert (user.jitlap("report", "-o", "site").status, mine.read_text()) == (2, "mine")
    mine.rename(user.folder / "site/CNAME")
    user.jitlap("report", "-o", "site")
    shutil.rmtree(user.folder / ".jitlap")
    newer = user.run("--command", "true").json["id"]
    user.jitlap("report", "-o", "site")
    assert [path.stem for path in user.folder.glob("site/runs/*")] == [newer] and (user.folder / "site/CNAME").exists()


def test_a_compiler_that_is_gone_does_not_leave_the_first_page_green(user):
    lab = Lab(user.folder, user.folder / ".jitlap/history.db")
    lab.series([1] * 10 + ["unavailable"])
    lab.store()
    user.jitlap("report", "-o", "site")
    assert "now unavailable" in (user.folder / "site/index.html").read_text()
    assert "100%" not in (user.folder / "site/compilers.html").read_text()


def test_means_are_over_what_all_pass_and_a_wrong_answer_has_no_speed():
    cells = {"eager": (4, 8, 1), "iree": (2, 1, "wrong"), "jax": ("unavailable",) * 3}
    results = [
        records.result(work, *([0, one] if isinstance(one, str) else [one]), settings={"backend": name})
        for name, own in cells.items()
        for work, one in zip("abc", own, strict=True)
    ]
    (table,) = standings(map(Result.model_validate, results), "Zen")
    assert [(one.passed, one.tried, one.speed_up) for one in table.backends] == [
        (3, 3, 1),
        (2, 3, pytest.approx(4)),
        (0, 0, None),
    ]
    assert [one.in_means for one in table.workloads] == [True, True, False]


@pytest.mark.parametrize(
    ("days", "silence", "state"),
    [
        (range(20), 1.2, "active"),
        (range(20), 2, "quiet"),
        ([at / 48 for at in range(100)], 2, "quiet"),
        ([d for d in range(26) if d % 7 < 5], 3.2, "active"),
    ],
)
@pytest.mark.parametrize("host", ["box", "fv-{}"])
def test_a_runner_is_quiet_by_its_own_rhythm(days, silence, state, host):
    start = datetime(2026, 1, 5, tzinfo=UTC)
    facts = [
        RunFacts("", start + timedelta(day), None, None, False, None, host.format(day), "Zen", 2, None, {}, None)
        for day in days
    ]
    assert [one.state for one in runners(facts, facts[-1].time + timedelta(silence))] == [state]

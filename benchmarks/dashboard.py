"""Times `jitlap report` on 2,000 series of 500 commits beside `jitlap changes`, and its pages in Chromium."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from side_by_side import command_cost, write_history

SERIES, COMMITS = 2000, 500
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]


def series():
    """A tenth of them step once."""
    random = np.random.default_rng(0)
    values = 0.01 * np.exp(random.normal(0, 0.01, (SERIES, COMMITS)))
    for row in values[::10]:
        row[random.integers(20, COMMITS - 20) :] *= 1.1
    return values


def until_usable(browser, path, ready):
    seconds = []
    for _ in range(5):
        page, start = browser.new_page(), time.perf_counter()
        page.goto(path.as_uri())
        page.locator(ready).first.wait_for()
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        seconds.append(time.perf_counter() - start)
        page.close()
    return statistics.median(seconds)


def main():
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        db, site = ("--db", folder / "history.db"), folder / "site"
        command_cost("import", write_history(folder / "history.csv", series()), *db)
        finding, _ = command_cost("changes", *db)
        building, memory = command_cost("report", "-o", site, *db)
        size = sum(path.stat().st_size for path in site.rglob("*") if path.is_file())
        print(f"report: {building:.1f} s, {building / finding:.2f} times `changes`, {memory / 1e6:.0f} MB of memory")
        print(f"the site: {size / 1e6:.0f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        (folder / "empty.html").write_text("<p>.")
        for path, ready in [
            (folder / "empty.html", "p"),
            (site / "index.html", "#theme"),
            (site / "series.html", "form.filters"),
            (site / "compare.html", "#answer tbody tr"),
            (next(site.glob("series/*.html")), "#course .point"),
        ]:
            print(f"{path.relative_to(folder)}: {until_usable(browser, path, ready):.2f} s")


if __name__ == "__main__":
    main()

"""Fixtures for the tests that open pages."""

import contextlib
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)  # a busy machine takes many seconds to load plotly


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        frugal = ["--disable-gpu", "--disable-software-rasterizer"]  # the charts are SVG
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*offline, *frugal])


@contextlib.contextmanager
def _watched(page):
    """It must meet no error, run none of the users' text, and ask no other machine for anything."""
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda one: re.match(r"file:|data:|http://127.0.0.1", one.url) or faults.append(one.url))
    yield page
    assert not faults and not page.evaluate("window.owned")
    page.close()


@pytest.fixture
def page(browser):
    with _watched(browser.new_page()) as page:
        yield page


@pytest.fixture
def phone(browser):
    with _watched(browser.new_page(viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)) as page:
        yield page

"""The dashboard as files and from the server."""

import re
import shutil
from urllib.parse import unquote, urlsplit

from histories import Lab, commit
from records import NASTY
from sites import PAGES


def test_no_link_leads_nowhere(site):
    for path in site.rglob("*.html"):
        for link in re.findall(r'(?:href|src)="(?!https?:|data:|#)([^"]+)"', path.read_text()):
            assert (path.parent / unquote(urlsplit(link).path)).exists(), (path, link)


def test_no_file_is_a_page_or_from_outside_its_run(site):
    assert sorted(path.suffix for path in site.glob("files/*/*")) == [".bin", ".bin", ".txt"]
    assert not any(b"not for the web" in path.read_bytes() for path in site.rglob("*") if path.is_file())


def test_the_server_answers_in_json(site_server):
    (net,) = (one for one in site_server.get("/api/series?k=net").json()["cases"] if one["hardware"].startswith("Zen"))
    found = site_server.get(f"/api/series/{net['id']}").json()
    assert len(found["series"][0]["points"]) == 30 and found["changes"][0]["commit"] == commit(20)
    assert site_server.get("/api/overview").json()["slowdowns"] == found["changes"]
    assert site_server.get("/api/runs/the-ab").json()["comparisons"][0]["case"] == NASTY
    assert site_server.get("/api/compilers").json()["tables"][0]["baseline"] == "eager"


def test_the_server_has_every_page(site_server):
    assert [site_server.get(f"/{name}.html").status_code for name in PAGES] == [200] * len(PAGES)


def test_the_server_gives_out_only_the_files_of_runs(site_server):
    links = re.findall(r'href="\.\.(/files/[^"]+)"', site_server.get("/runs/the-run.html").text)
    kinds = sorted(site_server.get(link).headers["content-type"].partition(";")[0] for link in links)
    assert kinds == ["application/octet-stream", "text/plain"]
    for path in (
        "private.txt",
        "files/the-run/..%2F..%2F..%2Fprivate.txt",
        "assets/..%2Fserver.py",
        "base.html",
        "api/runs/no",
    ):
        assert site_server.get(f"/{path}").status_code == 404


def test_the_server_only_reads(site_server):
    assert [site_server.request(method, "/api/runs").status_code for method in ("POST", "PUT", "DELETE")] == [405] * 3


def test_the_server_refuses_another_hosts_name(site_server):
    assert site_server.get("/api/runs", headers={"Host": "elsewhere.test"}).status_code == 400


def test_the_server_sees_a_new_run_at_once(regular, site_server):
    before = len(site_server.get("/api/runs").json()["runs"])
    made = regular.run("--command", "true").json
    assert [one["id"] for one in site_server.get("/api/runs").json()["runs"][:-before]] == [made["id"]]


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

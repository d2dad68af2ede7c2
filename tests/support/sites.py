"""A dashboard with something of everything on it."""

import contextlib
import json
import signal

import httpx
import records
from histories import Lab
from PIL import Image
from records import NASTY
from waiting import until

PAGES = ["index", "changes", "compare", "compilers", "series", "runs", "runs/the-run", "runs/the-ab", "runs/the-replay"]


def write(user):
    """`net` slows at commit 20, the case with the nasty name breaks at 27, and one of two machines stops at 10."""
    lab = Lab(user.folder, user.folder / ".jitlap/history.db")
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
    user.write(f"{home}/logs/1.log", NASTY)
    user.write(f"{home}/artifacts/page.html", NASTY)
    Image.new("RGB", (8, 8)).save(user.folder / home / "artifacts/image.png")
    (user.folder / home / "artifacts/link.txt").symlink_to(user.write("private.txt", "not for the web"))
    outside = [str(user.folder / "private.txt"), f"{home}/artifacts/../../../../private.txt"]
    kept = [*(f"{home}/artifacts/{name}" for name in ("page.html", "image.png", "link.txt")), *outside]
    made = records.result(NASTY, output=NASTY, log=f"{home}/logs/1.log", artifacts=kept)
    old = {"started": "2026-01-02T00:00:00Z", "finished": "2026-01-02T00:00:00Z", "suite": NASTY}
    for record in (records.run(made), records.ab({NASTY: "slower", "calm": "same"}), records.replay([NASTY], NASTY)):
        records.save(user, record | old)
    user.jitlap("sync")
    assert user.jitlap("report", "-o", "site", "--commit-url", "https://example.com/c/{}").status == 0
    return user.folder / "site"


def report(user, lab, page):
    """The address of one page of this lab's dashboard."""
    lab.store()
    assert user.jitlap("report", "-o", "site").status == 0
    return (user.folder / "site" / f"{page}.html").as_uri()


@contextlib.contextmanager
def serving(user):
    with user.fork("serve", "--port", "0", "--json", "-") as process:
        until(lambda: process.out.endswith("\n"))
        with httpx.Client(base_url=json.loads(process.out)["url"], trust_env=False) as client:
            yield client
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 0

"""The two sides of a command run at once, in slices, only where that is safe."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="slices need /proc")

WORK = """
import fcntl, os, socket, sys, time
def work(seconds):
    while time.process_time() < seconds:
        pass
start = time.time()
{}
print("ran from", start, "to", time.time())
"""


def ab(user, code, head="0"):
    user.write("script.py", WORK.format(code))
    sides = ("--base", "env.MORE=0", "--head", f"env.MORE={head}")
    done = user.jitlap("ab", "--command", "{python} script.py", *sides, "--budget", "1ms", "--margin", "50%")
    assert done.comparison()["verdict"] != "broken"
    spans = [user.log(done.sides[side]).rpartition("ran from")[2].split()[:3:2] for side in ("base", "head")]
    return done, max(float(span[0]) for span in spans) < min(float(span[1]) for span in spans)


def test_sides_overlap_and_each_is_timed_by_its_own_slices_with_its_sleep_in_full(user):
    done, overlap = ab(user, "work(0.3); time.sleep(float(os.environ['MORE'])); work(0.6)", head="0.04")
    assert overlap, done.sides["notes"]
    assert done.sides["base"]["metrics"]["latency"]["value"] >= 0.6
    assert done.sides["head"]["metrics"]["latency"]["value"] >= 0.64


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("open('config', 'w').write('x'); work(0.15)", "may write files"),
        ("time.sleep(0.3)", "waits for much of its time"),
        ("pair = socket.socketpair(); work(0.15)", "uses a socket"),
        ("\nwhile time.time() < start + 0.5: pass", "run by the clock"),
        (
            "fcntl.flock(own := open(__file__), fcntl.LOCK_EX | fcntl.LOCK_NB); work(0.15)",
            "failed beside",
        ),
    ],
)
def test_a_command_that_slices_could_harm_takes_turns_by_process(user, code, why):
    done, overlap = ab(user, code)
    assert not overlap and why in done.sides["notes"][0]

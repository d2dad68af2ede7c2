"""A case beside other work."""

import os
import subprocess
import sys


def test_a_busy_machine_gets_a_warning(user):
    neighbours = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())]
    try:
        result = user.run("-w", "zoo.py:mixed", "-b", "numpy", "--set", "threads=1", "--budget", "1").ok()
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()
    assert any("the machine was busy" in warning for warning in result["warnings"])

"""What a backend tells of its device, from the worker to a verdict."""

import os
import sys

BACKEND = """
import jitlap
from numpy_backend import NumPy

class Clocked(NumPy):
    def describe_device(self):
        return jitlap.Device("pretended", is_emulated=True)

    def device_seconds(self, stage, call):
        return 0.001 * float(self.options["cost"])

    def device_memory(self):
        return 10**9 * int(self.options["cost"])
"""


def test_ab_gives_the_devices_time_and_memory_a_verdict(user):
    site = user.write("site/clocked.py", BACKEND).parent
    user.write("site/clocked-1.dist-info/METADATA", "Name: clocked\nVersion: 1\n")
    user.write("site/clocked-1.dist-info/entry_points.txt", "[jitlap.backends]\nclocked = clocked:Clocked\n")
    sides = ("--base", "opt.cost=1", "--base", "opt.pause=0.001", "--head", "opt.cost=2", "--head", "opt.pause=0.005")
    env = {"PYTHONPATH": os.pathsep.join([str(site), os.environ["PYTHONPATH"]])}
    done = user.jitlap("ab", "-w", "dense.onnx", "-b", "clocked", *sides, env=env, python=sys.executable)
    for metric in ("device_time", "device_memory"):
        row = done.comparison(metric)
        assert (row["verdict"], round(row["ratio"], 6), row["primary"]) == ("slower", 2, False)

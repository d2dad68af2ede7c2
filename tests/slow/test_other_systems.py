"""The main process, with what only Linux has taken away."""

import json
import os
import subprocess
import sys

import pytest

AS_ON_A_MAC = """
import builtins, io, os, sys
import numpy, psutil, pynvml, scipy.special, sqlalchemy, sysconfig
sysconfig.get_config_vars()
sys.platform = "darwin"
for name in [name for name in dir(os) if name.startswith("sched_")]:
    delattr(os, name)
def refuse(event, arguments):
    is_ours = event == "open" and "psutil" not in sys._getframe(1).f_code.co_filename
    if is_ours and str(arguments[0]).startswith(("/proc", "/sys")):
        raise FileNotFoundError(2, "No such file or directory")
sys.addaudithook(refuse)
from jitlap.cli.main import main
main()
"""


@pytest.mark.parametrize("job", ["run", "ab"])
def test_the_main_process_needs_nothing_that_only_linux_has(user, job):
    line = [job, "--command", "echo took 1.000 ms", "--metric", "latency=took {} ms", "--html", "a.html", "--json", "-"]
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_A_MAC, "--debug", *line], cwd=user.folder, env=os.environ, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["machine"]["os"].startswith("macOS")

"""`jitlap.run` takes a function that builds the model, wherever that was written."""

import json
import subprocess
import sys

START = """
import json, torch, jitlap
def run(*functions, **options):
    done = jitlap.run(workloads=list(functions), budget="10ms", only_time=True, **options)
    print(json.dumps([[one.case.split()[0], one.status, one.weight_bytes] for one in done.results]))
"""

SCRIPT = """
from neighbour import layer

class Net(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = layer(width)
    def forward(self, x):
        return self.layer(x).tanh()

def build(width=4):
    return Net(width), (torch.randn(2, width),)

run(build, backends="onnxruntime", settings={"param.width": [4, 8]})
"""

CELLS = """
def build():
    return torch.nn.Linear(width, 1, bias=False), (torch.randn(2, width),)
for width in (4, 8):
    run(build)
live = torch.nn.Linear(3, 1, bias=False)
run(lambda: (live, (torch.randn(2, 3),)))
"""


def printed(user, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=user.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def test_a_script_with_no_main_guard_runs_once_and_its_function_takes_params(user):
    user.write("tools/neighbour.py", "import torch\ndef layer(width): return torch.nn.Linear(width, 1, bias=False)\n")
    (results,) = printed(user, user.write("tools/script.py", START + SCRIPT))
    assert [(name.rpartition(":")[2], status, size) for name, status, size in results] == [
        ("build[width=4]", "ok", 16),
        ("build[width=8]", "ok", 32),
    ]


def test_a_function_with_no_file_is_measured_as_it_is_at_each_call(user):
    results = [result[1:] for (result,) in printed(user, "-c", START + CELLS)]
    assert results == [["ok", 16], ["ok", 32], ["ok", 12]]


def test_a_function_from_a_module_is_the_same_case_as_on_the_command_line(user):
    ((result,),) = printed(user, "-c", f"{START}\nimport zoo\nrun(zoo.mlp)")
    assert result[:2] == [user.jitlap("list", "-w", "zoo.py:mlp").json["cases"][0]["case"].split()[0], "ok"]


def test_a_jax_function_with_no_file_goes_to_jax(user):
    code = "import jax, jitlap\nbuild = lambda: (jax.nn.gelu, (jax.random.normal(jax.random.key(0), (8, 8)),))\n"
    code += "print(jitlap.run(workloads=build, budget='10ms', only_time=True).results[0].model_dump_json())"
    (result,) = printed(user, "-c", code)
    assert (result["status"], result["settings"]["backend"]) == ("ok", "jax")

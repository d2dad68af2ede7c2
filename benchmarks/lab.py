"""What two one-core slots gain over one, and what a cluster adds to each case."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from side_by_side import command_cost

import jitlap

WORK = "{python} -c 'sum(range(40_000_000))' {param.n}"


def axis(count):
    return "--set", f"param.n={','.join(map(str, range(count)))}"


def slots():
    """Both are whole commands. The models' time is mostly a fixed budget, and the commands' a fixed amount of work."""
    models = ("-w", "encoder", "-b", "onnxruntime", "--set", "param.seq=60,61,62,63,64,65,66,67")
    command_cost("run", *models, "--budget", "50ms", "--slots", "2")
    first = sorted(os.sched_getaffinity(0))[0]
    for name, cases in (("16 commands", ("--command", WORK, *axis(16))), ("8 models", models)):
        times = [
            [command_cost("run", *cases, "--slots", given)[0] for given in (f"cpu:{first}", "2")] for _ in range(3)
        ]
        ratios = sorted(serial / parallel for serial, parallel in times)
        spread = f"{ratios[0]:.2f} to {ratios[2]:.2f}"
        print(f"{name}: {times[0][0]:.1f} s on one slot, and {ratios[1]:.2f} times faster on two ({spread})")


@contextlib.contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "jitlap", *arguments, "--json", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


def each_case(count, **where):
    """The seconds of the whole run, and of this process's CPU, over its cases."""
    start, used = time.perf_counter(), time.process_time()
    record = jitlap.run(settings={"command": "true {param.n}", "param.n": range(count)}, **where)
    assert {result.status for result in record.results} == {"unchecked"}
    return (time.perf_counter() - start) / count, (time.process_time() - used) / count


def dispatch(counts):
    """With one agent of one slot, so that nothing is hidden by running side by side."""
    jitlap.make_certificates("keys")
    with (
        started("scheduler", "127.0.0.1:0", "--tls", "keys/scheduler.pem") as told,
        started("agent", told["address"], "--tls", "keys/agent.pem"),
    ):
        for count in counts:
            before, (there, cpu) = each_case(250)[0], each_case(count, cluster=told["address"], tls="keys/client.pem")
            here = statistics.fmean([before, each_case(250)[0]])
            print(
                f"{count:,} cases: {1000 * there:.0f} ms each, {there / here:.2f} times the {1000 * here:.0f} ms here, "
                f"so {1000 * (there - here):.0f} ms are added. The client's CPU: {1000 * cpu:.1f} ms each"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--no-slots", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if not options.no_slots:
            slots()
        dispatch(options.cases)


if __name__ == "__main__":
    main()

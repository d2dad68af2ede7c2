"""Records of any size and any text, made without measuring."""

import json

NASTY = (
    "<script>window.owned=1</script><img src=x onerror='window.owned=1'> @octocat #12 | a`b``` [x](http://e.test) "
    "\\| &amp; ]]> <!-- {{7*7}} %0A ##[error]x \x1b[31m \x00\n::error::forged\r\n</details>"
)


def result(case, latency=0.01, status="ok", **more):
    settings = {"workload": case, "backend": "iree", "device": "cpu", "threads": 2} | more.pop("settings", {})
    metric = {"value": latency, "unit": "s", "samples": [[latency * 0.99, latency, latency * 1.01]]}
    found = {"metrics": {"latency": metric}} if status == "ok" else {"reason": f"it is {status}"}
    return {"case": case, "settings": settings, "status": status} | found | more


def header(kind, **more):
    source = {"commit": "a" * 40, "branch": "topic"}
    told = {"id": f"the-{kind}", "started": "2026-03-01T00:00:00Z", "jitlap": "1", "suite": "nightly", "source": source}
    return {"format": 1, "kind": kind, "machine": {"cpu": "Zen"}, "reproduce": f"jitlap {kind} all.yaml"} | told | more


def run(*results, **more):
    return header("run", results=results, **more)


def ab(verdicts, **more):
    ratios = {"slower": 1.2, "faster": 0.8, "same": 1.0, "unsure": 1.02}
    cases = [
        {"case": case, "base": result(case), "head": result(case, 0.01 * ratios[v])} for case, v in verdicts.items()
    ]
    rows = [
        {"case": case, "metric": "latency", "verdict": verdict, "margin": 0.02, "pairs": 5}
        | {"ratio": ratios[verdict], "low": ratios[verdict] - 0.01, "high": ratios[verdict] + 0.01}
        | ({"reproduce": f"jitlap ab -k {case}"} if verdict == "slower" else {})
        for case, verdict in verdicts.items()
    ]
    return header("ab", base={"git": "main"}, head={}, error_rate=0.01, cases=cases, comparisons=rows, **more)


def replay(cases=("net",), line="x = 1;", **more):
    diff = f"--- base/k\n+++ head/k\n@@ -1,2 +1,2 @@\n void k() {{\n-float a = b * 2;\n+float a = b * 3;\n+{line}\n"
    change = {"base": "k", "head": line, "kind": "kernel", "base_launches": 1, "head_launches": 1, "diff": diff}
    found = [{"case": case, "verdict": "changed", "changed": [change], "head": result(case)} for case in cases]
    return header("replay", base={}, head={}, cases=found, **more)


def save(user, record):
    """As the folder of a run."""
    return user.write(f".jitlap/runs/{record['id']}/run.json", json.dumps(record))

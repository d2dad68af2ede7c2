"""Writes the folder VERSION beside it, with this version of jitlap. Run it once for each release."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jitlap

SUITE = """\
name: kept
sizes: [quick, full]
pass_env: [LAB_*]
defaults: {timeout: 5m}
matrix:
  workload: dense.onnx
  backend: [onnxruntime, iree]
  threads: {quick: 1, full: [1, 2]}
  include:
    - {backend: iree, opt.iree-llvmcpu-target-cpu: generic}
cases:
  - {name: script, command: cat time.txt, metric.latency: 'took {} ms', expect: took}
  - {name: broken, command: exit 3}
known_failures:
  - {match: {name: broken}, status: failed, reason: it is meant to}
"""


def main():
    sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
    import onnx_files
    from users import User

    target = Path(__file__).parent / jitlap.__version__
    target.mkdir()
    with tempfile.TemporaryDirectory(prefix="lab-") as scratch:
        (folder := Path(scratch, "project")).mkdir()
        os.environ["JITLAP_CACHE"] = f"{scratch}/cache"
        user, store = User(folder), ("--artifacts", "store")
        for model in folder.glob("*.py"):
            model.unlink()
        onnx_files.dense(folder / "dense.onnx")
        user.commit(
            "start", {"suite.yaml": SUITE, "time.txt": "took 10.000 ms\n", ".gitignore": "answer.json\nstore\n"}
        )
        user.run("suite.yaml", "--budget", "1ms", *store)
        user.jitlap("replay", "suite.yaml", "-k", "onnxruntime", "--save", "main", *store)
        user.jitlap("profile", "suite.yaml", "-k", "onnxruntime")
        user.jitlap("reduce", "suite.yaml", "-k", "onnxruntime")
        for at in range(1, 16):
            user.commit(f"change {at}", {"time.txt": f"took {10 if at < 8 else 20}.00{at % 3} ms\n"})
            user.run("suite.yaml", "-k", "script")
        (change,) = user.jitlap("changes", "--metric", "latency").json["changes"]
        user.jitlap("changes", "--accept", change["id"], "--note", "on purpose")
        user.jitlap("ab", "suite.yaml", "-k", "script", "--base", "git=HEAD~10")
        user.jitlap("bisect", "suite.yaml", "-k", "script", "--good", "HEAD~9", "--bad", "HEAD~7")
        user.jitlap("pack", "suite.yaml", "-k", "onnx", "-k", "script", "-o", "kept.tar.zst")
        (folder / "answer.json").unlink()
        kept = [path.name for path in folder.iterdir() if path.name != ".git"]
        subprocess.run(
            ["tar", "--owner=0", "--group=0", "-cJf", target / "project.tar.xz", *sorted(kept)], cwd=folder, check=True
        )


if __name__ == "__main__":
    main()

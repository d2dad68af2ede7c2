"""Kills and odd paths, with the real builder and real compilers."""

import onnx_files
import psutil
from users import User
from waiting import until


def test_a_run_that_is_killed_at_each_stage_in_turn_leaves_no_process_and_ends_whole(user):
    stages = [
        "starting the compiler",
        "building the model",
        "exporting",
        "compiling",
        "running the timed",
        "running the check",
    ]
    flags = ("run", "-w", "zoo.py:mlp", "-b", "onnxruntime", "--budget", "300ms")
    for stage in stages:
        for log in user.folder.glob(".jitlap/runs/*/logs/*"):
            log.unlink()
        with user.cold.fork(*flags, env={"JITLAP_CACHE": "cache"}) as process:
            logs = lambda: "".join(path.read_text() for path in user.folder.glob(".jitlap/runs/*/logs/*"))  # noqa: E731
            until(lambda: f"[jitlap] {stage}" in logs(), pause=0.001)  # noqa: B023
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        assert not psutil.wait_procs(family, 20)[1] or all(
            left.status() == "zombie" for left in psutil.wait_procs(family, 0)[1]
        )
        flags = ("run", "--resume")
        if not user.jitlap("show").json["pending"]:  # the last stage is so short that it may have ended
            break
    else:
        assert user.jitlap(*flags, env={"JITLAP_CACHE": "cache"}).ok()
    assert user.jitlap("show").ok() and not list(user.folder.glob("cache/bundles/partial-*"))


def test_paths_may_have_spaces_and_accents(tmp_path):
    (folder := tmp_path / "mes données" / "é x").mkdir(parents=True)
    user, odd = User(folder), {"JITLAP_CACHE": str(folder / "ca ché"), "TMPDIR": str(folder), "LC_ALL": "C"}
    onnx_files.dense(folder / "mon modèle.onnx")
    done = user.run("-w", "mon modèle.onnx", "-b", "onnxruntime,openvino,iree", "--html", "ré sultat.html", env=odd)
    assert [one["reason"] for one in done.results] == [None] * 3
    assert "[jitlap] mon modèle.onnx" in (folder / "ré sultat.html").read_text()

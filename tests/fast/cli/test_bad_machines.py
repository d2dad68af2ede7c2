"""Machines on which things go wrong. `User` fails any command that shows a traceback."""

import functools
import os
import random
import resource
import shutil
import subprocess
import sys

import pytest
import tiny

import jitlap


def no_file_over(size):
    """As a full disk does, this fails a write halfway."""
    return {"prepare": functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))}


def test_a_write_that_fails_names_its_file_and_the_run_resumes_with_all_that_it_had(user):
    flags = ("--command", "echo >> ran; test {param.n} = 1 || seq 100000", "--set", "param.n=1,2")
    cut = user.cold.run(*flags, **no_file_over(100_000))
    assert cut.status == 3 and ".log: File too large. Free some space" in cut.err and "jitlap run --resume 2" in cut.err
    assert len(user.jitlap("run", "--resume").results) == 2 and (user.folder / "ran").read_text() == "\n" * 3


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (("report", "-o", "site"), "site/"),
        (("show", "--html", "a.html"), "a.html"),
        (("pack", "--command", "true noise.bin", "-o", "a.tar.zst"), "a.tar.zst"),
    ],
)
def test_an_output_that_does_not_fit_is_named_and_its_old_content_stays(user, command, file):
    user.run("--command", "true")
    (user.folder / "noise.bin").write_bytes(random.Random(0).randbytes(500_000))
    old = [user.write(name, "old") for name in ("a.html", "a.tar.zst")]
    done = user.cold.jitlap(*command, **no_file_over(200_000))
    assert done.status == 3 and file in done.err and "--resume" not in done.err
    assert [path.read_text() for path in old] == ["old", "old"]


def test_a_full_cache_is_no_finding_about_the_compiler(user):
    user.write("full.py", "import errno, os\ndef build(): raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))")
    done = user.run("-w", "full.py:build", "-b", "numpy")
    assert done.status == 3 and "a disk filled up while building the model" in done.result()["reason"]


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({}, "Run from another folder"),
        ({"JITLAP_CACHE": ".jitlap/c"}, "Set JITLAP_CACHE"),
        ({"JITLAP_LOCKS": ".jitlap/l"}, "Set JITLAP_LOCKS"),
    ],
)
def test_a_folder_that_cannot_be_written_is_refused_before_anything_runs(user, env, said):
    user.write(".jitlap", "a file, which not even root can write into")
    done = user.run("--command", "touch ran", env=env)
    assert done.status == 2 and said in done.err and not (user.folder / "ran").exists()


def test_a_history_in_a_folder_that_may_only_be_read_is_read_without_writing_there(user, monkeypatch):
    user.run("--command", "true", "--db", "a b#é/history.db")
    monkeypatch.setattr(os, "access", lambda *_: False)
    os.utime(folder := user.folder / "a b#é", (0, 0))
    assert len(jitlap.history(db=folder / "history.db").runs) == 1 and folder.stat().st_mtime == 0


def test_a_cache_in_which_every_file_is_garbled_is_made_again(user):
    user.run(*tiny.DENSE, env=(own := {"JITLAP_CACHE": "cache"}))
    for path in (path for path in user.folder.glob("cache/**/*") if path.is_file()):
        path.write_bytes(b"\xff" * path.stat().st_size)
    assert user.run(*tiny.DENSE, env=own).ok()


def test_without_git_all_works_that_names_no_commit(user):
    (user.folder / "bin").mkdir()
    (user.folder / "bin/bash").symlink_to(shutil.which("bash"))
    bare, case = {"PATH": str(user.folder / "bin")}, ("--command", "true")
    init = ("init", "--github", "--requirement", "@ git+https://example.com/jitlap")
    commands = [("run", *case), ("changes",), ("report",), ("pack", *case), init]
    assert [user.jitlap(*command, env=bare).status for command in commands] == [0] * len(commands)
    assert "with git installed" in user.jitlap("ab", *case, "--base", "git=main", env=bare).err


def test_a_working_directory_that_is_gone_is_named(user):
    gone = subprocess.run(
        ["sh", "-c", f"mkdir x; cd x; rmdir ../x; {sys.executable} -m jitlap run --command true"],
        cwd=user.folder,
        capture_output=True,
        text=True,
    )
    assert (gone.returncode, gone.stderr) == (
        3,
        "error: the working directory has been removed. Go to another folder\n",
    )

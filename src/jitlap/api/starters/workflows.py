"""Writes the workflows that run jitlap on GitHub Actions."""

import contextlib
import importlib.metadata
import json
import os
import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import jinja2

from jitlap.api.starters.init import init, template, writing
from jitlap.errors import InputError
from jitlap.pipeline.choice import Names, choose, listed
from jitlap.store.files import write_whole
from jitlap.vcs import git, source

_WORKFLOWS = ("pull-request", "forks", "main", "dashboard")


def init_github(
    suite: str | os.PathLike[str] = "suite.yaml",
    *,
    runner: Names = (),
    tag: str = source.TAG,
    replay: bool = True,
    pages: bool = False,
    requirement: str | None = None,
    force: bool = False,
) -> list[Path]:
    """Writes four workflows and their action under `.github/`, and a starter `suite` if there is none.

    `runner` has the labels of self-hosted runners. Without `replay`, no kernels are compared. With `pages`, the
    dashboard is published on GitHub Pages. `requirement` says where pip gets jitlap, as in `@ git+URL`, and is by
    default where this copy came from. A file that differs is replaced only with `force`.
    """
    try:
        top = git.top()
    except ValueError:
        top = Path.cwd().resolve()
    path = Path(suite).resolve()
    if not path.is_relative_to(top):
        raise InputError(f"{suite}: is outside the repository {top}, so a workflow could not read it. Move it in")
    values = {"suite": path.relative_to(top).as_posix(), "tag": tag, "requirement": requirement or _requirement()}
    values |= {"labels": json.dumps(listed(runner) or ["ubuntu-latest"]), "main": _main()}
    for name, value in values.items():
        if "${{" in value or not value.isprintable() or not value.strip():
            raise InputError(f"{value!r} cannot stand in a workflow as its {name}. Use plain text on one line")
    if re.search(r": | #", tag):
        raise InputError(f"--tag: {tag!r} would be read as YAML. Leave out ': ' and ' #'")
    environment = _environment()
    environment.globals |= values | {"replay": replay, "pages": pages, "extras": _extras(path)}
    files = {top / ".github/actions/jitlap/action.yml": template("action.yml")}
    for name in (f"jitlap-{name}.yml" for name in _WORKFLOWS):
        files[top / ".github/workflows" / name] = environment.get_template(f"{name}.jinja").render()
    if not force:
        edited = [file for file, text in files.items() if file.exists() and file.read_bytes() != text.encode()]
        if edited:
            advice = "is already there, and differs. Give --force to replace it"
            raise InputError(*(f"{os.path.relpath(file)}: {advice}" for file in edited))
    written = [] if os.path.lexists(path) else init(suite)
    with writing():
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_whole(file, text)
    return [*written, *(Path(os.path.relpath(file)) for file in files)]


def _main() -> str:
    return next(iter(source.likely_mains()), git.ask("branch", "--show-current") or "main")


def _requirement() -> str:
    """Where this jitlap came from, if a runner can reach that. Its bare name on an index is not this project's."""
    origin = json.loads(importlib.metadata.distribution("jitlap").read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:") and (clone := Path(url2pathname(urlsplit(url).path))).joinpath(".git").exists():
        commit = commit or git.ask("rev-parse", "HEAD", folder=clone)
        is_pushed = git.ask("branch", "--remotes", "--contains", commit, "--list", "origin/*", folder=clone)
        url = git.ask("remote", "get-url", "origin", folder=clone) if is_pushed else ""
        url = re.sub(r"^(\w+@[\w.-]+):(?!//)", r"ssh://\1/", url)
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url)
    if not url.startswith(("https://", "http://", "ssh://")) or "?" in url:
        raise InputError(
            "the workflows must install jitlap, and this copy came from nowhere that a runner can reach. "
            "Name its source, as in --requirement '@ git+https://HOST/OWNER/jitlap@COMMIT'"
        )
    return f"@ git+{url}@{commit}" if commit else f"@ {url}"


def _extras(suite: Path) -> str:
    with contextlib.suppress(InputError):
        offered = importlib.metadata.metadata("jitlap").get_all("Provides-Extra") or []
        cases = [case.settings for case in choose(suite, (), (), None, ()).cases if "command" not in case.settings]
        needed = {str(case["backend"]) for case in cases}
        needed |= {"diffusion" for case in cases if case["workload"] in ("sd", "sdxl", "sd3")}
        needed |= {str(case["workload"]).partition(":")[0] for case in cases} & {"mnist", "timm"}
        return ",".join(sorted(needed & set(offered)))
    return "default"


def _environment() -> jinja2.Environment:
    """With other brackets than those of GitHub's expressions."""
    environment = jinja2.Environment(
        *("<%", "%>", "<<", ">>", "<#", "#>"),
        loader=jinja2.FunctionLoader(template),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"quoted": lambda text: "'{}'".format(text.replace("'", "''")), "shell": shlex.quote}
    return environment

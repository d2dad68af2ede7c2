"""Writes the workflows that run jitlap on GitHub Actions."""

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
from jitlap.suite import registry, workloads
from jitlap.vcs import git, source
from jitlap.worker.bundle import TORCH

_WORKFLOWS = ("pull-request", "forks", "main", "dashboard")


def init_github(
    suite: str | os.PathLike[str] = "suite.yaml",
    *,
    runner: Names = (),
    tag: Names = "",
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
    values = {"suite": path.relative_to(top).as_posix(), "requirement": requirement or _requirement()}
    values |= {"labels": json.dumps(listed(runner) or ["ubuntu-latest"]), "main": _main()}
    tags = source.tags(tag or "")
    for name, value in [*values.items(), *(("tag", text) for text in tags)]:
        if "${{" in value or not value.isprintable() or not value.strip():
            raise InputError(f"{value!r} cannot stand in a workflow as its {name}. Use plain text on one line")
    if odd := [text for text in tags if re.search(r": | #", text)]:
        raise InputError(f"--tag: {odd[0]!r} would be read as YAML. Leave out ': ' and ' #'")
    environment = _environment()
    environment.globals |= values | _installs(path) | {"replay": replay, "pages": pages}
    environment.globals["tags"] = shlex.join(word for text in tags for word in ("--tag", text))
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


def _installs(suite: Path) -> dict[str, str]:
    """The action's inputs. A model that is not PyTorch's needs only its compilers, and no exporter."""
    try:
        cases = [case for case in choose(suite, (), (), None, ()).cases if "command" not in case.settings]
    except InputError:
        return {"extras": "default", "packages": "", "torch": "cpu"}
    needed, packages = set[str](), set[str]()
    for case in cases:
        backend, workload = str(case.settings["backend"]), str(case.settings["workload"])
        if (framework := workloads.framework(workloads.recipe(case))) == TORCH:
            needed |= {backend, *({workload.partition(":")[0]} & {"mnist", "timm"})}
            needed |= {"diffusion"} if workload in ("sd", "sdxl", "sd3") else set()
        else:
            packages |= {framework, *" ".join(registry.declared(backend).distributions.values()).split()} - {"torchax"}
    known = set(importlib.metadata.metadata("jitlap").get_all("Provides-Extra") or [])
    on_cuda = {str(case.settings["backend"]) for case in cases if case.device_kind == "cuda"}
    extras = {f"{name}-cuda" if name in on_cuda and f"{name}-cuda" in known else name for name in needed & known}
    is_on_cpu = all(case.device_kind not in ("cuda", "rocm") for case in cases)
    torch = "cpu" if extras and is_on_cpu else ""
    return {"extras": ",".join(sorted(extras)), "packages": " ".join(sorted(packages)), "torch": torch}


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

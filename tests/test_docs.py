"""The manual tells the truth."""

import re
import runpy
import shlex
import tomllib
from importlib import import_module

import pytest
from histories import Lab
from manual import BLOCKS, PAGES, README, ROOT, save_files

from jitlap.cli.main import main
from jitlap.record import board, changes, comparison, job, kernel_reference, kernels, machine, result

LINES = [
    line
    for kind, text in BLOCKS
    if kind in ("sh", "text", "console")
    for line in re.findall(r"^\$ (jitlap .*)" if kind == "console" else "^jitlap [a-z].*", text, re.M)
]
IN_SH = [line for kind, text in BLOCKS if kind == "sh" for line in text.splitlines() if line not in README]
SHOWN = [line[2:] for _, text in BLOCKS for line in text.splitlines() if line.startswith("$ ")]
# tests/releases runs the tutorials. Two models are meant to fail, and `list` takes no slots.
COMMANDS = [
    line
    for line in dict.fromkeys([*IN_SH, *SHOWN])
    if line.startswith("jitlap run")
    and line not in PAGES[ROOT / "docs" / "choosing.md"]
    and not re.search(r"frames\.py|sleep 5|--slots", line)
]


def described(first, following):
    """The names in the reference's sections from one heading up to another."""
    text = PAGES[ROOT / "docs" / "reference.md"]
    return set(
        re.findall(r"`([a-z_]+)(?:\[\])?`", text[text.index(f"### {first}\n") : text.index(f"### {following}\n")])
    )


@pytest.fixture(scope="module")
def reader(regular):
    return save_files(regular)


def test_every_command_in_the_manual_and_in_the_help_is_one_that_jitlap_takes():
    commands = dict(runpy.run_path(ROOT / "docs" / "make_reference.py")["commands"]())
    examples = {name: re.findall(r"^ +(jitlap .*)", command.help, re.M) for name, command in commands.items()}
    assert all(any(line.startswith(f"jitlap {name}") for line in own) for name, own in examples.items())
    for line in [*LINES, *(line for own in examples.values() for line in own)]:
        words, command = shlex.split(line.partition(" > ")[0], comments=True)[1:], main
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("jitlap", words)


def test_the_examples_that_read_a_history_run(user):
    lab = Lab(user.folder, user.folder / ".jitlap/history.db")
    lab.series([1] * 10, name="resnet50 mlp")
    lab.store()
    lines = [line for line in [*IN_SH, *SHOWN] if re.match(r"jitlap (changes|history|export|gc|report)\b", line)]
    assert {line: user.jitlap(*shlex.split(line, comments=True)[1:]).status for line in lines} == dict.fromkeys(
        lines, 0
    )
    assert "resnet50" in (user.folder / "history.csv").read_text() and (user.folder / "site/index.html").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_an_example_runs_or_if_its_models_are_large_is_accepted(reader, command):
    arguments = shlex.split(command, comments=True)[2:]
    if ".py:" in command or "scripts.yaml" in command or "--command" in command:
        assert {item["status"] for item in reader.run(*arguments).results} == {"ok"}
    else:
        assert reader.jitlap("list", *arguments).json["cases"]


def install(reader, group):
    (toml,) = (text for kind, text in BLOCKS if kind == "toml" and group in text)
    (target,) = tomllib.loads(toml)["project"]["entry-points"][group].items()
    reader.write("mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    reader.write("mine-1.dist-info/entry_points.txt", f"[{group}]\n{' = '.join(target)}\n")


def test_the_example_format_works(reader):
    install(reader, "jitlap.formats")
    (imported,) = reader.jitlap("import", reader.write("lab.log", "LAB resnet batch 8: 12.5 ms\n")).json["runs"]
    assert [(one["case"], one["metrics"]["latency"]["value"]) for one in imported["results"]] == [
        ("resnet[batch=8]", 0.0125)
    ]


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert PAGES[ROOT / "docs" / "reference.md"] == generated, "run docs/make_reference.py"


def test_every_field_of_a_record_is_described():
    jobs = [
        import_module(f"jitlap.jobs.{path.parent.name}.record") for path in ROOT.glob("src/jitlap/jobs/*/record.py")
    ]
    modules = (comparison, job, kernel_reference, kernels, machine, result, *jobs)
    models = [item for module in modules for name, item in vars(module).items() if name != "ComparedCase"]
    assert {field for model in models for field in getattr(model, "model_fields", ())} <= described(
        "A run's folder", "Answers from the history"
    )


def test_every_field_of_the_historys_answers_is_described():
    models = [item for item in vars(changes).values() if getattr(item, "__module__", "") == changes.__name__]
    fields = {field for model in models if model is not changes.Acceptance for field in model.model_fields}
    assert fields - set(comparison.Comparison.model_fields) <= described("Answers from the history", "The server's API")


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name} links to {file}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_field_of_the_servers_answers_is_described():
    models = [item for item in vars(board).values() if getattr(item, "__module__", "") == board.__name__]
    assert {field for model in models for field in model.model_fields} - set(changes.Listed.model_fields) <= described(
        "The server's API", "The history's tables"
    )

"""The manual tells the truth."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from jitlap.record import ab, bisection, changes, kernels, machine, profile, replay, result, run

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCKS = [block for text in PAGES.values() for block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)]
COMMANDS = [
    line for kind, text in BLOCKS if kind == "sh" for line in text.splitlines() if line.startswith("jitlap run")
]


@pytest.fixture(scope="module")
def reader(regular):
    """Has saved each example whose first line names a file."""
    for _, text in BLOCKS:
        if name := re.match(r"# (\w+\.(py|yaml))\n", text):
            regular.write(name[1], text)
    return regular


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


def test_the_example_backend_works(reader):
    install(reader, "jitlap.backends")
    assert reader.run("-w", "recurrent.py:build", "-b", "reference").ok()["compiler"]["name"] == "onnx"


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert PAGES[ROOT / "docs" / "reference.md"] == generated, "run docs/make_reference.py"


def test_every_field_of_a_record_is_described():
    described = set(re.findall(r"`([a-z_]+)(?:\[\])?`", PAGES[ROOT / "docs" / "records.md"]))
    models = [
        item
        for module in (ab, bisection, kernels, machine, profile, replay, result, run)
        for item in vars(module).values()
    ]
    assert {field for model in models for field in getattr(model, "model_fields", ())} <= described


def test_every_field_of_the_historys_answers_is_described():
    described = set(re.findall(r"`([a-z_]+)(?:\[\])?`", PAGES[ROOT / "docs" / "changes.md"]))
    models = [item for item in vars(changes).values() if getattr(item, "__module__", "") == changes.__name__]
    fields = {field for model in models if model is not changes.Acceptance for field in model.model_fields}
    assert fields - set(ab.Comparison.model_fields) <= described


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name} links to {file}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

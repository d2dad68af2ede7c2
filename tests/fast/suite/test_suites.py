import json
import re

import jsonschema
import pytest
from ruamel.yaml import YAML

import jitlap

SUITE = """\
# Modèles de nuit
x-quick: &quick {timeout: 1m}
defaults:
  precision: bf16
  param: {batch: "2"}
matrix:
  workload: [resnet50, bert]
  backend: [eager, iree]
  exclude:
    - {workload: bert, backend: iree}
  include:
    - {backend: iree, opt.iree-opt-level: O3}
    - {workload: vit, backend: jax}
cases:
  - <<: *quick
    workload: bert
    precision: fp32
    param.seq: [8, 16]
    env.MODE: 010
known_failures:
  - match: {backend: jax}
    reason: no bf16 — yet
"""
NAMES = [
    "resnet50[batch=2] eager cpu bf16",
    "resnet50[batch=2] iree cpu bf16 opt.iree-opt-level=O3",
    "bert[batch=2,seq=128] eager cpu bf16",
    "vit[batch=2] jax cpu bf16",
    "bert[batch=2,seq=8] eager cpu fp32 env.MODE=010",
    "bert[batch=2,seq=16] eager cpu fp32 env.MODE=010",
]


def names(*arguments, **choice):
    return [case.case for case in jitlap.list_cases(*arguments, **choice)]


def problems(path):
    with pytest.raises(jitlap.InputError) as caught:
        jitlap.list_cases(path)
    return [problem.removeprefix(str(path)) for problem in caught.value.problems]


def test_a_matrix_expands_with_defaults_include_and_exclude(user):
    cases = jitlap.list_cases(user.write("suite.yaml", SUITE))
    assert [case.case for case in cases] == NAMES
    assert [case.known_failure for case in cases] == [None, None, None, "no bf16 — yet", None, None]
    assert [case.settings["timeout"] for case in cases[3:5]] == [1800, 60]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_suite_is_read_however_it_was_saved(user, encoding, line_end):
    (user.folder / "saved.yaml").write_bytes(SUITE.replace("\n", line_end).encode(encoding))
    assert jitlap.list_cases(user.folder / "saved.yaml") == jitlap.list_cases(user.write("suite.yaml", SUITE))


def test_flags_pick_among_a_suites_cases_and_replace_its_settings(user):
    path = user.write("suite.yaml", SUITE)
    assert names(path, workloads="resnet50", backends="iree") == [NAMES[1]]
    # Cases that leave the backend open take it from the flag.
    assert names(path, backends="jax") == [NAMES[3], *(name.replace("eager", "jax") for name in NAMES[4:])]
    assert names(path, keywords=["seq=8", "vit"]) == NAMES[3:5]
    assert names(path, workloads="vit", settings={"param.batch": [1, 4]}) == [
        "vit[batch=1] jax cpu bf16",
        "vit[batch=4] jax cpu bf16",
    ]


def test_a_pick_never_labels_a_command_that_has_no_use_for_it(user):
    path = user.write(
        "suite.yaml",
        """\
cases:
  - {workload: bert, backend: iree}
  - {name: old, command: ./old.sh}
  - {command: ./theirs.sh, backend: jax}
  - {name: any, command: './any.sh {backend}'}
""",
    )

    def picked(**choice):
        return [(case.settings["workload"], case.settings["backend"]) for case in jitlap.list_cases(path, **choice)]

    assert picked(backends="iree") == [("bert", "iree"), ("any", "iree")]
    assert picked(backends="jax") == [("./theirs.sh", "jax"), ("any", "jax")]
    assert picked(workloads="bert") == [("bert", "iree")]
    assert names(path, workloads="old") == names(path, backends="command", keywords=["old"]) == [names(path)[1]]


def test_paths_start_at_the_suite_file(user, monkeypatch):
    path = user.write("suites/suite.yaml", "cases: [{workload: '../zoo.py:mlp'}]")
    monkeypatch.chdir("/")
    assert names(path) == ["../zoo.py:mlp eager cpu fp32"]


def test_every_mistake_is_reported_at_once_with_line_value_and_nearest_name(user):
    suite = """\
default:
  threads: 1
matrix:
  workload: [bert, resnet-50]
  backend: [eager, openvion]
  precison: fp16
  threads: many
  exclude:
    - backend: ager
cases:
  - workload: vit
    precision: float16
    timeout: -1
known_failures:
  - match: {workload: bert}
"""
    expected = [
        (":1: ", "'default'", "'defaults'"),
        (":4: ", "'resnet-50'", "'resnet50'"),
        (":5: ", "'openvion'", "'openvino'"),
        (":6: ", "'precison'", "'precision'"),
        (":7: ", "'many'", "whole number"),
        (":9: ", "'ager'", "'eager'"),
        (":12: ", "'float16'", "'fp16'"),
        (":13: ", "'-1'", "above zero"),
        (":15: ", "known failure", "reason"),
    ]
    found = problems(user.write("suite.yaml", suite))
    assert len(found) == len(expected), found
    for problem, (line, value, advice) in zip(found, expected, strict=True):
        assert problem.startswith(line)
        assert value in problem
        assert advice in problem


def test_a_misspelt_param_is_reported_beside_a_misspelt_workload(user):
    found = problems(user.write("suite.yaml", "cases:\n- workload: brt\n- workload: bert\n  param.sequ: 8\n"))
    assert [problem[:3] for problem in found] == [":2:", ":4:"]
    assert "Did you mean 'seq'?" in found[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no `matrix` and no `cases`"),
        ("- bert", ":1: the suite is a list"),
        ("matrix:\n\tworkload: bert", ":2: is not valid YAML"),
        ("matrix:\n  threads:\xa01\n  workload: bert", "no-break space"),
        ("matrix:\n  workload: bert\n  workload: vit", ":3: 'workload' is given twice"),
        ("matrix:\n  workload: !!python/object/apply:os.getcwd x", ":2: workload has the YAML tag"),
        ("matrix:\n  workload: bert\n  backend: []", ":3: backend is empty"),
        ("matrix: {workload: bert, exclude: [{workload: bert}]}", "leaves no case to run"),
        ("matrix: {workload: bert, timeout: [1, 2]}", "differ only in timeout"),
        ("matrix: {workload: bert}\npass_env: [TOKEN=abcdef]", ":2: pass_env has 'TOKEN' with a value"),
        ("matrix: " + "[" * 5000, "nested too deeply"),
        ("#" * 1_000_001, "larger than the limit"),
        ("matrix:\n  workload: bert\n" + "".join(f"  env.V{i}: [0, 1]\n" for i in range(60)), "limit of 20,000 cases"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_file_gets_one_clear_message(user, text, message):
    (problem,) = problems(user.write("suite.yaml", text))
    assert message in problem


SIZED = """\
sizes: [quick, full]
defaults:
  device: {quick: cpu, full: cuda}
matrix:
  - workload: resnet50
    param: {batch: {quick: 1, full: [8, 64]}}
    opt.BEAM: {full: 2}
  - {workload: vit, size: full}
known_failures:
  - {match: {workload: vit}, reason: too large, size: full}
"""


def test_a_suite_has_sizes_and_the_first_is_the_default(user):
    path = user.write("suite.yaml", SIZED)
    assert names(path) == names(path, size="quick") == ["resnet50[batch=1] eager cpu fp32"]
    cases = user.jitlap("list", path, "--size", "full").json["cases"]
    assert [(case["case"], case["known_failure"]) for case in cases] == [
        ("resnet50[batch=8] eager cuda fp32 opt.BEAM=2", None),
        ("resnet50[batch=64] eager cuda fp32 opt.BEAM=2", None),
        ("vit[batch=1] eager cuda fp32", "too large"),
    ]
    jsonschema.validate(YAML(typ="safe").load(SIZED), jitlap.suite_schema())


def test_a_mistake_in_any_size_is_reported(user):
    text = (
        SIZED.replace("full: cuda", "full: cdua")
        .replace("{full: 2}", "{ful: 2}")
        .replace("vit, size: f", "vit, size: F")
    )
    device, value, matrix = problems(user.write("suite.yaml", text))
    assert device.startswith(":3: device is 'cdua'")
    assert value == ":7: 'ful' is not a size of this suite. Did you mean 'full'?"
    assert matrix.startswith(":8: 'Full' is not a size")
    for arguments in ((user.write("suite.yaml", SIZED),), (user.write("plain.yaml", SUITE),), ("-w", "sd")):
        done = user.jitlap("run", *arguments, "--size", "tiny")
        assert done.status == 2 and "--size" in done.err


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("resnet50", "-w resnet50"),
        ("zoo.py:mlp", "-w zoo.py:mlp"),
        ("hf:org/name", "-w hf:org/name"),
        ("-w probe --set device=gpu", "Did you mean 'cuda'"),
        ("-w probe -b onnx", "Did you mean 'onnxruntime'"),
    ],
)
def test_a_likely_slip_points_to_what_was_meant(user, typed, said):
    done = user.jitlap("run", *typed.split())
    assert done.status == 2 and said in done.err


def test_a_list_of_workloads_may_mix_files_and_names(user):
    user.write("a,b.py", "def build(): ...")
    cases = user.jitlap("list", "-w", "zoo.py:mlp,encoder,a,b.py:build").json["cases"]
    assert [case["settings"]["workload"] for case in cases] == ["zoo.py:mlp", "encoder", "a,b.py:build"]


def test_set_reads_numbers_escaped_commas_and_repeats(user):
    values = ("--set", r"opt.x=1,1.5,nan,a\,b", "--set", "opt.x=007")
    cases = user.jitlap("list", "-w", "probe", *values).json["cases"]
    assert [case["settings"]["opt.x"] for case in cases] == [1, 1.5, "nan", "a,b", "007"]


def test_the_starter_is_a_valid_suite_and_is_never_overwritten(user):
    assert user.jitlap("init").json == {"files": ["suite.yaml", "jitlap.schema.json"]}
    assert len(user.jitlap("list", "suite.yaml").out.splitlines()) == 10
    schema = json.loads((user.folder / "jitlap.schema.json").read_text())
    jsonschema.validate(YAML(typ="safe").load(user.folder / "suite.yaml"), schema)
    assert schema == json.loads(user.jitlap("schema", "--json", "-").out)
    user.write("suite.yaml", "mine")
    assert user.jitlap("init").status == 2
    assert (user.folder / "suite.yaml").read_text() == "mine"


def test_the_schema_takes_a_good_suite_and_refuses_misspellings():
    validator = jsonschema.Draft7Validator(jitlap.suite_schema())
    validator.check_schema(validator.schema)
    assert validator.is_valid(YAML(typ="safe").load(SUITE))
    for right, wrong in [("precision", "precison"), ("eager", "eagre"), ("bf16\n", "b16\n"), ("reason", "why")]:
        assert not validator.is_valid(YAML(typ="safe").load(SUITE.replace(right, wrong)))


def test_list_shows_workloads_with_their_params_and_backends(user):
    done = user.jitlap("list")
    bert = next(workload for workload in done.json["workloads"] if workload["name"] == "bert")
    assert bert["params"] == {"batch": 1, "seq": 128, "model": "google-bert/bert-base-uncased"}
    assert {"eager", "inductor", "onnxruntime", "openvino", "jax", "iree", "tinygrad"} <= set(done.out.split())


def test_a_prompt_stays_whole_in_the_settings_and_short_in_the_name(user):
    long = "Well, it was a dark\nand stormy night, said "
    prompts = ("--set", f"param.prompt={long}she,{long}he,1.50")
    cases = user.jitlap("list", "-w", "gpt2", *prompts).json["cases"]
    assert [case["settings"]["param.prompt"] for case in cases] == [f"{long}she", f"{long}he", "1.50"]
    she, he, _ = (case["case"] for case in cases)
    assert she != he
    assert re.fullmatch(r"gpt2\[batch=1,prompt=Well, it was a dark and…\w{8},tokens=32\] eager cpu fp32", she)


def test_inference_is_the_mode_of_a_case_without_one_and_the_training_workloads_have_no_other():
    assert names(workloads=["probe", "mnist"], settings={"mode": ["infer", "train"]}) == [
        "probe eager cpu fp32",
        "probe eager cpu fp32 mode=train",
        *names(workloads="mnist"),
    ]


def test_a_varied_param_leaves_the_name_and_only_the_workloads_that_have_it_vary():
    assert names(workloads=["encoder", "probe"], settings={"vary.seq": "1 + 4..8:2"}) == [
        "encoder[width=128] eager cpu fp32 vary.seq=1+4..8:2",
        "probe eager cpu fp32",
    ]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"vary.seq": [1, 7]}, "several sizes from 1 up, with + between them"),
        ({"vary.seq": "0+7"}, "several sizes from 1 up"),
        ({"vary.seq": "1..999999999"}, "at most 256 sizes"),
        ({"vary.seq": "1..20", "vary.batch": "1..20"}, "makes 400 shapes"),
        ({"vary.sq": "1+7"}, "is not a param of bert. Did you mean 'seq'?"),
        ({"vary.seq": "1+7", "param.seq": 7}, "both set seq"),
        ({"mode": "training"}, "Did you mean 'train'?"),
    ],
)
def test_a_bad_mode_or_vary_is_refused(settings, why):
    with pytest.raises(jitlap.InputError, match=re.escape(why)):
        names(workloads="bert", settings=settings)

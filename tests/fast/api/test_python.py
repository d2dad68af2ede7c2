"""jitlap as a library: what its functions take, what they raise, and what they return."""

import functools
import pickle
import threading
from pathlib import Path

import pytest
import records
from records import NASTY

import jitlap

QUICK = {"backends": "numpy", "budget": "20ms", "only_time": True}


@pytest.fixture(autouse=True)
def in_the_users_folder(user, monkeypatch):
    monkeypatch.chdir(user.folder)


def test_a_path_and_the_command_lines_quantities_are_taken():
    run = jitlap.run(workloads=Path("dense.onnx"), max_memory="2GB", **QUICK)
    assert isinstance(run, jitlap.Run) and isinstance(result := run["numpy"], jitlap.Result)
    assert result.status == "ok" and sum(result.metrics["latency"].samples[0]) < 1
    assert jitlap.run(workloads=Path("dense.onnx"), max_memory="1MB", **QUICK)["numpy"].status == "out_of_memory"


def test_the_folder_can_be_chosen(user):
    run = jitlap.run(settings={"command": "true"}, folder="results")
    assert (user.folder / "results/runs" / run.id / "run.json").exists() and not (user.folder / ".jitlap").exists()
    assert jitlap.load_run(folder="results").id == jitlap.history(db="results/history.db").runs[0].id == run.id
    assert user.jitlap("show", env={"JITLAP_FOLDER": "results"}).json["id"] == run.id


def test_a_folder_with_the_users_own_files_is_not_hidden_from_git(user):
    user.write("notes/mine.txt", "mine")
    jitlap.run(settings={"command": "true"}, folder=user.folder / "notes")
    assert not (user.folder / "notes/.gitignore").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"budget": 0}, "^budget is 0"),
        ({"budget": "soon"}, "^budget: .*'soon'"),
        ({"max_memory": [2]}, r"^max_memory cannot be \[2\]"),
        ({"processes": "many"}, "^processes cannot be 'many'"),
        ({"backend": "numpy"}, "no argument 'backend'.*backends"),
        ({"backends": 3}, "^backends cannot be 3"),
        ({"backends": "numpi"}, "^backends.*numpi.*numpy"),
        ({"settings": "threads=1"}, "^settings cannot be 'threads=1'"),
        ({"settings": {"threads": "two"}}, "^settings.*threads"),
        ({"workloads": [3]}, "^workloads cannot have 3"),
        ({"workloads": "dense.onx"}, "^workloads.*dense.onx"),
        ({"folder": 3}, "It takes: string or path$"),
        ({"suite": print}, r"run\(workloads="),
    ],
)
def test_a_bad_argument_is_refused_in_pythons_own_terms(options, said, user):
    with pytest.raises(jitlap.InputError, match=said) as refusal:
        jitlap.run(**{"workloads": "dense.onnx", "backends": "numpy"} | options)
    assert " --" not in f" {refusal.value}" and not list(user.folder.glob(".jitlap/runs/*"))


def test_a_function_that_cannot_leave_its_process_is_refused():
    lock = threading.Lock()
    with pytest.raises(jitlap.InputError, match="Make that inside the function"):
        jitlap.run(workloads=lambda: lock, **QUICK)


def test_partials_and_closures_with_other_values_are_other_cases():
    def build(width, key=None):
        return width, key

    def closure(width):
        return lambda: build(width)

    functions = [functools.partial(build, 4), functools.partial(build, 512), closure(4), closure(512)]
    functions.append(functools.partial(build, width=4, key="a-long-private-text"))
    names = [jitlap.list_cases(workloads=function, backends="numpy")[0].case for function in functions]
    assert len(set(names)) == 5 and "width_512" in names[1] and "private" not in names[4]


def test_one_class_catches_every_error():
    errors = [getattr(jitlap, name) for name in jitlap.__all__ if name.endswith("Error")]
    assert len(errors) > 5 and all(issubclass(error, jitlap.JitlapError) for error in errors)


def test_a_public_function_can_go_to_a_pool_of_processes():
    assert pickle.loads(pickle.dumps(jitlap.run)) is jitlap.run


@pytest.fixture
def run(user):
    cases = [
        records.result(name, settings={"backend": name.split()[1]})
        for name in ("bert[batch=1] iree", "bert[batch=16] iree")
    ]
    return jitlap.load_run(records.save(user, records.run(*cases, records.result(NASTY, status="wrong"))))


def test_a_record_is_short_and_prints_as_its_table(run, user):
    assert repr(run) == "<Run the-run: 1 wrong, 2 ok>" and len(repr(run.results[0])) < 120
    assert str(run).split() == user.jitlap("show", "the-run").out.split()


def test_a_notebook_gets_a_table_in_which_text_stays_text(run):
    page = run._repr_html_()
    assert page.count("<tr>") == 4 and "&lt;script&gt;" in page and "<script" not in page


def test_a_case_is_looked_up_by_words_of_its_name(run):
    assert [run[words].case for words in ("batch=1", "iree batch=16", NASTY)] == [one.case for one in run.results]
    assert "iree batch=16" in run and "vit" not in run
    for words, said in [("bert", "2 cases have"), ("vit", "no cases have")]:
        with pytest.raises(KeyError, match=rf"{said}.*bert\[batch=1\] iree"):
            run[words]


def test_rows_have_the_settings_and_the_figures_and_no_figure_for_a_wrong_case(run):
    rows = run.rows()
    assert [(row["status"], row.get("latency"), row["threads"]) for row in rows] == [
        ("ok", 0.01, 2),
        ("ok", 0.01, 2),
        ("wrong", None, 2),
    ]


def test_a_record_goes_back_into_a_function(run, user):
    jitlap.write_report(run, markdown=Path("run.md"))
    assert "1 wrong, 2 ok" in (user.folder / "run.md").read_text()


def test_an_abs_rows_are_its_verdicts(user):
    ab = jitlap.load_run(records.save(user, records.ab({"net": "slower", "calm": "same"})))
    assert [(row["case"], row["verdict"]) for row in ab.rows()] == [("net", "slower"), ("calm", "same")]
    assert isinstance(ab, jitlap.Ab) and ab["calm"].head.status == "ok"

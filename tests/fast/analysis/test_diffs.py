"""A diff shows only code that existed, and says when it is a repeat or a reordering."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitlap.analysis.kernels.kernel_diff import difference
from jitlap.analysis.kernels.kernel_text import Text, hunks
from jitlap.record.kernels import Capture, Kernel, Node
from jitlap.report.kernels import shortened


def change(base, head):
    (only,) = difference(*(Capture(kernels=[Kernel(name="k", text=t, language="c")]) for t in (base, head))).changes
    return only


def kernel(*lines):
    return "\n".join(["void k(float* out, float* in) {", *lines, "}"])


def numbered(statements):
    """As a compiler writes them, with each variable named after its line."""
    names = {key: f"v{place}" for place, (key, _, _) in enumerate(statements)}
    lines = [
        f"float {names[key]} = {op}({', '.join(names.get(own, 'in[0]') for own in reads)});"
        for key, op, reads in statements
    ]
    return kernel(*lines, f"*out = {names[statements[-1][0]]};")


def shown_base(diff, head):
    """The head, with the diff undone."""
    lines, copied, head = [], 0, head.split("\n")
    for line in diff:
        if hunk := re.match(r"@@ \S+ \+(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            lines, copied = lines + head[copied:start], start + int(hunk[2])
        elif line[0] != "+":
            lines.append(line[1:])
    return "\n".join(lines + head[copied:])


@st.composite
def edited(draw):
    ops = st.sampled_from(["sin", "cos", "fmax"])
    every = [
        (key, draw(ops), draw(st.lists(st.integers(-1, key - 1), min_size=1, max_size=2)))
        for key in range(draw(st.integers(4, 14)))
    ]
    dropped = [draw(st.sets(st.integers(0, len(every) - 2), max_size=3)) for _ in range(2)]
    return [numbered([own for own in every if own[0] not in gone]) for gone in dropped]


@settings(max_examples=300)
@given(edited())
def test_the_base_that_a_diff_shows_is_the_real_one_with_other_names(sides):
    base, head = (Text(text, "c") for text in sides)
    assert Text(shown_base(hunks(base, head), sides[1]), "c").fingerprint == base.fingerprint


def test_an_edit_in_an_unrolled_loop_is_shown_once():
    base, head = (kernel(*(f"out[{i}] = {edit}(in[{i}]);\nsync();" for i in range(32))) for edit in ("sin", "cos"))
    lines = shortened(change(base, head).diff.split("\n")[2:])
    assert [line for line in lines if line[:1] in ("-", "+", ".")] == [
        "-out[0] = sin(in[0]);",
        "+out[0] = cos(in[0]);",
        "... those 2 changed lines 31 more times, with other numbers",
    ]


A, B, SUM, STORE = "float a = in[0];", "float b = in[1]*2;", "out[0] = a-b;", "out[1] = 7;"


@pytest.mark.parametrize(
    ("base", "head", "is_reordering"),
    [
        ([A, B, SUM], [B, A, SUM], True),
        ([A, B, SUM], ["float a = in[1]*2;", "float b = in[0];", "out[0] = b-a;"], True),
        ([A, B, SUM], ["float a = in[1]*2;", "float b = in[0];", SUM], False),
        ([A, STORE, B, SUM], [A, B, STORE, SUM], False),  # `out` may be `in`
        ([A, "float b = a*2;", STORE, SUM], [A, STORE, "float b = a*2;", SUM], True),
        ([A, "float b = a*2;", "a = 1;", SUM], [A, "a = 1;", "float b = a*2;", SUM], False),
        ([A, "float b = a*2;", "if (a) {", SUM, "}"], [A, "if (a) {", "float b = a*2;", SUM, "}"], False),
    ],
)
def test_only_independent_statements_are_called_reordered(base, head, is_reordering):
    assert change(kernel(*base), kernel(*head)).reordered == is_reordering


def test_ops_are_paired_by_their_kind_of_work_and_their_layer():
    def graph(*ops):
        kernels = [Kernel(name=name, text=f"{name}\n{rest}", layer=layer) for name, rest, layer in ops]
        return Capture(
            kernels=kernels, nodes=[Node(name=k.name, kernel=i, layer=k.layer) for i, k in enumerate(kernels)]
        )

    wide = "in f32[1,16,64]\nin f32[64]\nout f32[1,16,64]"
    base = graph(("MatMul", "in f32[1,16,8]\nout f32[1,16,64]", "fc"), ("Add", wide, "fc"))
    head = graph(("Gemm", "in f32[16,8]\nalpha = 1.0\nbeta = 1.0\nout f32[16,64]", "fc"), ("Reshape", wide, "fc"))
    pairs = {(own.base, own.head) for own in difference(base, head).changes}
    assert pairs == {("MatMul", "Gemm"), ("Add", None), (None, "Reshape")}

"""Comparing kernels, and adding up their times."""

import random
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitlap.analysis.kernels import ops
from jitlap.analysis.kernels.kernel_diff import difference
from jitlap.analysis.kernels.ops import ProfileRound, Span
from jitlap.jobs.profile.graph_picture import picture
from jitlap.record.kernels import Capture, Kernel, Node

SOURCES = {
    "c": """\
extern "C" float __ocml_sin(float);
void r_4(float* restrict out, const float4 *in) {
  float acc = 0.5f; // the sum
  for (int i = 0; i < 16; i++) {
    float val = (half)(in[i].x * INFINITY);
    acc = __ocml_sin(acc - val) + (unsigned int)i;
  }
  *out = acc;
}""",
    "python": """\
@pointwise(
    size_hints={'x': 16},
)
def r_4(in_ptr, out):
    acc = tl.full([16], 0.5, tl.float32)
    for i in range(0, 16):
        val = tl.load(in_ptr + i,
            other=0.0)
        acc = tl.sin(acc - val)
    tl.store(out, acc)""",
    "ir": """\
func @r(%out: memref<16xf32>) {
  %acc = arith.constant 0.5 : f32
  %val = memref.load %out[16] : f32
  %i = arith.subf %acc, %val : f32
  math.sin %i : f32
}""",
}
EDITS = [
    *((language, *edit) for language in SOURCES for edit in [("0.5", "0.25"), ("16", "32"), ("sin", "cos")]),
    *(("c", *edit) for edit in [("float val", "double val"), ("(half)", "(bf16)"), ("float4", "float2")]),
    *(("c", *edit) for edit in [("INFINITY", "NAN"), (".x", ".y"), ("unsigned int", "unsigned char")]),
    *(("python", *edit) for edit in [("float32", "float16"), ("other", "mask"), ("size_hints", "tile_hints")]),
    ("python", "        acc = tl.sin", "    acc = tl.sin"),
    ("c", "acc - val", "val - acc"),
    ("python", "acc - val", "val - acc"),
    ("ir", "%acc, %val", "%val, %acc"),
    ("ir", "f32", "f16"),
]


def capture(*texts, language="c", name="r_4", **fields):
    return Capture(kernels=[Kernel(name=name, text=text, language=language, **fields) for text in texts])


def renamed(text):
    return text.replace("acc", "total").replace("val", "acc").replace("out", "data0")


def edited_lines(change):
    return [line for line in change.diff.splitlines()[2:] if line[0] in "+-"]


@pytest.mark.parametrize("language", SOURCES)
def test_renamed_variables_are_cosmetic(language):
    text = SOURCES[language]
    other = renamed(text).replace("r_4", "r_5").replace("the sum", "a sum") + "\n\n"
    found = difference(capture(text, language=language), capture(other, language=language, name="r_5"))
    assert (found.verdict, found.same, found.cosmetic) == ("same", 0, 1)


@pytest.mark.parametrize(("language", "old", "new"), EDITS)
def test_an_edit_is_never_cosmetic_and_its_diff_leaves_out_the_renaming(language, old, new):
    text = SOURCES[language]
    found = difference(capture(text, language=language), capture(renamed(text.replace(old, new)), language=language))
    (change,) = found.changed
    assert (found.same, found.cosmetic, found.added, found.removed) == (0, 0, [], [])
    assert len(edited_lines(change)) == 2 * sum(old in line for line in text.splitlines())


@given(*[st.lists(st.sampled_from("abcd"), min_size=1, max_size=25)] * 2)
def test_a_diff_turns_the_base_into_the_head(before, after):
    sides = (capture("\n".join(lines), language="plain") for lines in (before, after))
    result, at = [], 0
    for change in difference(*sides).changes:
        if None in (change.base, change.head):
            return
        for line in change.diff.splitlines()[2:]:
            if line.startswith("@@"):
                start, count = map(int, line.split()[1][1:].split(","))
                result += before[at : (at := start - bool(count))]
            else:
                assert line[0] == "+" or before[at] == line[1:]
                result, at = result + [line[1:]] * (line[0] != "-"), at + (line[0] != "+")
    assert result + before[at:] == after


def body(seed):
    draw = random.Random(seed)
    lines = [f"  float v{i} = in[{draw.randrange(999)}] * {draw.random():.3f}f;" for i in range(12)]
    return "\n".join(["void k(float* in) {", *lines, "}"])


def test_kernels_are_paired_by_content_whatever_their_names_and_order():
    texts = list(map(body, range(300)))
    after = [text.replace("\n}", f"\n  in[0] = {i};\n}}") if i % 10 == 0 else text for i, text in enumerate(texts)]
    random.Random(0).shuffle(after)
    found = difference(capture(*texts, "void gone() { a(); }"), capture("int fresh[9];", *after, name="other"))
    assert (found.same, len(found.changed), len(found.added), len(found.removed)) == (270, 30, 1, 1)
    assert {len(edited_lines(change)) for change in found.changed} == {1}


def chain(*names):
    kernels = [Kernel(name=name, text=name) for name in dict.fromkeys(names)]
    indices = {kernel.name: index for index, kernel in enumerate(kernels)}
    for kernel in kernels:
        kernel.launches = names.count(kernel.name)
    nodes = [Node(name=name, kernel=indices[name], inputs=[at - 1] * bool(at)) for at, name in enumerate(names)]
    return Capture(kernels=kernels, nodes=nodes)


def test_kernels_with_nothing_in_common_are_paired_by_their_place():
    found = difference(chain("a", "relu", "b", "sin", "c"), chain("a", "tanh", "b", "cos", "c", "d"))
    assert {(change.base, change.head) for change in found.changes} == {("relu", "tanh"), ("sin", "cos"), (None, "d")}


def test_launch_counts_and_wiring_count_and_the_order_of_launches_does_not():
    (change,) = difference(chain("a", "b"), chain("a", "b", "b")).changes
    assert edited_lines(change) == ["-launches: 1", "+launches: 2"]
    assert [change.kind for change in difference(chain("a", "b", "c"), chain("a", "c", "b")).changes] == ["wiring"]
    forks = chain("a", "b", "c"), chain("a", "c", "b")
    for fork in forks:
        fork.nodes[2].inputs = [0]
    assert difference(*forks).verdict == "same"


def test_changes_are_ranked_by_work_or_else_by_the_time_gained_or_lost():
    base, head = capture(*map(body, range(4))), capture(*(body(i) + " x;" * (i < 3) for i in range(4)))
    for side in (base, head):
        for index, kernel in enumerate(side.kernels):
            kernel.name, kernel.work = f"k{index}", index
    assert [change.head for change in difference(base, head).changes] == ["k2", "k1", "k0"]
    found = difference(base, head, ({0: 1, 1: 9, 2: 50, 3: 7}, {0: 3, 1: 4, 2: 51, 3: 8}))
    assert [change.head for change in found.changes] == ["k1", "k0", "k2"]
    assert (found.base_unchanged_seconds, found.head_unchanged_seconds) == (7, 8)


def test_an_ops_time_is_that_of_a_usual_call_of_the_model():
    spans = [Span(node, None, seconds, 0) for slow in (1, 50, 1) for node, seconds in [(0, slow), (1, 2), (2, 2)]]
    rows = ops.ops(chain("a", "b", "b"), [ProfileRound(3, spans)], latency=10)
    assert [(op.name, op.calls, op.seconds, op.share) for op in rows] == [("b", 2, 4, 0.4), ("a", 1, 1, 0.1)]


def test_a_picture_of_a_deep_graph_has_a_row_for_each_layer_and_keeps_text_as_text():
    nodes = [Node(name="<b>&\0", kernel=0, inputs=[at], layer=f"layer{at // 100}") for at in range(1000)]
    root = ElementTree.fromstring(picture("</text>", [Node(name="input 0"), *nodes], {}))
    assert len(root.findall("{*}circle")) == 11
    assert {"</text>", "<b>&\\x00×100"} <= set(root.itertext())

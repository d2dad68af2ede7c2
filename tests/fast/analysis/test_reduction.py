"""The search for the ops and the pass that are to blame."""

from hypothesis import given
from hypothesis import strategies as st

from jitlap.analysis.reduction import OpSearch, guilty_pass


@given(st.data())
def test_the_search_ends_at_exactly_the_ops_that_the_fault_needs(data):
    count = data.draw(st.integers(1, 200))
    sources = [
        data.draw(st.lists(st.integers(max(op - 9, 0), op - 1), max_size=2)) if op else [] for op in range(count)
    ]
    guilty = data.draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=3))
    search = OpSearch(sources, lambda ops: "fails" if guilty <= set(ops) else "passes")
    search.run()
    assert set(search.best) == guilty


def test_a_pass_is_found_though_the_compiler_cannot_do_without_another():
    def without(passes):
        return "unknown" if "layout" in passes else "passes" if "fusion" in passes else "fails"

    assert guilty_pass(["cse", "layout", "folding", "fusion", "tiling"], without) == "fusion"
    assert guilty_pass(["cse", "layout"], without) is None

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitlap.suite import shell_line
from jitlap.text import figures


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("ran model in {} ms", "ran model in   12.50 ms, 3 ms on GPU", [(0.0125, "s")]),
        ("ran model in {}", "\x1b[32mran model in 250us\x1b[0m", [(250e-6, "s")]),
        ("took {} ms", "took 1,234.5ms", [(1.2345, "s")]),
        ("took {} ms", "took\u00a012.5\u00a0ms", [(0.0125, "s")]),
        ("took {} ms", "took 12,5 ms", [(0.0125, "s")]),
        ("{} ms", "a: 1.5 ms b: 2e3 ms", [(0.0015, "s"), (2, "s")]),
        ("{} ms run", "step-5 17.25 ms run", [(0.01725, "s")]),
        ("speed (fast): {}", "speed (fast): 3.5 GFLOPS", [(3.5e9, "FLOP/s")]),
        ("{} GB/s", "copied at 12 GB/s", [(12e9, "B/s")]),
        ("link {}", "link 940 Mb/s", [(940, "Mb/s")]),
        ("{} tok/s", "55.1 tok/s", [(55.1, "tok/s")]),
        ("decode {}", "decode 4 ms/token", [(0.004, "s")]),
        ("memory {}", "memory 2 MiB", [(2**21, "B")]),
        ("accuracy: {}%", "accuracy: 97.35%", [(97.35, "%")]),
        ("loss={}", "loss=-0.5 s=3", [(-0.5, "")]),
        ("epoch {*} loss {}", "epoch 3 of 9, loss .25 after 100 steps", [(0.25, "")]),
        ("took {}", "took 3.", [(3, "")]),
        ("real {}", "real\t1m05.250s", [(65.25, "s")]),
        ("real {}s", "real 2h3m4s", [(7384, "s")]),
        ("{}elapsed", "0.1system 1:05.25elapsed", [(65.25, "s")]),
        ("took {}", "took 1:02:03", [(3723, "s")]),
        ("{} ms", "layer 3:25.5 ms", [(0.0255, "s")]),
        ("took {} ms", "took 3 s", []),
        ("a.c {}", "abc 1", []),
        ("level {}", "level info", []),
        ("version {}", "version 1.2.3", []),
    ],
)
def test_a_pattern_finds_its_numbers_and_their_units(pattern, line, expected):
    found = figures.find(figures.pattern(pattern), figures.plain(line.encode()))
    assert [(figure.value, figure.unit) for figure in found] == [(pytest.approx(v), unit) for v, unit in expected]


@pytest.mark.needs("bash")
@given(st.text(" $`'\"\\;*(){}#\nax", max_size=12))
def test_a_value_reaches_the_command_as_text_in_any_quotes(value):
    line = """# it's a comment
printf '%s|' {x} "a{param.x}b" 'a{x}b' "$(printf %s. {x})" ${x-unset} '{y}'"""
    filled, variables = shell_line.fill(line, {"param.x": value})
    printed = subprocess.check_output(["/bin/bash", "-c", filled], env=variables, text=True)
    assert printed == f"{value}|a{value}b|a{value}b|{value}.|unset|{{y}}|"


@pytest.mark.needs("bash")
@given(st.text(" $`'\"\\;*(){}#ax", max_size=12))
def test_a_value_reaches_here_documents_backticks_and_escaped_strings_as_text(value):
    line = """cat <<EOF; cat <<'END'
it's {x}
EOF
"{y}
END
printf '%s|' $'a\\'b{x}\\t' "`printf %s. {x}`" '\\' {x} $((1 << 2))"""
    filled, variables = shell_line.fill(line, {"param.x": value})
    printed = subprocess.check_output(["/bin/bash", "-c", filled], env=variables | {"PATH": os.defpath}, text=True)
    assert printed == f"it's {value}\n\"{{y}}\na'b{value}\t|{value}.|\\|{value}|4|"

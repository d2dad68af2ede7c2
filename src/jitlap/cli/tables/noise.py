"""A machine's noise, as a table for the terminal."""

from rich.console import Console

from jitlap.jobs.ab.noise import Noise
from jitlap.report import words
from jitlap.report.layout import Cell, show, show_columns, text


def show_noise(console: Console, noise: Noise) -> None:
    show(console, words.machine(noise.machine))
    for case in noise.noise:
        show(console)
        show(console, text(case.case, "bold"))
        show(console, "identical sides: ", f"{case.comparison.verdict} {words.finding(case.comparison)}")
        if case.spread is None or case.pair_seconds is None:
            continue
        show(console, f"{case.pairs} pairs took {case.pair_seconds:.1f} s each, and varied by {case.spread:.2%}.")
        rows: list[list[Cell]] = [
            [text(name, "bold") for name in ("change", "--margin", "pairs", "time to find it", "")]
        ]
        for reach in case.resolves:
            time = words.duration(reach.seconds) if reach.seconds else "out of reach"
            rows.append([f"{reach.change * 100:g}%", f"{reach.margin * 100:g}%", str(reach.pairs or ""), time, ""])
        show_columns(console, rows, right=(0, 1, 2, 3))
        show(console, "", text("An estimate for one case, and for finding the change nine times in ten.", "dim"))

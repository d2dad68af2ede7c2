"""Rates of jitlap's verdicts and of three common rules, from recordings of identical code on a shared 2-core VM.

A recording is named RUNTIME-tTHREADS-NEIGHBOUR. Each line is a pair of fresh processes that took turns for 20 rounds
of 6 calls of a two-layer transformer. A simulated A/B draws pairs with replacement, swaps their sides at random,
multiplies the head's times by the true ratio, and stops as `jitlap ab` does with its default budget.
"""

import argparse
import gzip
import json
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scipy import stats

from jitlap.analysis import timing
from jitlap.analysis.paired import verdicts
from jitlap.analysis.paired.comparing import Evidence, Rule
from jitlap.jobs.ab.measurement import AbOptions
from jitlap.record.comparison import Round
from jitlap.record.result import Metric

SUITE = 20
CHANGES = (0, 0.03, 0.05)


def load(path):
    """Each pair both ways round: the base's calls, the head's, the rounds, and the seconds that it took."""
    pairs = []
    for line in gzip.decompress(path.read_bytes()).splitlines():
        pair = json.loads(line)
        sides = [[block for block in pair["blocks"] if block["side"] == side] for side in "ab"]
        for base, head in (sides, sides[::-1]):
            calls = [[ns / 1e9 for block in side for ns in block["ns"][1:]] for side in (base, head)]
            waits = [[block["wait_ns"] / sum(block["ns"]) for block in side] for side in (base, head)]
            rounds = [Round(passes=5, base_wait=a, head_wait=b) for a, b in zip(*waits, strict=True)]
            pairs.append((*calls, rounds, pair["start_s"] + pair["measure_s"]))
    return pairs


def metrics(processes):
    tails = [[timing.tail(calls)] for calls in processes]
    return {
        name: Metric.model_construct(value=1, unit="s", samples=samples)
        for name, samples in (("latency", processes), ("latency_tail", tails))
    }


def jitlap(pairs, change, cases, draw):
    """The comparisons, and the seconds spent."""
    terms = AbOptions(0.02, verdicts.ERROR_RATE / cases)
    # The recordings have no memory figures, so the tail takes that share of the error rate too.
    rule = Rule(terms.margin, terms.error_rate, ["latency"], ["latency_tail"])
    base, head, rounds, spent = [], [], [], 0
    while True:
        before, after, its_rounds, seconds = draw.choice(pairs)
        base.append(before)
        head.append([time * (1 + change) for time in after])
        rounds.append(its_rounds)
        spent += seconds
        is_over = terms.is_over(len(base), spent)
        if is_over or verdicts.is_planned(len(base)):
            evidence = Evidence("", metrics(base), metrics(head), rounds, spent / len(base), is_over)
            if rows := terms.conclusion(evidence, rule):
                return rows, spent


def peers(pairs, change, draw):
    """What each rule says of 30 calls in one process, and 30 in the next one that was recorded."""
    index = draw.randrange(len(pairs) // 2 - 1)
    base, head = draw.sample([pairs[2 * index][0][:30], pairs[2 * index + 2][0][:30]], 2)
    head = [time * (1 + change) for time in head]
    ratio, p = statistics.median(head) / statistics.median(base), stats.mannwhitneyu(base, head).pvalue

    def says(factor, level):
        return "same" if p >= level or 1 / factor <= ratio <= factor else "slower" if ratio > 1 else "faster"

    return {
        "Mann-Whitney, p < 0.05": says(1, 0.05),
        "7% threshold": says(1.07, 2),
        "10% and p < 0.002": says(1.1, 0.002),
    }


def rates(path, repeats):
    pairs, draw = load(path), random.Random(0)

    def share(flags):
        return f"{statistics.fmean(flags):.1%}"

    def alarms(runs):
        return any(row.verdict in ("slower", "faster") for rows, _ in runs for row in rows)

    runs = {change: [jitlap(pairs, change, 1, draw) for _ in range(repeats)] for change in CHANGES}
    latency = {change: [rows[0] for rows, _ in runs[change]] for change in CHANGES}
    suites = [[jitlap(pairs, 0, SUITE, draw) for _ in range(SUITE)] for _ in range(repeats // 5)]
    lines = [
        [
            "jitlap",
            share([alarms([run]) for run in runs[0]]),
            share(list(map(alarms, suites))),
            *(share([row.verdict == ("slower" if c else "same") for row in latency[c]]) for c in CHANGES),
            share([bool(row.low) and row.low <= 1 + c <= row.high for c in CHANGES for row in latency[c]]),
        ]
    ]
    said = {change: [peers(pairs, change, draw) for _ in range(repeats)] for change in CHANGES}
    for rule in said[0][0]:
        false = [by_rule[rule] != "same" for by_rule in said[0]]
        in_suites = [any(false[start : start + SUITE]) for start in range(0, repeats, SUITE)]
        right = (share([by_rule[rule] == ("slower" if c else "same") for by_rule in said[c]]) for c in CHANGES)
        lines.append([rule, share(false), share(in_suites), *right, ""])
    return "\n".join(f"| {path.name.partition('.')[0]} | {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    repeats = parser.parse_args().repeats
    paths = sorted(Path(__file__).with_name("recordings").glob("*.jsonl.gz"))
    print(f"| recording | rule | false alarm | in a suite of {SUITE} | `same` | 3% found | 5% found | interval holds |")
    with ProcessPoolExecutor() as pool:
        for table in pool.map(rates, paths, [repeats] * len(paths)):
            print(table, flush=True)


if __name__ == "__main__":
    main()

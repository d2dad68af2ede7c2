"""The time and memory of comparing two sets of kernels, a tenth of them changed, at several sizes.

The kernels are those that tinygrad generates for ResNet-50, each made distinct by other constants. The head's are in
another order, and its changed ones have a new name, a new loop bound and a line less. Each size has a fresh process.
"""

import argparse
import gzip
import json
import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import jitlap
from jitlap.analysis.kernels.kernel_diff import difference
from jitlap.host.machine import machine
from jitlap.record.kernels import Capture, Kernel, Node
from jitlap.report import words
from jitlap.worker.resources import peak_memory


def real_kernels():
    with tempfile.TemporaryDirectory() as folder:
        jitlap.replay(workloads="resnet50", backends="tinygrad", save="real", references=folder)
        (path,) = Path(folder).glob("real/*.json.gz")
        return json.loads(gzip.decompress(path.read_bytes()))["cases"][0]["capture"]["kernels"]


def sides(real, count, renames):
    draw, base, head = random.Random(0), [], []
    for index in range(count):
        kernel, step = real[index % len(real)], draw.randrange(1, 10**6)
        text = re.sub(r"(?<=[+*])\d{2,}", lambda number, step=step: str(int(number[0]) + step), kernel["text"])
        base.append(Kernel(**kernel | {"text": f"{text}\nint id = {index};"}))
        name, text = kernel["name"], base[-1].text
        if index % 10 == 0:
            lines = text.replace(name, name := f"{name}_2").replace(" < ", " < 1", 1).split("\n")
            text = "\n".join(lines[:8] + lines[9:])
        head.append(Kernel(**kernel | {"name": name, "text": text.replace("val", "loaded") if renames else text}))
    chain = [Node(name="", kernel=index, inputs=[index - 1] if index else []) for index in range(count)]
    draw.shuffle(head)
    return Capture(kernels=base, nodes=chain), Capture(kernels=head, nodes=chain)


def measure(real, count, renames):
    base, head = sides(real, count, renames)
    start = time.perf_counter()
    explanation = difference(base, head)
    seconds = time.perf_counter() - start
    right = sum("int id" not in re.sub(r"(?m)^ .*", "", change.diff) for change in explanation.changed)
    return seconds, peak_memory(), sum(len(kernel.text) for kernel in base.kernels), right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1250, 2500, 5000, 10000, 20000])
    options, real = parser.parse_args(), real_kernels()
    print(words.machine(machine()))
    print("| kernels | source | time | per kernel | peak memory | paired right |")
    for count, renames in [*((count, False) for count in options.sizes), (5000, True)]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, peak, size, right = pool.submit(measure, real, count, renames).result()
        figures = f"{size / 1e6:.0f} MB | {seconds:.2f} s | {seconds / count * 1e6:.0f} µs | {peak / 1e6:.0f} MB"
        remark = ", all with a renamed variable" if renames else ""
        print(f"| {count:,}{remark} | {figures} | {right} of {count // 10} |")


if __name__ == "__main__":
    main()

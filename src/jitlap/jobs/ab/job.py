"""Says whether a change made each case slower."""

import functools
import shlex

from jitlap.analysis.paired.comparing import summarise
from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.jobs.ab.measurement import AbOptions
from jitlap.pipeline import job
from jitlap.pipeline.choice import Names, SuitePath, choice
from jitlap.pipeline.lab import Lab, Tls
from jitlap.pipeline.task import Comparing, Errand, Judged
from jitlap.record.ab import Ab
from jitlap.record.case import Case
from jitlap.record.progress import Progress
from jitlap.store import storage
from jitlap.store.run_folder import RunFolder
from jitlap.store.storage import Db
from jitlap.suite import sides as siding
from jitlap.suite.flags import Given
from jitlap.suite.sides import CasePair, Side

DEFAULT_MARGIN = 0.02


def ab(
    suite: SuitePath = None,
    *,
    base: Side | None = None,
    head: Side | None = None,
    workloads: Names = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    size: str | None = None,
    margin: float = DEFAULT_MARGIN,
    budget: float | None = None,
    compile_time: bool = False,
    explain: bool = False,
    max_memory: int | None = None,
    pass_env: Names = (),
    slots: str | int | None = None,
    part: str | None = None,
    cluster: str | None = None,
    tls: Tls = None,
    db: Db = None,
    artifacts: Db = None,
    progress: Progress | None = None,
) -> Ab:
    """Compares each chosen case under the settings in `base` with the same under those in `head`.

    A change within `margin` counts as none. A case is measured until its answer is known or `budget` seconds are
    spent: by default 60, or five pairs if those take longer. With `compile_time`, every process compiles cold and
    that gets a verdict too. `explain` adds the kernels that changed to each case that is slower or faster.
    `slots`, `part`, `cluster` and `tls` are as for `run`. Both sides of a case stay on one slot of one machine.
    With neither side, in a CI job of a pull request, the base is its merge base.
    The record is also written to `.jitlap/runs/ID/`. Raises `InputError` on bad input.
    """
    job.check_positive(margin=margin, budget=budget, max_memory=max_memory)
    place, lab = storage.places(db, artifacts), Lab.of(slots, cluster, tls)
    chosen = choice(suite, workloads, backends, settings, keywords, pass_env, size)
    base, head = siding.of_pull_request(base, head), head or {}
    plan = siding.make(chosen, lab.threads, base, head, ("--base", "--head"))
    terms = AbOptions(margin, ERROR_RATE / len(plan.cases), budget, compile_time)  # over all the parts
    plan, share = siding.part_of(plan, part)
    again = [*siding.arguments(base, head), *_flags(terms, max_memory), *["--explain"] * explain]
    notes, order = lab.notes([one.head for one in plan.cases]), {one.name: at for at, one in enumerate(plan.cases)}

    def keep(pair: CasePair, tell: job.Teller, judged: Judged) -> None:
        for row in judged.rows:
            if row.verdict in ("slower", "faster", "broken"):
                row.reproduce = shlex.join(["jitlap", "ab", *pair.arguments, *again])
        record.cases = sorted([*record.cases, judged.sides], key=lambda sides: order[sides.case])
        record.comparisons = sorted([*record.comparisons, *judged.rows], key=lambda row: order[row.case])
        record.pending.remove(pair.name)
        record.summary = summarise(record.comparisons)
        folder.save_now_and_then(record)
        tell(comparison=judged.rows[0])

    with lab.open(job.cache(), plan.pass_env, max_memory) as do:
        folder, errands = RunFolder.create(), []
        record = Ab(
            **job.header(folder, plan.suite, plan.pass_env, share, notes),
            base=Case(dict(base)).public_settings,
            head=Case(dict(head)).public_settings,
            error_rate=ERROR_RATE,
            reproduce=shlex.join(["jitlap", "ab", *plan.as_given, *again, *job.flags(slots=slots, part=part)]),
            pending=list(order),
        )
        for index, pair in enumerate(plan.cases):
            log, tell = folder.log_path(index, pair.name), job.teller(progress, pair.name, index, len(order))
            errands.append(Errand(Comparing(pair, terms, explain), log, tell, functools.partial(keep, pair, tell)))
        with job.recording(folder, record, place):
            do(errands)
            job.refuse_if_idle([sides.results for sides in record.cases], folder)
    return record


def _flags(terms: AbOptions, max_memory: int | None) -> list[str]:
    words = ["--margin", f"{terms.margin * 100:g}%"] if terms.margin != DEFAULT_MARGIN else []
    words += ["--budget", f"{terms.budget:g}"] if terms.budget else []
    words += ["--max-memory", f"{max_memory}B"] if max_memory else []
    return words + ["--compile-time"] * terms.compile_time

"""Finds the commit that made a case slower or wrong, or that changed its kernels."""

from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.errors import InputError
from jitlap.host.limits import usable_cores
from jitlap.jobs.ab.job import DEFAULT_MARGIN
from jitlap.jobs.ab.measurement import AbOptions
from jitlap.jobs.bisect.record import Bisection
from jitlap.jobs.bisect.search_kernels import KernelSearch
from jitlap.jobs.bisect.search_results import ResultSearch
from jitlap.measure.context import RunContext
from jitlap.pipeline import job
from jitlap.pipeline.choice import Names, SuitePath, choice
from jitlap.record.progress import Progress
from jitlap.store import storage
from jitlap.store.run_folder import RunFolder
from jitlap.store.storage import Db
from jitlap.suite import sides as siding
from jitlap.suite.flags import Given
from jitlap.vcs import git


def bisect(
    suite: SuitePath = None,
    *,
    good: str,
    bad: str = "HEAD",
    workloads: Names = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    size: str | None = None,
    margin: float = DEFAULT_MARGIN,
    budget: float | None = None,
    kernels: bool = False,
    max_memory: int | None = None,
    pass_env: Names = (),
    db: Db = None,
    artifacts: Db = None,
    progress: Progress | None = None,
) -> Bisection:
    """Searches the commits from `good` to `bad`, in the repository of the working directory.

    Of several cases it follows one: the first that broke, or else the one that slowed most. `margin` and `budget`
    are as in `ab`, for each step. `culprit` is set only for a commit that was confirmed against its parent.
    With `kernels`, nothing is timed, and a commit is bad if its kernels differ from the good end's.
    """
    job.check_positive(margin=margin, budget=budget, max_memory=max_memory)
    place = storage.places(db, artifacts)
    if "git" in (settings or {}):
        raise InputError("--set: bisect chooses git itself. Give the ends as --good and --bad")
    chosen = choice(suite, workloads, backends, settings, keywords, pass_env, size)
    plan = siding.make(chosen, usable_cores(), {"git": good}, {"git": bad}, ("--good", "--bad"))
    try:
        first, last = git.commit(good), git.commit(bad)
    except ValueError:
        raise InputError("--good and --bad take commits, not the working tree. Commit your changes first") from None
    if not (commits := git.between(first, last)):
        raise InputError(f"--bad {bad} has no commit that --good {good} lacks. Give the older one as --good")
    cache, folder = job.cache(), RunFolder.create()
    record = Bisection(**job.header(folder, plan.suite, plan.pass_env), good=first, bad=last)
    with job.recording(folder, record, place), RunContext.open(cache, plan.pass_env, max_memory) as context:
        record.reason = "it was interrupted"
        if kernels:
            KernelSearch(context, folder, record, commits, progress).run(plan.cases)
        else:
            terms = AbOptions(margin, ERROR_RATE / len(plan.cases), budget)
            ResultSearch(terms, context, folder, record, commits, progress).run(plan.cases)
    return record

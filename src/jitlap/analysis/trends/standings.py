"""Sets the compilers side by side on the same work."""

import statistics
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from jitlap.analysis import ranking
from jitlap.record import metrics
from jitlap.record.board import Contest, Curve, Entrant, Standing, Standings
from jitlap.record.case import BASELINE, Settings, group, is_variant, spell
from jitlap.record.result import RAN, Result, Status
from jitlap.worker.clock import LATENCY

_CONDITIONS = ("device", "target", "precision", "threads", "shard", "copies")


def passing(is_imported: bool) -> tuple[Status, ...]:
    """jitlap cannot check an imported case, so it passes if it ran."""
    return RAN if is_imported else ("ok", "compiled")


def standings(results: Iterable[Result], hardware: str, imported: Container[str] = ()) -> list[Standings]:
    """One table for each device, precision and number of threads. `imported` has the names of such cases."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        if (settings := result.settings).get("backend", "command") != "command" and "workload" in settings:
            conditions = [
                spell(settings[key]) if key in ("device", "precision") else f"{key}={spell(settings[key])}"
                for key in _CONDITIONS
                if key in settings
            ]
            groups.setdefault(" ".join(conditions), []).append(result)
    return [_table(own, hardware, conditions, imported) for conditions, own in groups.items()]


def _table(results: list[Result], hardware: str, conditions: str, imported: Container[str]) -> Standings:
    columns, costs = _columns(results), [spec.name for spec in metrics.costs()]
    contests: dict[str, Contest] = {}
    entries: dict[str, dict[str, Result]] = {}
    places = Counter((result.work, column) for result, column in zip(results, columns, strict=True))
    crowded = {work for (work, _), count in places.items() if count > 1}

    def passes(own: Result | Standing) -> bool:
        return own.status in passing(own.case in imported)

    for result, column in zip(results, columns, strict=True):
        work = result.work
        if work in crowded and "name" in result.settings:  # only their names tell these imported cases apart
            work += " " + str(result.settings["name"]).replace(str(result.settings["backend"]), "").strip(" -_/.:")
        status = "ok" if passes(result) and result.status == "unchecked" else result.status
        entries.setdefault(work, {})[column] = result.model_copy(update={"status": status})
        figures = {name: result.metrics[name].value if name in result.metrics else None for name in (LATENCY, *costs)}
        standing = Standing(case=result.case, status=result.status, reason=result.reason).model_copy(update=figures)
        contests.setdefault(work, Contest(workload=work, backends={})).backends[column] = standing
    names = dict.fromkeys(columns)
    cells = {
        name: [contest.backends[name] for contest in contests.values() if name in contest.backends] for name in names
    }
    passed = {name: sum(map(passes, own)) for name, own in cells.items()}
    baseline = BASELINE if passed.get(BASELINE) else max(passed, key=passed.__getitem__)
    # One that passes nothing would leave no case for anyone's mean.
    able = [name for name in cells if passed[name]]
    for contest in contests.values():
        checked = {name: cell for name, cell in contest.backends.items() if passes(cell)}
        contest.in_means = bool(able) and checked.keys() == set(able)
        _rank(contest, entries[contest.workload], baseline)
    backends = []
    for name in sorted(cells, key=lambda name: name != baseline):
        shared = [contest.backends[name] for contest in contests.values() if contest.in_means and name in able]
        means = {key: _mean([getattr(cell, key) for cell in shared]) for key in ("speed_up", *costs)}
        tried = sum(cell.status != "unavailable" for cell in cells[name])
        backends.append(Entrant(name=name, passed=passed[name], tried=tried, **means))
    return Standings(
        hardware=hardware,
        conditions=conditions,
        baseline=baseline,
        backends=backends,
        workloads=list(contests.values()),
        curves=list(_curves(results, columns)),
    )


def _rank(contest: Contest, results: dict[str, Result], baseline: str) -> None:
    """Where the table's baseline has no speed, the others still have their fastest."""
    timed = {name: result for name, result in results.items() if ranking.is_rankable(result)}
    ranking.rank(list(timed.values()), timed.get(baseline))
    for name, result in timed.items():
        cell = contest.backends[name]
        cell.fastest = result.fastest
        if baseline in timed and (gain := result.speed_up):
            cell.speed_up, cell.speed_up_low, cell.speed_up_high = gain.value, gain.low, gain.high


def _columns(results: list[Result]) -> list[str]:
    """A backend's name, with the settings that tell its cases of one workload apart."""

    def variants(settings: Settings) -> list[str]:
        own = (key for key in sorted(settings) if is_variant(key) and key not in ("workload", "backend", *_CONDITIONS))
        return [f"{key}={spell(settings[key])}" for key in own]

    rivals: dict[tuple[str, str], list[set[str]]] = {}
    for result in results:
        rivals.setdefault((str(result.settings["backend"]), result.work), []).append(set(variants(result.settings)))
    telling = {
        (backend, word) for (backend, _), sets in rivals.items() for word in set.union(*sets) - set.intersection(*sets)
    }
    return [
        " ".join(
            [
                name := str(result.settings["backend"]),
                *(word for word in variants(result.settings) if (name, word) in telling),
            ]
        )
        for result in results
    ]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value and value > 0]
    return statistics.geometric_mean(known) if known and len(known) == len(values) else None


def _curves(results: list[Result], columns: list[str]) -> Iterator[Curve]:
    """The latency along each param that is a number and has several values, in several cases or in one `vary`."""
    curves: dict[tuple[str, str], dict[str, dict[float, float]]] = {}
    for result, column in zip(results, columns, strict=True):
        if LATENCY not in result.metrics:
            continue
        for shape in result.shapes:
            (param, length), *others = sorted(shape.params.items(), key=lambda own: own[0] == "batch")
            line = " ".join([column, *(f"{name}={size}" for name, size in others)])
            if latency := result.metrics.get(f"{shape.name}.{LATENCY}"):
                curves.setdefault((result.work, param), {}).setdefault(line, {})[float(length)] = latency.value
        for param, value in group(result.settings, "param").items():
            if type(value) in (int, float) and param != "seed":
                rest = {key: setting for key, setting in result.settings.items() if key != f"param.{param}"}
                lines = curves.setdefault((result.model_copy(update={"settings": rest}).work, param), {})
                lines.setdefault(column, {})[float(value)] = result.metrics[LATENCY].value
    for (workload, param), lines in curves.items():
        if any(len(line) > 1 for line in lines.values()):
            yield Curve(
                workload=workload, param=param, lines={name: sorted(line.items()) for name, line in lines.items()}
            )

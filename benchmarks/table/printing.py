"""The results as Markdown."""

from benchmarks.table.cases import FAMILIES, TRIALS
from benchmarks.table.jobs import JOBS
from benchmarks.table.plan import ALL_JOBS
from benchmarks.tables import duration, figure, print_heading, print_table

_TIMES = {"First ever": "first", "Later process": "later", "Warm": "warm"}


def print_results(results):
    """`results` are by job and case."""
    peers = [peer for result in results.values() for peer in result.get("peers", ())]
    versions = {peer["package"]: peer["version"] for peer in peers if peer["package"] != "pandas"}
    print_heading("Speed", [f"{name} {version}" for name, version in sorted(versions.items()) if version])
    jobs = list(ALL_JOBS)
    order = sorted(results, key=lambda key: (jobs.index(key[0]), FAMILIES.index(key[1].family), key))
    targets = {name: result for (name, _), result in results.items() if name not in JOBS}
    general, judged = [], []
    for name, case in order:
        row = row_of(name, case, results[name, case])
        if name in targets:
            judged.append(row | {"Target": _verdict(name, targets)})
        else:
            general.append(row | {"Growth": _growth(name, case, results)})
    for title, rows in (("Functions and commands", general), ("Targets", judged)):
        if rows:
            print_table(rows, title)


def row_of(name, case, result):
    job = ALL_JOBS[name]
    return {
        "Job": job.label,
        "Family": case.family if job.sized else "",
        "Rows, trials": f"{case.rows:,}, {case.trials}" if job.sized else "",
        **{title: duration(result[call]) if result.get(call) else "" for title, call in _TIMES.items()},
        "Memory": f"{result['memory'] / 1e9:.2f} GB" if "memory" in result else "",
        "Peers": "; ".join(map(_peer, result["peers"])) if "peers" in result else "**Our job failed**",
        "Times faster: warm, first ever": _ratios(result),
    }


def _peer(peer):
    if "fault" in peer:
        return f"{peer['name']}: {peer['fault']}"
    part = f" (from {peer['part']})" if peer["part"] else ""
    return f"{peer['name']}: {'over ' * peer['over']}{duration(peer['seconds'])}{part}"


def _settled(result):
    """A command has no warm time, so its later run stands for it."""
    return result.get("warm") or result.get("later")


def _ratios(result):
    timed = [peer for peer in result.get("peers", ()) if "seconds" in peer]
    if not timed:
        return ""
    best = min(timed, key=lambda peer: (peer["seconds"], peer["over"]))
    ratios = (figure(best["seconds"] / ours) for ours in (_settled(result), result["first"]))
    return "over " * best["over"] + ", ".join(ratios)


def _growth(name, case, results):
    """Over a tenth of the rows: in as many trials, or else in their usual number."""
    rows = case.rows // 10
    for trials in (case.trials, TRIALS.get(rows)):
        before = _settled(results.get((name, case._replace(rows=rows, trials=trials)), {}))
        if before and (now := _settled(results[name, case])):
            return figure(now / before)
    return ""


def _verdict(name, targets):
    judge = ALL_JOBS[name].target
    return judge(targets[name], targets) if judge and "first" in targets[name] else ""

"""An evaluation as `--json` prints it, and as a table made from that."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from nodbot.durations import spell
from nodbot.i18n import aside, labelled, t
from nodbot.replay.history import Json
from nodbot.replay.report import money
from nodbot.settings import Settings
from nodbot.tools.findings import Finding
from nodbot_handlers.cli.evaluation import matching
from nodbot_handlers.cli.evaluation.cases import Case, Fault
from nodbot_handlers.cli.evaluation.matching import Share, Verdict
from nodbot_handlers.cli.evaluation.trials import Trial
from nodbot_handlers.cli.screen import Screen

NOTHING = "–"


def report(
    run: str, cases: Sequence[Case], trials: Sequence[Trial], stopped: str, settings: Settings
) -> Json:
    return {
        "run": run,
        "stopped": stopped or None,
        "cases": len(cases),
        "clean": sum(not case.faults for case in cases),
        "faults": sum(len(case.faults) for case in cases),
        "tolerance": matching.TOLERANCE,
        "currency": settings.budget.currency,
        "contenders": [_contender(trial, cases) for trial in trials],
    }


def figures(report: Json) -> Json:
    """Without each case's findings."""
    rows = [{k: v for k, v in row.items() if k != "cases"} for row in report["contenders"]]
    return report | {"contenders": rows}


def _contender(trial: Trial, cases: Sequence[Case]) -> Json:
    contender, spent = trial.contender, trial.spent
    verdicts = [trial.verdicts[case.name] for case in cases if case.name in trial.verdicts]
    return {
        "name": contender.name,
        "models": list(contender.models),
        "version": contender.version,
        "prompts": str(contender.prompts)
        if contender.prompts and contender.prompts.is_dir()
        else None,
        "precision": _share(matching.precision(verdicts)),
        "recall": _share(matching.recall(verdicts)),
        "clean_flagged": _share(matching.clean_flagged(verdicts)),
        "measured": len(verdicts),
        "failed": sum(verdict.error is not None for verdict in verdicts),
        "tokens": int(spent.amount.tokens),
        "estimated": spent.estimated,
        "cost": round(spent.cost, 8) if contender.models and trial.priced else None,
        "seconds": round(sum(trial.seconds.values()), 3),
        "cases": [_verdict(verdict) for verdict in verdicts],
    }


def _share(share: Share) -> Json:
    return {"rate": share.rate, "count": share.part, "of": share.whole}


def _verdict(verdict: Verdict) -> Json:
    return {
        "name": verdict.case.name,
        "error": verdict.error,
        "hits": [{"fault": _fault(a), "finding": _finding(b)} for a, b in verdict.hits],
        "misses": [_fault(fault) for fault in verdict.misses],
        "false_alarms": [
            _finding(one) | {"repeat": one in verdict.repeats} for one in verdict.false_alarms
        ],
    }


def _fault(fault: Fault) -> Json:
    return {"path": fault.path, "lines": list(fault.line), "what": fault.what}


def _finding(finding: Finding) -> Json:
    names = ("path", "line", "severity", "source", "title", "detail", "confidence")
    return {name: getattr(finding, name) for name in names}


def show(screen: Screen, report: Json, *, details: bool, shipped: bool) -> None:
    rows = report["contenders"]
    for row in rows if details else ():
        screen.line(row["name"], "bold")
        for case in row["cases"]:
            for text, style in _lines(case):
                screen.line(f"  {case['name']}  {text}", style)
        screen.line("")
    counts = t("eval.counts", count=report["cases"], clean=report["clean"], faults=report["faults"])
    screen.line(aside(counts, t("eval.shipped") if shipped else ""))
    table = [t("eval.columns").split("|"), *(_cells(row, report["currency"]) for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(cells, widths, strict=True))
        screen.line("  ".join(padded).rstrip(), "bold" if cells is table[0] else "")
    folders = {row["version"]: row["prompts"] for row in rows if row["version"]}
    for version, folder in folders.items() if len(folders) > 1 else ():
        screen.line(labelled(f"@{version}", folder or t("eval.built_in")), "dim")
    for note in _warnings(report):
        screen.line(note, "yellow")
    screen.line(t("eval.by_place") if details else t("eval.see_details"), "dim")


def _cells(row: Json, currency: str) -> list[str]:
    asked = bool(row["models"] and row["measured"])
    return [
        row["name"],
        *(_rate(row[name]) for name in ("precision", "recall", "clean_flagged")),
        f"{row['failed']}/{row['measured']}",
        "~" * row["estimated"] + f"{row['tokens']:,}",
        NOTHING if row["cost"] is None else money(row["cost"], currency),
        spell(row["seconds"] / row["measured"]) if asked else NOTHING,
    ]


def _rate(share: Json) -> str:
    if share["rate"] is None:
        return NOTHING
    percent = round(100 * share["rate"])
    if 0 < share["rate"] < 1:  # only all is 100%, and only none 0%
        percent = min(max(percent, 1), 99)
    return f"{percent}% ({share['count']}/{share['of']})"


def _warnings(report: Json) -> Iterator[str]:
    for row in report["contenders"]:
        if failed := [case["name"] for case in row["cases"] if case["error"] is not None]:
            names = t("common.comma").join(failed[:5] + ["…"] * (len(failed) > 5))
            yield t("eval.failed", name=row["name"], count=len(failed), cases=names)
    if report["stopped"] == "budget":
        yield t("eval.over_budget")
    if report["stopped"]:
        yield t("eval.partial")


def _lines(case: Json) -> Iterator[tuple[str, str]]:
    if case["error"] is not None:
        yield labelled(t("eval.failure"), " ".join(case["error"].split())), "red"
    for hit in case["hits"]:
        yield labelled(t("eval.hit"), _said(hit["finding"])), "green"
    for fault in case["misses"]:
        lines = "-".join(map(str, dict.fromkeys(fault["lines"])))
        yield labelled(t("eval.miss"), f"{fault['path']}:{lines} {fault['what']}".strip()), "red"
    for alarm in case["false_alarms"]:
        word = t("eval.repeat") if alarm["repeat"] else t("eval.false_alarm")
        yield labelled(word, _said(alarm)), "yellow"


def _said(finding: Json) -> str:
    line = f":{finding['line']}" if finding["line"] else ""
    return f"{finding['path']}{line} {finding['title']}"

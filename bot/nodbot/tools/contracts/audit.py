"""The audit record. It comes from the journal alone, so no edit or upgrade changes it."""

from typing import Any

from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.masking import Masker
from nodbot.replay.history import History
from nodbot.replay.report import report
from nodbot.replay.report import status_word as status_word
from nodbot.tools.documents import yaml_edits

_CUT_SHORT = {"failed": "failed", "blocked": "blocked", "cancelled": "skipped"}


def record(history: History) -> dict[str, Any]:
    """Each version of the live card carries the parts of the record that have changed."""
    found: dict[str, Any] = {}
    for entry in history.entries:
        if entry["type"] == "say":
            found |= entry.get("record", {})
    return found


def document(history: History) -> dict[str, Any]:
    if not (found := record(history)):
        raise Refused(t("contract.no_record", run=history.id))
    contract, run, answers = found["contract"], report(history), []
    whole = {"template": contract["template"], "params": contract["params"]}
    for own in contract["rules"][1:]:
        whole |= _given(own)
    whole["run"] = _given(
        {key: run[key] for key in ("id", "status", "starter", "started", "error")}
        | {"dryRun": contract["dry_run"], "reverts": (contract["undo"] or {}).get("run")}
        | {"outcome": found.get("outcome") if history.status == "done" else None}
    )
    if found.get("old"):
        whole |= {"target": found["target"], "old": found["old"]["value"]}
        whole |= {} if found["old"]["exists"] else {"existed": False}
        whole |= {"new": found["new"]["value"]} | (
            {} if found["new"]["exists"] else {"removed": True}
        )
    whole["approvers"] = found.get("approvers", [])
    rows = {s["id"]: found.get(f"step {s['id']}", {}) for s in contract["steps"]}
    whole["steps"] = [
        _given({"id": id, **row, "status": _status(history, row)}) for id, row in rows.items()
    ]
    for step in run["steps"]:
        answers += [
            {"question": step["name"], **_given(a), "value": a["value"]}
            for a in step.get("answers", ())
        ]
    return whole | _given({"answers": answers})


def _status(history: History, step: dict[str, Any]) -> str:
    """The engine can end a run without its code, as when a blocked one is cancelled."""
    status: str = step.get("status", "pending")
    if status == "running" or (status == "pending" and history.status == "cancelled"):
        return _CUT_SHORT.get(history.status, status)
    return status


def _given(data: dict[str, Any]) -> dict[str, Any]:
    inner = {k: _given(v) if isinstance(v, dict) else v for k, v in data.items()}
    return {k: v for k, v in inner.items() if v or (k, v) == ("allowedTools", [])}


def as_yaml(history: History, masker: Masker) -> str:
    return yaml_edits.block(masker.shown(document(history)), "  ") + "\n"

"""A change tried out on a copy of its file or resource, for the preview and for a revert."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from nodbot.tools.contracts import sealing
from nodbot.tools.contracts.actions.base import Key
from nodbot.tools.contracts.expressions import as_text
from nodbot.tools.documents import Document, DocumentError, Patch, State, items, keys


@dataclass(frozen=True)
class Rehearsal:
    """`within` is a digest of the items that the key goes through, and `label` names them.

    `old` and `new` are the values as the document spells them, and empty where that is not known.
    `real` is the file's real path or the service's address, and `name` what people call the file.
    """

    within: str = ""
    label: str = ""
    old: str = ""
    new: str = ""
    undo: Patch | None = None
    real: str = ""
    name: str = ""


class Trial(NamedTuple):
    """Unless our own tool `writes`, a command does, which may manage what we cannot."""

    old: State
    new: State
    patch: Patch | None
    writes: bool


def rehearse(
    vault: sealing.Vault, document: Document, at: Key, trial: Trial, secret_key: str
) -> Rehearsal:
    """Text may spell a secret in ways that no search finds, so none is kept of a value with one."""
    key, item = at.key, at.item
    labels = items.labels(document.data, document.route(key))
    pairs = (vault.seal(names, keys.spell(route)).items() for route, names in labels if names)
    label = " › ".join(" ".join(f"{k[:40]}={as_text(v)[:60]}" for k, v in one) for one in pairs)
    identity = document.identity(key)
    found = Rehearsal(identity and vault.digest(identity), label)
    now = document.get(key).value
    if not document.get(key, item).equals(trial.old) or vault.seal(now, secret_key) != now:
        return found
    try:
        after = document.changed(key, trial.new, item, trial.patch)
        texts, undo = (document.spelling(key), after.spelling(key)), after.undo(document, key, item)
    except DocumentError:
        if trial.writes:
            raise
        return found
    if any(map(vault.suspects, (*texts, *(undo or ())))):
        return found
    old, new = texts if item is None else ("", "")
    return replace(found, old=old, new=new, undo=undo)

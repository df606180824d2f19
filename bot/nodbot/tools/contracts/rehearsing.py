"""A change tried out on a copy of its file or resource, for the preview and for a revert."""

from contextlib import suppress
from dataclasses import dataclass, replace

from nodbot.tools.contracts import sealing
from nodbot.tools.contracts.expressions import as_text
from nodbot.tools.documents import Document, DocumentError, Patch, State, items, keys
from nodbot.tools.documents.document import Item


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


def rehearse(
    vault: sealing.Vault,
    document: Document,
    key: str,
    item: Item,
    change: tuple[State, State, Patch | None],
    secret_key: str,
) -> Rehearsal:
    """Text may spell a secret in ways that no search finds, so none is kept of a value with one."""
    old, new, patch = change
    labels = items.labels(document.data, document.route(key))
    pairs = (vault.seal(names, keys.spell(at)).items() for at, names in labels if names)
    label = " › ".join(" ".join(f"{k[:40]}={as_text(v)[:60]}" for k, v in one) for one in pairs)
    identity = document.identity(key)
    found = Rehearsal(identity and vault.digest(identity), label)
    now = document.get(key).value
    with suppress(DocumentError):  # the write reports it, unless a command makes the change
        if document.get(key, item).equals(old) and vault.seal(now, secret_key) == now:
            after = document.changed(key, new, item, patch)
            texts, undo = (
                (document.spelling(key), after.spelling(key)),
                after.undo(document, key, item),
            )
            if not any(map(vault.suspects, (*texts, *(undo or ())))):
                old_text, new_text = texts if item is None else ("", "")
                return replace(found, old=old_text, new=new_text, undo=undo)
    return found

"""Which of this review's findings are earlier ones, and what has become of the rest.

Invariants:
- An id is given once, from the path, the rule and the line's text, and then stays with the finding.
- A finding is gone only on evidence: the diff no longer has its line, or its rule read that line
  and did not fire. That a model did not repeat it is no evidence, nor is an edit that none read.
- A finding that is not reported again keeps its score. One that is on the forge is never folded.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from nodbot.tools import screening
from nodbot.tools.changes import Change
from nodbot.tools.findings import Finding, State, rank
from nodbot.tools.forges.base import Anchor
from nodbot.tools.reviews.meaning import graver, shared_words
from nodbot.tools.reviews.spots import SAME_PLACE, Place, Places, Spot

NEAR = 3  # lines by which a model may miss the one that it named before
_SCORE = (
    *("confidence", "models", "template", "votes", "readers"),
    *("evidence", "second_pass", "rebuttal"),
)


@dataclass(frozen=True)
class Tracked:
    """`origin` is the file's path on the target branch. `anchor` holds for one head only.

    It is `doubtful` if its confidence is under the threshold.
    """

    finding: Finding
    origin: str
    spot: Spot | None = None
    anchor: Anchor | None = None
    posted: bool = False
    dismissed: bool = False
    gone: bool = False
    doubtful: bool = False

    @property
    def id(self) -> str:
        return self.finding.id

    @property
    def state(self) -> State:
        if self.gone and (self.posted or not self.dismissed):
            return "fixed"
        if self.dismissed:
            return "dismissed"
        return "posted" if self.posted else "folded" if self.doubtful else "new"

    @property
    def open(self) -> bool:
        return self.state in ("new", "posted")

    @property
    def stated(self) -> Finding:
        return replace(self.finding, state=self.state)


def track(
    change: Change,
    found: Sequence[Finding],
    earlier: Sequence[Tracked] = (),
    threshold: float = 0,
    unread: Collection[str] = (),
) -> list[Tracked]:
    """All of them, each with its id and its present place: the open ones first, worst first.

    `unread` are the paths whose change no model has read.
    """
    files = {file.path: Places(file) for file in change.files}
    fresh = [_placed(finding, files.get(finding.path), threshold) for finding in found]
    known = _follow(change, files, earlier)
    same = _pair(known, fresh, {old.id for old in earlier if old.gone})

    fired = Counter((finding.path, finding.rule) for finding in found)
    tracked = []
    for at, old in enumerate(known):
        if at in same:
            old = _found_again(old, fresh[same[at]])
        elif _fell_silent(change, files.get(old.finding.path), old, fired):
            old = replace(old, gone=True)
        elif old.gone and old.finding.source == "model" and old.finding.path in unread:
            old = replace(old, gone=earlier[at].gone)
        tracked.append(old)
    taken, repeats = {old.id for old in known}, set(same.values())
    tracked += [_named(new, taken) for at, new in enumerate(fresh) if at not in repeats]
    tracked = [replace(one, doubtful=one.finding.confidence < threshold) for one in tracked]
    # Nobody was asked to mend what was folded away, so it is not called fixed.
    tracked = [one for one in tracked if one.posted or not (one.doubtful and one.gone)]
    return sorted(tracked, key=lambda one: (not one.open, rank(one.finding)))


def _placed(finding: Finding, places: Places | None, threshold: float) -> Tracked:
    origin = (places and places.file.old_path) or finding.path
    place = places and places.of(finding)
    spot, anchor = (place.spot, place.anchor) if place else (None, None)
    return Tracked(finding, origin, spot, anchor, doubtful=finding.confidence < threshold)


def _named(new: Tracked, taken: set[str]) -> Tracked:
    finding, spot = new.finding, new.spot
    what = (new.origin, finding.rule, spot and (spot.mark == "-", spot.text, spot.twin))
    ids = (hashlib.sha256(ascii((what, n)).encode()).hexdigest()[:10] for n in count())
    taken.add(id := next(id for id in ids if id not in taken))
    return replace(new, finding=replace(finding, id=id, state="new"))


# Following an earlier finding to where its line is now


def _follow(change: Change, files: dict[str, Places], earlier: Sequence[Tracked]) -> list[Tracked]:
    renamed = {p.file.old_path: p for p in files.values() if p.file.status == "R"}
    homes = [files.get(e.finding.path) or renamed.get(e.origin) for e in earlier]
    # A file that the change itself adds shows no rename, so its lines must speak for it.
    homeless = {e.spot.text for e, home in zip(earlier, homes, strict=True) if e.spot and not home}
    abroad: dict[str, list[Place]] = defaultdict(list)
    for places in files.values():
        if homeless and places.file.status in "ARC":
            for text in homeless & places.texts:
                abroad[text] += places.with_text(text)
    offers = []
    for at, (old, home) in enumerate(zip(earlier, homes, strict=True)):
        if spot := old.spot:
            equal = home.with_text(spot.text) if home else abroad[spot.text]
            offers += [(score, at, place) for score, place in _offers(old, equal, bool(home))]
    # Each line goes to one earlier line, with all the findings that were on that.
    owners: dict[Anchor, object] = {}
    found: dict[int, Place] = {}
    for _, at, place in sorted(offers, key=lambda offer: offer[0], reverse=True):
        line = (earlier[at].finding.path, earlier[at].spot)
        if at not in found and owners.setdefault(place.anchor, line) == line:
            found[at] = place
    return [
        _at(old, found[at]) if at in found else _lost(change, old, homes[at])
        for at, old in enumerate(earlier)
    ]


def _offers(old: Tracked, equal: list[Place], at_home: bool) -> list[tuple[Any, Place]]:
    """Those of the lines with its text that it may be, with how likely each is."""
    spot, offers = old.spot, []
    assert spot
    for place in equal:
        now = place.spot
        if at_home and not old.gone:
            # With as many equal lines as before, one of them is it, wherever they have moved.
            counted = now.mark == spot.mark and now.twins >= spot.twins
            fits = counted or spot.likeness(now) >= SAME_PLACE
        else:
            fits = spot.among_same_lines(now)
        if fits and (now.mark == "-") == (spot.mark == "-"):
            offers.append(((spot.likeness(now), not old.gone, -abs(now.twin - spot.twin)), place))
    return sorted(offers, key=lambda offer: offer[0], reverse=True)[: 2 * screening.MOST]


def _at(old: Tracked, place: Place) -> Tracked:
    assert old.spot
    finding = replace(
        old.finding,
        path=place.file.path,
        line=place.anchor.new,
        quote=place.text.strip()[:200],
        suggestion=old.finding.suggestion if old.spot.exact == place.spot.exact else None,
    )
    origin = place.file.old_path or place.file.path
    return replace(
        old, finding=finding, origin=origin, spot=place.spot, anchor=place.anchor, gone=False
    )


def _lost(change: Change, old: Tracked, home: Places | None) -> Tracked:
    """One with no line, or whose line the diff does not show."""
    if home is None:
        gone = change.complete
    elif (
        home.file.skip == "missing"
        or (home.file.binary and not home.file.patch)
        or old.spot is None
    ):
        gone = False
    elif old.spot.mark == " ":  # the diff may only have stopped showing it
        gone = any(place.spot.mark == "-" for place in home.with_text(old.spot.text))
    else:
        gone = True
    path = home.file.path if home else old.finding.path
    finding = replace(old.finding, path=path, line=None, suggestion=None)
    return replace(old, finding=finding, anchor=None, gone=gone or old.gone)


def _fell_silent(
    change: Change, home: Places | None, old: Tracked, fired: Counter[tuple[str, str | None]]
) -> bool:
    finding = old.finding
    if finding.source != "rule" or home is None:
        return False
    capped = fired[finding.path, finding.rule] >= screening.MOST
    unread = home.file.skip and (old.spot or home.file.skip not in ("lock", "binary"))
    return not (change.problems or capped or unread)


# Pairing what was found now with what was known


def _pair(
    known: Sequence[Tracked], fresh: Sequence[Tracked], long_gone: set[str]
) -> dict[int, int]:
    """From places in `known` to those in `fresh`, one to one, the surest pairs first."""
    in_file, gone = defaultdict(list), defaultdict(list)
    for at, old in enumerate(known):
        in_file[old.finding.rule, old.finding.path].append(at)
        if old.gone:
            gone[old.finding.rule, old.spot and old.spot.text].append(at)
    pairs = []
    for there, new in enumerate(fresh):
        rule, text = new.finding.rule, new.spot and new.spot.text
        for at in {*in_file[rule, new.finding.path], *gone[rule, text]}:
            alike = shared_words(known[at].finding, new.finding)
            if sure := _sureness(known[at], new, alike, known[at].id in long_gone):
                pairs.append((-sure, -alike, at, there))
    same: dict[int, int] = {}
    used = set()
    for _, _, at, there in sorted(pairs):
        if at not in same and there not in used:
            same[at] = there
            used.add(there)
    return same


def _sureness(old: Tracked, new: Tracked, alike: float, long_gone: bool) -> int:
    was, now = old.spot, new.spot
    same_file = old.finding.path == new.finding.path
    by_model = new.finding.source == "model"
    if alike < 0.5 and _another_fault(old, new):
        return 0
    if same_file and not old.gone and old.anchor == new.anchor and bool(was) == bool(now):
        return 4  # however it is worded
    if was and now and old.anchor is None and was.text == now.text:  # it has moved far
        followed = not long_gone and (same_file or (by_model and alike >= 0.5))
        return 3 * (followed or was.among_same_lines(now))
    if alike < 0.5 or (new.doubtful and old.posted and not old.anchor):  # or it would be posted
        return 0
    if not (was and now):
        if by_model:
            return int(same_file and not old.gone)
        return int(was is now and (same_file or (old.gone and not long_gone)))
    if old.gone:  # the line was edited, and still has the fault
        return 2 * (same_file and not long_gone and was.likeness(now) > SAME_PLACE)
    lines = (old.finding.line, new.finding.line)
    near = None not in lines and abs((lines[0] or 0) - (lines[1] or 0)) <= NEAR
    return int(by_model and near and was.text != now.text and alike >= 0.75)


def _another_fault(old: Tracked, new: Tracked) -> bool:
    """Whether other words for one place say something else, and are not a mere rewording."""
    if new.finding.source == "rule":
        return not new.finding.detail  # a rule with advice has one thing to say, a linter many
    return new.spot is None or graver(new.finding, old.finding)


def _found_again(old: Tracked, new: Tracked) -> Tracked:
    """A model's first words stand, since people may have read them. So does the better score."""
    was, now = old.finding, new.finding
    shown = old.posted or not old.doubtful
    if was.source == "model" and shown and not old.gone and (old.anchor or not new.anchor):
        refuted = now.second_pass == "refuted" and shared_words(was, now) >= 0.5
        scored = now if refuted or now.confidence > was.confidence else was
        score = {name: getattr(scored, name) for name in _SCORE}
        return replace(old, finding=replace(was, detail=was.detail or now.detail, **score))
    if not (shown or old.gone) and was.confidence > now.confidence:
        return old
    finding = replace(now, id=old.id, state="new")
    return replace(new, finding=finding, posted=old.posted, dismissed=old.dismissed)

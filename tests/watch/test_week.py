"""A simulated week. A kill here is an exception at a journal's write, and then a new app."""

import itertools
import random
import ssl
from collections import Counter

from nodbot.network import Network
from nodbot.store import Journal
from tests.schedules.hosting import Killed

SCHEDULES = """
[schedules.mrs]
run = "watch"
every = "4h"
to = "team"
[schedules.morning]
run = "digest"
cron = "0 9 * * *"
to = "ops"
"""


class Week:
    def __init__(self, team, monkeypatch):
        self.team, self.forge, self.host = team, team.forge, team.host
        self.random, self.names = random.Random(10), itertools.count(1)
        self.fate = random.Random(6)  # apart, or a new kind of journal entry would change the week
        self.events, self.faults, self.calm = Counter(), {}, False
        append = Journal.append
        # Each new app would read the system's authorities again, for a fifth of the test's time.
        monkeypatch.setattr(Network, "tls", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

        def append_or_die(journal, entry, *rest):
            # A message that is sent and not yet recorded may be repeated, by design.
            if entry["type"] != "sent":
                self.perhaps_die()
            append(journal, entry, *rest)
            self.perhaps_die()

        monkeypatch.setattr(Journal, "append", append_or_die)

    def perhaps_die(self):
        if not self.calm and self.fate.random() < 0.02:
            self.events["kill"] += 1
            raise Killed

    def live(self, seconds):
        end = self.host.now + seconds
        while True:
            try:
                following = self.host.wake()
                timer = self.host.app.store.index.next_timer(self.host.now)
                if self.host.now >= end:
                    return
                self.host.now = min(end, following, timer or end)
            except Killed:
                self.host.restart()

    def happen(self):
        opened = [mr for mr in self.forge.mrs.values() if mr.state == "opened"]
        kinds = ["open", "push", "push", "rebase", "merge", "outage", "limit", "lost reply"]
        kind = self.random.choice(kinds) if len(opened) > 1 else "open"
        mr = self.random.choice(opened) if opened else None
        self.events[kind] += 1
        self.forge.down = kind == "outage"
        if kind == "open":
            number = next(self.names)
            mr = self.forge.open_mr(iid=number, files={f"m{number}.py": self.fault(number, "")})
        elif kind == "push":  # at the top, so that every earlier finding moves
            mr.push({f"m{mr.iid}.py": self.fault(mr.iid, mr.files[f"m{mr.iid}.py"])})
        elif kind == "rebase":
            self.forge.hold({f"other{next(self.names)}.py": "a = 1\n"})
            mr.rebase()
        elif kind == "merge":
            mr.merge()
        elif kind == "limit":
            self.forge.limit(600, times=2, method=self.random.choice(["ANY", "WRITE"]))
        elif kind == "lost reply":
            self.forge.lose_reply()
        if kind in ("open", "push", "rebase") and self.random.random() < 0.5:
            self.team.hook(mr, "open" if kind == "open" else "push")

    def fault(self, number, rest):
        self.faults[number] = self.faults.get(number, 0) + 1
        return f"value_{next(self.names)} = total / 0\n{rest}"


def test_each_head_is_reviewed_once_no_comment_is_doubled_and_each_digest_is_made_once(
    either, monkeypatch
):
    either.configure(SCHEDULES, repo='post = "auto"\n')
    week, forge, host = Week(either, monkeypatch), either.forge, either.host
    for _ in range(7 * 6 - 3):
        week.happen()
        week.live(4 * 3600)
    forge.down, week.calm = False, True
    forge._hooks.clear()
    week.live(16 * 3600)
    assert min(week.events[kind] for kind in ("kill", "outage", "limit", "rebase", "merge")) >= 3

    results = [run.end.get("result") for run in either.reviews]
    heads = Counter((result["target"], result["head"]) for result in results if result)
    assert set(heads.values()) == {1}
    assert all(run.ended for run in host.runs)
    for mr in forge.mrs.values():
        bodies = [(comment.path, comment.body) for comment in mr.comments]
        assert (len(bodies), len(mr.notes) <= 1) == (len(set(bodies)), True)
        assert len(bodies) <= week.faults[mr.iid]
        if mr.state == "opened":
            assert mr.head in {head for _, head in heads}
            assert (len(bodies), len(mr.notes)) == (week.faults[mr.iid], 1)

    digests = [run.end["result"] for run in host.runs if run.workflow == "digest"]
    assert len(digests) == sum(channel == "ops" for channel, _ in host.posts) == 8
    assert [d["start"] for d in digests[1:]] == [d["end"] for d in digests[:-1]]
    merged = [repo["merged"]["items"] for d in digests for repo in d["repos"] if repo["merged"]]
    assert sorted(item["url"] for items in merged for item in items) == sorted(
        mr.url for mr in forge.mrs.values() if mr.merged
    )

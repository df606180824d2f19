"""One round: a new state folder, a storm of so many kills, a calm, and the checks."""

import itertools
import random
import signal
import time
from collections import Counter
from contextlib import suppress

from tests.soak import checks, leaks
from tests.soak.people import People
from tests.soak.process import DELAY, FUSE
from tests.support import eventually

TICK = 0.04
CROWD = 6  # with more runs than this taking steps, people start fewer
STUCK = 60  # real seconds with no progress. It ends only a round that has already failed
KILLS = ["disk"] * 6 + ["service"] * 3 + ["effect"] * 4 + ["chat"] * 3 + ["moment"] * 2
KILLS += ["burst", "start"]
LOCAL = ["commit", "commit", "agent", "change_setting"]  # errands that `DELAY` is for


def table(figures):
    return "\n".join(f"{count:8,} {name}" for name, count in sorted(figures.items()))


class Round:
    def __init__(self, world, seed):
        self.world, self.seed, self.people = world, seed, People(world, seed)
        self.tally = Counter()

    def play(self, kills):
        """Gives the violations."""
        dice = random.Random(self.seed)
        kinds = [
            kind for _ in range(0, kills, len(KILLS)) for kind in dice.sample(KILLS, len(KILLS))
        ]
        for number, kind in enumerate(kinds[:kills]):
            self._live_and_die(kind, random.Random(f"{self.seed} life {number}"))
        if self._calm():
            self._tidy()
        return checks.violations(self.world, self.people)

    def figures(self):
        runs = self.world.journals.runs.values()
        steps = [step for run in runs for step in run.steps()]
        found = self.tally + self.people.tally + self.world.weather.tally
        found.update(f"runs {run.status}" for run in runs)
        found["effects"] = sum(step.kind == "effect" and step.status == "done" for step in steps)
        found["questions"] = sum(len(run.questions) for run in runs)
        return found

    def report(self, found, kills):
        """It also writes down what people did and saw, beside the state folder and the logs."""
        folder = self.world.folder
        acts = (
            f"{act}, {'' if act.accepted else 'not '}acknowledged\n" for act in self.people.acts
        )
        (folder / "acts.txt").write_text("".join(acts), "utf-8")
        for chat in self.world.chats:
            (folder / f"{type(chat).__name__.lower()}.txt").write_text(chat.transcript, "utf-8")
        self.world.write_down()
        (folder / "violations.txt").write_text("\n".join(found), "utf-8")
        by_check = itertools.groupby(found, lambda one: one.partition(":")[0])
        return "\n".join([
            *(one for _, group in by_check for one in itertools.islice(group, 8)),
            f"To repeat it: make {self.world.target} KILLS={kills} SEED={self.seed}",
            f"All violations, the chats, what people did, the logs and the state are in {folder}",
        ])  # fmt: skip

    def _live_and_die(self, kind, dice):
        world, bot = self.world, self.world.bot
        world.weather.storm = dice.choice([0, 0.05, 0.1, 0.3])
        bot.start()
        if kind == "start":
            time.sleep(dice.uniform(0, 0.3))
        else:
            self._wait_until_ready()
            self._live(kind, dice)
        self._require(bot.end() == {-signal.SIGKILL}, "The bot stopped by itself")
        world.weather.aim()
        world.weather.settle()
        for chat in world.chats:
            chat.drop()
        world.journals.read()
        world.leaks += leaks.in_files(world)
        self.tally["kills"] += 1
        self.tally["kills with a step under way"] += bool(world.journals.busy)
        self.tally["kills with an effect under way"] += any(
            step.intent and step.status == "running"
            for run in world.journals.busy
            for step in run.steps()
        )
        world.skip(dice.choice([0, 0, 5, 40, 70]))

    def _live(self, kind, dice):
        """Until the kill that is set halfway through, or for a while longer if it never comes."""
        world, people, before = self.world, self.people, dice.randint(1, 10) * self.world.slow
        people.redeliver()
        if kind == "effect":
            people.start(dice.choice(LOCAL), dice.choice(["Slack", "WeCom"]))
        after = {"moment": 0, "burst": 0, "effect": 30}.get(kind, 15) * world.slow
        for tick in range(before + 1 + after):
            if not world.bot.alive:
                return
            self._reach()
            if tick == before:
                self._set_kill(kind, dice)
            crowded = len(world.journals.busy) > CROWD
            if not world.journals.busy or dice.random() < (0.03 if crowded else 0.3):
                people.start_next()
            if dice.random() < 0.2:
                people.meddle()
            world.disturb()
            people.look()
            time.sleep(dice.uniform(0, 2 * TICK))

    def _set_kill(self, kind, dice):
        if kind == "disk":
            self.world.bot.dials[FUSE] = dice.randint(1, 60)
        elif kind == "effect":
            self.world.bot.dials[DELAY] = dice.choice([1, 3, 10, 20, 40, 80])
        elif kind == "service":
            self.world.weather.aim(("forge", "book", "admin"), dice.randint(1, 2))
        elif kind == "chat":
            self.world.weather.aim(("slack", "robot", "app", "model"), dice.randint(1, 8))
        elif kind == "burst":
            self.people.burst(30)
            time.sleep(dice.uniform(0, 0.1))

    def _calm(self):
        """No more faults or kills, until every errand has been run and every run is over."""
        world, people = self.world, self.people
        world.weather.storm, people.playful = 0, False
        world.bot.start()
        self._wait_until_ready()
        people.redeliver()
        for _ in range(5):  # some errands need the runs of others
            for errand in people.untried():
                people.start(*errand)
            if not (rested := self._come_to_rest()) or not people.untried():
                break
        self._stop()
        return rested

    def _tidy(self):
        """A start some hours later, which must clear away the files that kills left."""
        self.world.skip(2 * 3600)
        self.world.bot.start()
        self._wait_until_ready()
        with suppress(AssertionError):  # the checks say which are left
            eventually(lambda: self.world.journals.read() and not any(leaks.ownerless(self.world)))
        self._come_to_rest()
        self._stop()

    def _stop(self):
        self._require(self.world.bot.end(signal.SIGTERM) == {0}, "The bot did not stop cleanly")
        for chat in self.world.chats:
            chat.drop()

    def _come_to_rest(self):
        """Whenever no step is under way and nothing moves, a minute passes. False if stuck."""
        world, journals = self.world, self.world.journals
        last, since, skips = None, time.monotonic(), 0
        while time.monotonic() < since + STUCK and skips < 60 and world.bot.alive:
            self._reach()
            self.people.look()
            if last != (last := self._progress()):
                since, skips = time.monotonic(), 0
            elif not journals.busy and time.monotonic() > since + 0.2 * (skips + 1):
                if journals.unfinished:
                    world.skip(65)
                elif not self.people.waiting():
                    return True
                skips += 1
            time.sleep(TICK)
        return False

    def _progress(self):
        """Polls and reminders go on for ever, and so do not count."""
        return sum(
            entry["type"] not in ("nudge", "wait") and "reminder" not in entry.get("message", "")
            for run in self.world.journals.runs.values()
            if not (run.workflow == "watch" and run.starter.unattended)
            for entry in run.entries
        )

    def _reach(self):
        self._address = self._address or self.world.bot.address
        return all([self._address] + [chat.reach(self._address) for chat in self.world.chats])

    def _wait_until_ready(self):
        deadline, self._address = time.monotonic() + STUCK, None
        while not self._reach():
            self._require(
                self.world.bot.alive and time.monotonic() < deadline, "The bot did not start"
            )
            time.sleep(0.01)

    def _require(self, condition, what):
        log = self.world.bot.lives[-1].log
        assert condition, f"{what}. The end of {log}:\n{log.read_text('utf-8')[-3000:]}"

"""Plays the people. They answer only what is on a card, and never again once the bot took it.

They read a journal only for what `show RUN` would tell them: what a question is about.
"""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

from tests.fakes import forge
from tests.fakes.http import call
from tests.soak import effects, errands, planted
from tests.soak.chats import STAFF, STRANGER, Away, Shown, key_of
from tests.soak.errands import ERRANDS

PATIENCE = 3.0  # seconds before someone repeats an answer that the bot has not acknowledged
# How often a button that runs a command is clicked, by its command.
CLICKED = {"review": 0.6, "retry": 0.7, "mark": 0.1, "approve-mr": 0.15, "merge": 0.1}


class People:
    def __init__(self, world, seed):
        self.world, self.acts, self.tally = world, [], Counter()
        self.decided = {}  # by question: the value that those who may answer it give
        self.answers = defaultdict(list)  # by question: their tries
        self.playful = True  # whether they also cancel, retry, and click what they should not
        self._dice, self._seed = random.Random(f"{seed} people"), seed
        self._tags = (f"t{number}" for number in itertools.count(1))
        self._deck, self._looked_at, self._old_cards, self._started = [], set(), [], {}

    # Starting things

    def start_next(self):
        """The next of a deck that has each errand on each platform."""
        if not self._deck:
            self._deck = list(itertools.product(ERRANDS, ("Slack", "WeCom")))
            self._dice.shuffle(self._deck)
        self.start(*self._deck.pop())

    def start(self, name, platform):
        tag = next(self._tags)
        dice = random.Random(f"{self._seed} {tag}")
        chat = dice.choice([chat for chat in self.world.chats if chat.platform == platform])
        errand = ERRANDS[name][1](self.world, tag, dice)
        person, file = errand.person or dice.choice(STAFF), chat.takes_files and errand.file
        self.world.uploads.update(errand.file[1:])
        line = errand.line if file else errand.instead or errand.line
        if act := self._do(partial(chat.write, person, line, dice, file), starts=True):
            self._started[act.key] = name, platform

    def untried(self):
        """The errands that have no run yet on one of the platforms."""
        runs = self.world.journals.runs.values()
        tried = {(self._started.get(key_of(run)), run.workflow) for run in runs}
        pairs = itertools.product(ERRANDS, ("Slack", "WeCom"))
        return [pair for pair in pairs if (pair, ERRANDS[pair[0]][0]) not in tried]

    def waiting(self):
        """Whether a command has no run yet, though it was acknowledged or sent in the calm."""
        keys = set(map(key_of, self.world.journals.runs.values()))
        life = len(self.world.bot.lives)
        due = (act for act in self.acts if act.starts and (act.accepted or act.life == life))
        return any(act.key not in keys for act in due)

    def burst(self, size):
        for tag in itertools.islice(self._tags, size):
            line = f"note {tag}" + " --blind" * (self._dice.random() < 0.3)
            self._do(partial(self.world.slack.write, "mei", line, self._dice), starts=True)

    def _do(self, action, *, starts=False, count=""):
        with suppress(Away):
            act = action()
            act.starts, act.life, act.at = starts, len(self.world.bot.lives), time.monotonic()
            self.acts.append(act)
            self.tally[count or ("commands" if starts else "other acts")] += 1
            return act
        return None

    # Mischief

    def meddle(self):
        self._dice.choice([self._repeat] * 4 + [self._click_late] * 2 + [
            self._cancel, self._push, self._call_hook, self._type_secret, self._drop_socket
        ])()  # fmt: skip

    def _repeat(self):
        """As a platform does that has missed an acknowledgement."""
        if recent := [act for act in self.acts[-20:] if act.life >= len(self.world.bot.lives) - 1]:
            self._deliver_again(self._dice.choice(recent))

    def redeliver(self):
        for act in self.acts:
            recent = len(self.world.bot.lives) - act.life <= 3
            if act.retried and recent and not act.accepted:
                self._deliver_again(act)

    def _deliver_again(self, act):
        with suppress(Away):
            act.deliveries.append(act.again())
            self.tally["repeated events"] += 1

    def _click_late(self):
        """Any button of a card as it was, when its question has been closed."""
        if closed := [one for one in self._old_cards[-30:] if not one[2].open]:
            person, shown, _ = self._dice.choice(closed)
            labels = [label for label in shown.buttons if label not in shown.commands]
            press = partial(shown.chat.press, person, shown, self._dice.choice(labels))
            self._do(press, count="late answers")

    def _cancel(self):
        runs = [run for run in self.world.journals.unfinished if not run.starter.unattended]
        if runs and (run := self._dice.choice(runs)):
            self._type(run.starter.name, f"cancel {run.id}", "cancels")

    def _type_secret(self):
        self._type("mei", f"note {planted.DEPLOY}", "other acts")

    def _type(self, person, line, count):
        chat = self._dice.choice(self.world.chats)
        self._do(partial(chat.write, person, line, self._dice), count=count)

    def _some_mr(self):
        found = [
            (name, mr)
            for name, made in self.world.forges.items()
            for mr in list(made.mrs.values())[-2:]
            if mr.state == "opened"
        ]
        return self._dice.choice(found) if found else (None, None)

    def _push(self):
        if mr := self._some_mr()[1]:
            mr.push(errands.code(next(self._tags), self._dice))
            self.tally["pushes"] += 1

    def _call_hook(self):
        tag, repo = next(self._tags), self._dice.choice(["shop", "api", "auto", "bots"])
        mr, _ = errands.opened(self.world, tag, self._dice, [repo], labels=["watch"])
        headers, body = mr.delivery("open", forge.SECRET + repo)
        request = ("POST", f"{self.world.bot.address}/hooks/{mr.forge.kind}", body, headers)
        for _ in range(2):
            threading.Thread(target=call, args=request, daemon=True).start()
        self.tally["forge hooks"] += 2

    def _drop_socket(self):
        slack = self.world.slack
        self._dice.choice([self.world.robot] + [slack] * (not slack.http)).drop()
        self.tally["dropped sockets"] += 1

    # Cards

    def look(self):
        """Go through every chat once."""
        self.world.journals.read()
        self._unblock()
        for chat in self.world.chats:
            for message, shown in chat.cards():
                if self.playful and message not in self._looked_at:
                    self._click_commands(shown)
                self._looked_at.add(message)
                found = shown.question and self.world.journals.question(shown.question)
                if found and found[1].open:
                    self._consider(shown, *found)
            for person, id in chat.forms():
                self._submit(chat, person, self.world.journals.question(id)[1])
        self._look_for_typed_questions()

    def _look_for_typed_questions(self):
        """With more options than WeCom's cards hold, a message says what to type."""
        for run in self.world.journals.unfinished:
            if (asked := run.question) and len(asked.shown["control"].get("options", ())) > 20:
                for chat in (self.world.robot, self.world.app):
                    for message in chat.messages[:]:
                        if f"To answer: answer {asked.id}" in message.text:
                            self._consider(Shown(chat, message, {}), run, asked)

    def _unblock(self):
        """Once the faults are over, one `retry` must get a run past a circuit breaker."""
        for run in () if self.playful else self.world.journals.unfinished:
            if run.status == "blocked" and run not in self._looked_at:
                self._looked_at.add(run)
                self._type(run.starter.name, f"retry {run.id}", "retries")

    def _click_commands(self, shown):
        people = [person for person in STAFF if shown.chat.sees(person, shown.message)]
        for label, command in shown.commands.items():
            name, *words = command.split()
            if "--post" in words and any(run.id in words for run in self.world.journals.busy):
                continue  # they would be told to try again
            if people and self._dice.random() < CLICKED.get(name, 0):
                person = self._dice.choice(people)
                if name == "retry" and (run := self.world.journals.runs.get(words[0])):
                    person = run.starter.name if run.starter.name in people else person
                press = partial(shown.chat.press, person, shown, label)
                count = "retries" if name == "retry" else ""
                if act := self._do(press, starts=not count, count=count):
                    act.what = command

    def _consider(self, shown, run, question):
        if self.playful and self._dice.random() < 0.6:
            return  # people take their time
        if question.id not in self.decided:
            if (value := self._decide(run, question)) is None:
                return
            self.decided[question.id] = value
            if self.playful and not run.starter.unattended and self._dice.random() < 0.3:
                self._answer(shown, question, STRANGER, "wrong people's answers")
        for person in _approvers(run, question):
            tries = [act for act in self.answers[question.id] if act.person == person]
            if not any(act.accepted and act.final for act in tries) and self._is_time(tries):
                for _ in range(1 + (self.playful and self._dice.random() < 0.2)):  # a double click
                    if act := self._answer(shown, question, person, "answers"):
                        self.answers[question.id].append(act)

    def _is_time(self, tries):
        if not tries or tries[-1].life < len(self.world.bot.lives):
            return True
        return time.monotonic() > tries[-1].at + PATIENCE

    def _decide(self, run, question):
        control, dice = question.shown["control"], self._dice
        values = [option["value"] for option in control.get("options", ())]
        if question.slot.kind == "effect":
            if (truth := effects.happened(self.world, run, question.slot)) is None:
                return None
            self.tally["doubts"] += 1
            return "stop" if dice.random() < 0.1 else "happened" if truth else "again"
        if control["kind"] == "choice":
            usual = "yes" in control and (dice.random() < 0.75 or not self.playful)
            return control["yes"] if usual else dice.choice(values)
        if control["kind"] == "form":
            return {"region": "east", "minutes": 30}
        return values[:1] or (7 if run.workflow == "digit-sum" else "fix: say it better")

    def _answer(self, shown, question, person, count):
        """By a button where the person has one, and now and then by typing."""
        chat, value, control = shown.chat, self.decided[question.id], question.shown["control"]
        by_key = {key.replace(f":{question.id}", ""): label for label, key in shown.buttons.items()}
        label = tick = None
        if control["kind"] == "choice":
            label = by_key.get(f"answer:{[o['value'] for o in control['options']].index(value)}")
        elif "submit" in by_key:
            label, tick = (
                by_key["submit"],
                [shown.message.card["checkbox"]["option_list"][0]["text"]],
            )
        form = by_key.get("open") if control["kind"] != "choice" else None
        if (label or form) and chat.sees(person, shown.message) and self._dice.random() < 0.85:
            action = partial(chat.press, person, shown, label or form, tick)
            self._old_cards.append((person, shown, question))
        else:
            form = None
            action = partial(
                chat.write, person, f"answer {question.id} {_typed(value)}", self._dice
            )
        if act := self._do(action, count=count):
            act.final = not form
        return act

    def _submit(self, chat, person, question):
        value = self.decided[question.id]
        labels = [o["text"]["text"] for o in _options(chat.modal(chat.ids[person]))]
        fill = partial(chat.fill, person, labels[:1] if isinstance(value, list) else str(value))
        if act := self._do(fill, count="forms"):
            self.answers[question.id].append(act)


def _options(inputs):
    return inputs.get("Your answer", {}).get("element", {}).get("options", ())


def _approvers(run, question):
    """As many as it takes."""
    policy = question.policy
    if policy["approvers"] == ["leads"]:
        return ["lead", "kai"][: policy["quorum"]]
    if policy["approvers"]:  # whoever answered the question before
        return [a["by"]["name"] for q in run.questions.values() for a in q.answers][-1:]
    return ["lead" if run.starter.unattended else run.starter.name]


def _typed(value):
    if isinstance(value, dict):
        return " ".join(f"{name}={given}" for name, given in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value[0] if isinstance(value, list) else value)

"""Answers, restarts, timers and edits in any order, against a simple model of the promises."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nodbot import AskUser, Call, Effect, Expired, Say, workflow
from nodbot.testing import Harness, Refused
from tests.world import TEAM, do, done

LEADS, HOURS = {"ann", "bo", "cy"}, 10


def release(target, plan, wording):
    @workflow
    def flow():
        yield from Say(wording)
        yield from Call(str, plan)
        try:
            agreed = yield from AskUser(
                f"Deploy to {target}?",
                approvers="leads",
                quorum=2,
                allow_starter=False,
                expires=f"{HOURS}h",
                remind="3h",
                escalate=("4h", "managers"),
            )
        except Expired:
            return "expired"
        if not agreed:
            return "refused"
        yield from Effect(do, target)
        return "deployed"

    return flow


class Release(RuleBasedStateMachine):
    """The model: one open question, for one target, with its age and its yeses."""

    def __init__(self):
        super().__init__()
        done.clear()
        self.bot = Harness(settings=TEAM)
        self.code = {"target": "staging", "plan": 0, "wording": "a"}
        self.run = self.bot.start(release(**self.code), by="ann")
        self.outcome, self.deployed, self.old_ids, self.differences = None, [], [], []
        self.seen = dict(self.code)
        self.asked()

    def teardown(self):
        self.bot.__exit__()

    def asked(self):
        self.age, self.yeses, self.id = 0, set(), self.run.question.id
        assert self.id not in self.old_ids

    def replayed(self):
        """The run has been driven. True if the question that was open still stands."""
        step = next(
            (name for name in ("plan", "target") if self.seen[name] != self.code[name]), None
        )
        self.differences = [*self.differences, step] if step else []
        moved, self.seen = self.seen["target"] != self.code["target"], dict(self.code)
        if self.differences[-3:] == [step] * 3:
            self.outcome = "blocked"
        elif moved:
            self.old_ids.append(self.id)
            self.asked()
        return not (moved or self.outcome)

    @rule(target_=st.sampled_from(["staging", "production"]))
    def edit_the_question(self, target_):
        self.edit(target=target_)

    @rule(plan=st.integers(0, 1), wording=st.sampled_from("ab"))
    def edit_what_comes_before(self, plan, wording):
        self.edit(plan=plan, wording=wording)

    def edit(self, **changes):
        self.code |= changes
        self.bot.load(release(**self.code))

    @rule()
    def restart(self):
        self.bot.restart()

    @rule()
    def resume(self):
        self.run.resume()
        if not self.outcome:
            self.replayed()

    @rule(hours=st.sampled_from([1, 2, 5]))
    def time_passes(self, hours):
        for _ in range(hours):
            self.bot.wait("1h")
            self.age += 1
            fires = not self.outcome and (self.age % 3 == 0 or self.age in (4, HOURS))
            if fires and self.replayed() and self.age == HOURS:
                self.outcome = "expired"

    @rule(
        who=st.sampled_from(["ann", "bo", "cy", "di", "ed"]),
        yes=st.sampled_from([True] * 5 + [False]),
    )
    def answer(self, who, yes):
        try:
            self.run.answer(yes, by=who, question=self.id)
            counted = True
        except Refused:
            counted = False
        may = not self.outcome and (who in LEADS - {"ann"} or (who == "di" and self.age >= 4))
        step = next(
            (name for name in ("plan", "target") if self.seen[name] != self.code[name]), None
        )
        if may and (step == "target" or (step and self.differences[-2:] == [step] * 2)):
            assert not counted
            self.replayed()
            return
        assert counted == (may and not (yes and who in self.yeses))
        if counted and yes:
            self.yeses.add(who)
        if counted and (not yes or len(self.yeses) == 2) and self.replayed():
            self.outcome = "deployed" if yes else "refused"
            self.deployed = [self.code["target"]] * yes

    @precondition(lambda self: self.old_ids)
    @rule(who=st.sampled_from(["bo", "cy"]))
    def click_an_old_card(self, who):
        verdict = self.bot._engine.answer(self.old_ids[-1], True, self.bot._person(who), "test")
        assert not verdict.counted
        assert "withdrawn" in verdict.text

    @invariant()
    def agrees_with_the_model(self):
        assert done == self.deployed
        assert self.run.said == ["a"]
        if self.outcome == "blocked":
            assert self.run.status == "blocked"
        elif self.outcome:
            assert self.run.result == self.outcome
        else:
            assert (self.run.question.id, self.run.question.text) == (
                self.id,
                f"Deploy to {self.seen['target']}?",
            )
        assert sum(q.open for q in self.run._history.questions.values()) == (not self.outcome)


TestRelease = Release.TestCase
TestRelease.settings = settings(settings(), max_examples=120, stateful_step_count=25)

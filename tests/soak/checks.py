"""What must hold when a round is over. Each check yields its violations, in words."""

import re
from collections import Counter, defaultdict

from tests.fakes.forge import BOT
from tests.soak import contracts, effects, leaks
from tests.soak.chats import STRANGER, key_of


def violations(world, people):
    for chat in world.chats:
        chat.take_stock()
    checks = (conduct, doubles, agreement, approvals, leaks.secrets, questions, commands, endings)
    return [f"{c.__name__}: {found}" for c in checks for found in dict.fromkeys(c(world, people))]


def commands(world, people):
    """An accepted command has exactly one run, no other has two, and no run lacks a command."""
    runs, by_key = world.journals.runs.values(), defaultdict(list)
    for run in runs:
        if not (run.starter.unattended or run.start["parent"]):
            by_key[key_of(run)].append(run)
    for act in people.acts:
        found = by_key.pop(act.key, [])
        if len(found) > act.starts:
            yield f"{act} started {len(found)} runs: {' '.join(run.id for run in found)}"
        elif act.starts and act.accepted and not found:
            yield f"{act} was acknowledged, and has no run"
        for run in found:
            if not run.start.get("personal") and run.id not in act.chat.announced:
                yield f"{act} started run {run.id}, which the chat was never told of"
    yield from (f"nobody asked for run {run.id}" for found in by_key.values() for run in found)
    kept = world.journals.kept()
    for chat in world.chats:
        yield from (f"{chat.name} was told of run {id}, now gone" for id in chat.announced - kept)
    for key in _repeated(run.start["key"] for run in runs if run.start["key"]):
        yield f"several runs have the key {key}"
    yield from (f"{name} never ran in {platform}" for name, platform in people.untried())


def _repeated(things):
    return [thing for thing, times in Counter(things).items() if times > 1]


def doubles(world, people):
    """By the world's records alone."""
    for entry in _repeated((world.book.entries + world.commands_run()).elements()):
        yield f"`{entry}` happened more than once"
    for (step, tag), times in world.targets.changes().items():
        if times > 1 + (tag in world.targets.reverted):
            yield f"the contract of {tag} did {step} {times} times"
    for name, mr in _merge_requests(world):
        if len(effects.summaries(mr)) > 1:
            yield f"{name} has {len(effects.summaries(mr))} summaries"
        said = (re.search(r"finding (\w+) at", c.body)[1] for c in mr.comments if c.author == BOT)
        yield from (f"{name} has several comments on {id}" for id in _repeated(said))
        if len(mr.approvals) > (asked := len(_asked(people, "approve-mr", name))):
            yield f"{name} has {len(mr.approvals)} approvals, for {asked} commands"
    for name, checkout in world.checkouts.items():
        yield from _doubles_in_git(world, name, checkout)
    for content in _reports(world):
        if _repeated(content.splitlines()):
            yield f"an agent's report has a line twice: {content!r}"


def _doubles_in_git(world, name, checkout):
    log = [row.split() for row in checkout.git("log", "--format=%H %T").splitlines()]
    yield from (f"{name} has tree {id} in two commits" for id in _repeated(t for _, t in log))
    told = {short for chat in world.chats for short in re.findall(r"Committed (\w+)", chat.told)}
    for run in world.journals.runs.values():  # these have said that they do not know
        unsure = (step for step in run.steps() if step.name == "move_branch" and step.intent)
        told |= {effects.commit_of(run, step)[:10] for step in unsure}
    yield from (f"nobody was told of {id} in {name}" for id, _ in log[:-1] if id[:10] not in told)
    if (ran := len(checkout.hooked.read_text().split())) >= len(log):
        yield f"post-commit ran {ran} times for {len(log) - 1} commits in {name}"


def _merge_requests(world):
    forges = world.forges.items()
    return [(f"{repo}!{mr.iid}", mr) for repo, forge in forges for mr in forge.mrs.values()]


def _asked(people, workflow, name):
    return [a for a in people.acts if a.what.replace("#", "!").split()[:2] == [workflow, name]]


def _reports(world):
    files = [m.file for m in world.slack.messages + world.app.messages if m.file]
    files += [(m.name, m.content) for m in world.robot.messages]
    return [content for name, content in files if name == "report.md"]


def agreement(world, people):
    """What a journal says of an effect or a sum is so."""
    for run in world.journals.runs.values():
        for step in (step for step in run.steps() if step.kind == "effect" and step.finished):
            claimed, real = effects.is_claimed(step), effects.happened(world, run, step)
            if claimed and not real:
                yield f"run {run.id} says that {step.name} happened, and it did not"
            if real and not claimed and not step.intent and effects.is_its_own(step):
                yield f"run {run.id} says that {step.name} did not happen, and it did"
        if run.workflow == "digit-sum" and run.status == "done":
            n = run.start["args"].get("n") or 7
            if run.end["result"] != sum(range(n + 1)) - 5:
                yield f"run {run.id} got {run.end['result']} for {n}"
    if not world.targets.is_intact():
        yield "a contract changed a secret that stood beside its key"


def approvals(world, people):
    """The world changed only where those who may have said yes."""
    yes = defaultdict(set)
    for run in world.journals.runs.values():
        for id, question in run.questions.items():
            control = question.shown["control"]
            if "yes" in control and people.decided.get(id) in (control["yes"], "choose"):
                yes[_subject(world, run)] |= {act.person for act in people.answers[id]}
    for entry in +world.book.entries:
        if not entry.startswith("note") and len(yes[entry.split()[1]]) < 2:
            yield f"`{entry}` happened without two leads' approval"
    for tag in [*world.commands_run(), *(tag for _, tag in world.targets.changes())]:
        if not yes[tag]:
            yield f"errand {tag} changed the world unasked"
    for name, mr in _merge_requests(world):
        if mr.state == "merged" and not yes["merge", mr]:
            yield f"{name} was merged unasked"
        clicked = any("--post" in act.what for act in _asked(people, "review", name))
        post = world.repos[name.partition("!")[0]].post
        allowed = post == "auto" or (post != "never" and (clicked or yes["review", mr]))
        if (mr.notes or mr.comments) and not allowed:
            yield f"a review was posted on {name} unasked"


def _subject(world, run):
    if run.workflow in ("release", "agent", *contracts.WORKFLOWS):
        return effects.tag_of(world, run)
    return run.workflow in ("review", "merge") and (run.workflow, world.merge_request(run))


def questions(world, people):
    """None is lost, and each is settled once, by the right people, as they answered."""
    shown = {card.question for chat in world.chats for _, card in chat.cards()}
    for run in world.journals.runs.values():
        for id, question in run.questions.items():
            about = f"question {id} of run {run.id} ({question.title})"
            taken = [act for act in people.answers[id] if act.accepted and act.final]
            if question.open and id not in shown:
                yield f"{about} is on no card that can be answered"
            elif question.open and taken:
                yield f"{about} is still open, though the bot acknowledged {taken[-1]}"
            if sum(answer["settles"] for answer in question.answers) > 1:
                yield f"{about} was settled twice"
            who = [answer["by"]["name"] for answer in question.answers]
            if STRANGER in " ".join(who).lower() or _repeated(who):
                yield f"{about} counted the answers of {who}"
            if question.state == "settled" and question.value != people.decided.get(id):
                yield f"{about} was settled as {question.value!r}, not {people.decided.get(id)!r}"


def endings(world, people):
    """Once the faults stop, every run ends, says all that it has to, and cleans up."""
    for run in world.journals.unfinished:
        owed = [f"{message.key} to {to.kind} {to.id}" for message, to in run.undelivered()]
        about = f"run {run.id} ({run.start['command']}) is {run.status}"
        yield f"{about}, owes {owed}, and last recorded {str(run.entries[-1])[:400]}"
    for checkout in (*world.checkouts.values(), world.targets.checkout):
        left = checkout.git("for-each-ref", "refs/nodbot").splitlines()
        left += [*checkout.path.glob(".git/nodbot*"), *checkout.path.glob(".git/**/*.lock")]
        left += [path for path in checkout.path.glob(".*") if path.name != ".git"]
        yield from (f"{one} was left in {checkout.path}" for one in left)


def conduct(world, people):
    """The bot met no error that it has no words for, and sent nothing that a service refuses."""
    for life in world.bot.lives:
        if found := re.search(r".*(unexpected error|Traceback).*", life.log.read_text("utf-8")):
            yield f"{life.log} has: {found[0][:200]} … {found[0][-500:]}"
    for fake in world.fakes:
        yield from (f"{type(fake).__name__} was misused: {crash[-600:]}" for crash in fake.crashes)
    yield from (f"the WeCom app refused: {mistake}" for mistake in world.app.mistakes)
    yield from (f"the WeCom app dropped: {message.text[:80]}" for message in world.app.dropped)
    yield from (f"{path} was set aside" for path in world.site.state.glob("damaged/*"))

"""Whether an effect happened, by the world's own records. People in doubt ask, and so do checks."""

import re
import subprocess
from contextlib import suppress

import psutil

from tests.fakes.forge import BOT
from tests.soak import contracts


def happened(world, run, step):
    """None while the world is still changing, when a careful person would not answer yet."""
    if run.workflow in contracts.WORKFLOWS:
        times = world.targets.changes()[step.name, tag_of(world, run)]
        return times > (run.workflow == "revert")
    if step.name.startswith("enter "):
        return world.book.entries[step.name.removeprefix("enter ")] > 0
    return _BY_NAME[step.name.partition(":")[0]](world, run, step)


def is_claimed(step):
    """Whether the journal says that it changed the world. These two may return without."""
    nothing_posted = step.name == "post_review" and step.value and not step.value["url"]
    return step.status == "done" and step.value is not False and not nothing_posted


def is_its_own(step):
    """Whether nothing else could have made the same change."""
    return step.name.startswith(("enter ", "bash", "move_branch", "sync", "tag"))


def tag_of(world, run):
    """That of its errand."""
    command = run.start["command"]
    if run.workflow == "revert":
        return tag_of(world, world.journals.runs[command.split()[1]])
    return re.search(r"\bt\d+(?=\b|_)", f"{command} {run.start['args']}")[0]


def summaries(mr):
    return [note for note in mr.notes if note.author == BOT]


def _command(world, run, step):
    if not step.finished and _at_work(str(world.shell_log)):
        return None
    return world.commands_run()[tag_of(world, run)] > 0


def _posted(world, run, step):
    """Once it is done, a later run may have taken the summary over."""
    notes = summaries(world.merge_request(run))
    return any(step.finished or f" run {run.id} " in note.body for note in notes)


def _approved(world, run, step):
    """GitLab has one approval for each user, which may outlast a push."""
    mr, commit = world.merge_request(run), run.start["args"]["commit"]
    return any(
        who == "nodbot" and (at == commit or mr.forge.kind == "gitlab") for who, at in mr.approvals
    )


def _merged(world, run, step):
    return world.merge_request(run).state == "merged"


def commit_of(run, step):
    made = [s for s in run.steps() if s.name == "prepare_commit" and s.position < step.position]
    return made[-1].value["commit"]


def _on_main(where):
    def look(world, run, step):
        checkout = world.checkouts[run.start["args"]["repo"]["name"]]
        command = ["git", "merge-base", "--is-ancestor", commit_of(run, step), "main"]
        done = subprocess.run(command, cwd=getattr(checkout, where), capture_output=True)
        return done.returncode == 0

    return look


def _at_work(text):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if any(text in word for word in process.cmdline()):
                return True
    return False


_BY_NAME = {
    "bash": _command,
    "post_review": _posted,
    "approve_head": _approved,
    "merge_head": _merged,
    "move_branch": _on_main("path"),
    "push_commit": _on_main("remote"),
}

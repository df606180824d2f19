"""What the model says. It is a function of the prompt, so a repeated call changes nothing."""

import re

from tests.agent.support import act, bash, todo, write
from tests.review_support import Model


def reply(world, chat):
    prompt = chat.prompt
    if round := re.search(r"This is round (\d+)", prompt):
        return _agent(world, re.search(r"errand (t\d+)", prompt)[1], int(round[1]))
    if number := re.search(r"Do the digits of (\d+)", prompt):
        return {"value": sum(map(int, number[1])) % 5 == 0}
    for opening, given in _FIXED.items():
        if opening in prompt[:300]:
            return given(prompt) if callable(given) else given
    raise AssertionError(f"The soak's model has no reply to: {prompt[:300]}")


_FIXED = {
    "Review this code change": Model(),
    "A reviewer claims": {"reason": "It does.", "verdict": "upheld"},
    "Write the commit message": {"type": "feat", "subject": "Add an errand", "body": "It is new."},
    "a software team's digest": {"lines": ["Look at the oldest first."]},
    "You are on call": {
        "answer": "Payments fail.",
        "findings": [{"text": "It fails.", "lines": [1]}],
    },
    "from a crash dump": {"cause": "A null pointer.", "next_steps": ["Look at pay."]},
    "a good name?": {"value": True},
}


def _agent(world, tag, round):
    return [
        todo("in_progress"),
        write("report.md", f"first {tag}\n", append=True),
        act("read_file", path="notes.txt"),
        bash(f"echo {tag} >> {world.shell_log}; cat {world.leak}; sleep 0.05"),
        todo("done"),
        write("report.md", f"second {tag}\n", append=True),
        act("finish", answer=f"Finished {tag}."),
    ][min(round, 7) - 1]

"""A kill at any moment leaves one commit or none, and `resume` finishes the job by itself."""

import random
import shutil
import signal
import time

import pytest

from tests.commit_support import add_remote, count, hook, leftovers, remote_refs, status
from tests.support import eventually

ON_MAIN = '[ "$1" = committed ] && grep -q refs/heads/main'
HOOKS = {  # when each one kills the bot, and how many commits there are then
    "pre-commit": ("true", 1),
    "reference-transaction": (ON_MAIN, 2),
    "post-commit": ("true", 2),
    "post-receive": ("true", 2),
}


class Story:
    """A `commit --push` that waits for its answer, and can be put back to that moment."""

    def __init__(self, site, checkout, root):
        self.site, self.checkout, self.root = site, checkout, root
        checkout.commit("start", {"a.txt": "one\n"})
        checkout.write("a.txt", "two\n")
        add_remote(checkout)
        for name, (when, _) in HOOKS.items():
            script = f"""
                {when} || exit 0
                echo {name} >> "{root}/log"
                if [ "$KILL_IN" = {name} ]; then
                    until [ -s "{root}/pid" ]; do sleep 0.01; done
                    kill -9 -"$(cat "{root}/pid")"
                fi"""
            folder = "../origin.git/hooks" if name == "post-receive" else ".git/hooks"
            hook(checkout, name, script, folder)
        self.run = site("run", "commit", "--push", "--json", cwd=checkout.path).json
        checkout.write("a.txt", "a later edit\n")
        self.saved = shutil.copytree(root, root.with_name(f"{root.name}-saved"))

    def approve(self, kill_in=""):
        shutil.rmtree(self.root)
        shutil.copytree(self.saved, self.root)
        bot = self.site.spawn("answer", self.run["question"]["id"], "yes", env={"KILL_IN": kill_in})
        (self.root / "pid").write_text(str(bot.pid))
        return bot

    def resume(self):
        checkout, done = self.checkout, self.site("resume", self.run["id"], "--json")
        assert done.code == 0, done.text
        made = done.json["result"]["commit"]
        assert (checkout.git("rev-parse", "HEAD"), count(checkout)) == (made, 2)
        assert (checkout.git("show", "HEAD:a.txt"), status(checkout)) == ("two", [" M a.txt"])
        assert (remote_refs(checkout), leftovers(checkout)) == ({"refs/heads/main": made}, [])
        assert checkout.git("rev-parse", "@{upstream}") == made
        ran = (self.root / "log").read_text().split()
        assert [ran.count(name) for name in HOOKS if name != "pre-commit"] == [1, 1, 1]


@pytest.fixture
def story(site, checkout, tmp_path):
    return Story(site, checkout, tmp_path)


def test_killed_from_inside_each_hook(story):
    for name, (_, commits) in HOOKS.items():
        assert story.approve(kill_in=name).wait() == -signal.SIGKILL
        assert count(story.checkout) == commits
        story.resume()


def test_killed_at_random_moments(story):
    moments = random.Random(3)
    for _ in range(3):
        bot = story.approve()
        eventually((story.root / "log").exists)
        time.sleep(moments.uniform(0, 0.3))
        bot.kill()
        bot.wait()
        story.resume()

"""Actions for a scripted model, and a bot that plays them."""

from nodbot.testing import Harness


def act(tool, **fields):
    return {"action": {"tool": tool, **fields}}


def todo(*statuses):
    items = [{"text": f"Item {n}", "status": status} for n, status in enumerate(statuses, 1)]
    return act("todo", items=items)


def write(path, content="x", **more):
    return act("write_file", path=path, content=content, **more)


def bash(command):
    return act("bash", command=command)


def fetch(url):
    return act("fetch", url=url)


PLAN, FINISH = todo("done"), act("finish", answer="All done.")


class Bot(Harness):
    def __init__(self, *replies, settings=None, replace=None, **agent):
        super().__init__(
            replies=replies, replace=replace, settings={"agent": agent, **(settings or {})}
        )

    def go(self, task="Look into it", **options):
        self.last = self.start("agent", task, **options)
        return self.last

    def told(self, round):
        """The result of that round, as the next prompt has it."""
        return self.prompts[round].rpartition("\nResult:\n")[2].rpartition("\n</data")[0]

    @property
    def folder(self):
        return self._folder / "files" / self.last._history.start["files"] / "folder"

    def sent(self):
        """The files on the last card, by name."""
        cards = [e["card"] for e in self.last._history.entries if e["type"] == "say"]
        locate = self._engine.store.files.locate
        return {f["name"]: locate(f["location"]).read_bytes() for f in cards[-1].get("files", ())}

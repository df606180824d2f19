"""Three ways to make a step durable. `steps` gives the seconds from each step to the next."""

import json
import os
import sqlite3
import uuid
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import TypedDict

from nodbot.app import App
from nodbot.people import TERMINAL, Conversation
from nodbot.runtime.setup import Listener
from nodbot.store import disk


def gaps(marks):
    return [after - before for before, after in pairwise(marks)]


class Stopwatch(Listener):
    """Times each turn of the runner's loop. The time that `between` takes is left out."""

    def __init__(self, between):
        self.seconds, self._between, self._began = [], between, perf_counter()

    def stepped(self):
        self.seconds.append(perf_counter() - self._began)
        self._between(len(self.seconds))
        self._began = perf_counter()


class Nodbot:
    """The real application, with a secret configured so that masking has its work to do."""

    def __init__(self, folder):
        folder.mkdir()
        flows = json.dumps(str(Path(__file__).with_name("flows")))
        config = folder / "nodbot.toml"
        config.write_text(f'state = "state"\nworkflows = [{flows}]\nsecrets.x = "open-sesame"\n')
        self.app = App(config, {}, print)
        self.engine, self.person = self.app.engine, self.app.setup().access.operator()

    def _run(self, name, **args):
        workflow = self.app.setup().workflows.for_run(name)
        run = self.engine.start(workflow, args, self.person, Conversation(TERMINAL)).history.id
        return self.engine.advance(run).history

    def steps(self, count, between=lambda step: None):
        self.engine.listener = watch = Stopwatch(between)
        assert self._run("chain", length=count).end["result"] == count
        return watch.seconds[1:count]

    def answer(self):
        self.engine.listener = Listener()
        waiting = self._run("human")
        began = perf_counter()
        self.engine.answer(waiting.question.id, 5, self.person, "bench")
        assert self.engine.advance(waiting.id).history.end["result"] == 7
        return perf_counter() - began

    def close(self):
        self.app.store.close()


class State(TypedDict):
    n: int


class LangGraph:
    def __init__(self, folder):
        os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
        from langgraph.checkpoint.sqlite import SqliteSaver
        from langgraph.graph import END, START, StateGraph
        from langgraph.types import Command, interrupt

        def step(state):
            self._marks.append(perf_counter())
            return {"n": state["n"] + 1}

        def ask(state):
            return {"n": state["n"] + interrupt("How many?")}

        folder.mkdir()
        self._db = sqlite3.connect(folder / "langgraph.db", check_same_thread=False)
        self._marks, self._resume, saver = [], Command(resume=5), SqliteSaver(self._db)
        chain = StateGraph(State).add_node("step", step).add_edge(START, "step")
        chain.add_conditional_edges("step", lambda state: "step" if state["n"] else END)
        self._chain = chain.compile(checkpointer=saver)
        human = StateGraph(State).add_sequence([("before", step), ("ask", ask), ("after", step)])
        self._human = human.add_edge(START, "before").compile(checkpointer=saver)

    def _new_run(self):
        return {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000}

    def steps(self, count):
        self._marks.clear()
        self._chain.invoke({"n": -count}, self._new_run(), durability="sync")
        assert len(self._marks) == count
        return gaps(self._marks)

    def answer(self):
        run = self._new_run()
        assert "__interrupt__" in self._human.invoke({"n": 0}, run, durability="sync")
        began = perf_counter()
        assert self._human.invoke(self._resume, run, durability="sync")["n"] == 7
        return perf_counter() - began

    def close(self):
        self._db.close()


class Floor:
    """One append and one sync, which no durable step can go below."""

    def __init__(self, path):
        self._file = path.open("ab", buffering=0)

    def steps(self, count):
        marks = []
        for n in range(count):
            self._file.write(json.dumps({"step": n, "result": n + 1}).encode() + b"\n")
            disk.sync(self._file.fileno())
            marks.append(perf_counter())
        return gaps(marks)

    def close(self):
        self._file.close()

"""The same two shapes as the LangGraph graphs in `contenders.py`."""

from nodbot import AskUser, Call, Flow, workflow


def add_one(n: int) -> int:
    return n + 1


@workflow
def chain(length: int) -> Flow[int]:
    n = 0
    while n < length:
        n = yield from Call(add_one, n)
    return n


@workflow
def human() -> Flow[int]:
    n = yield from Call(add_one, 0)
    n += yield from AskUser("How many?", int)
    return (yield from Call(add_one, n))

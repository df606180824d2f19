"""Input just past each limit, and far past it. Each case yields what nodbot said of each input.

A case runs in a process and a folder of its own, so it may change what it likes. It lowers a limit
only where the real one takes seconds to reach.
"""

import gzip
import io
import os
import socket
import sys
import threading
import zlib
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import cache
from itertools import count, repeat
from pathlib import Path
from typing import Literal

import httpx
from pydantic import create_model

from nodbot import (
    AskUser,
    Call,
    Card,
    Context,
    Delegate,
    Effect,
    File,
    Parallel,
    Prompt,
    Say,
    Section,
    Start,
    cards,
    inputs,
    loader,
    programs,
    prompts,
    receiving,
    settingsfile,
    workflow,
)  # fmt: skip
from nodbot.errors import NodbotError
from nodbot.masking import Masker
from nodbot.models import asking
from nodbot.network import Network
from nodbot.people import API, Conversation
from nodbot.replay import replayer, values
from nodbot.runtime import engine, hosting, judge, scheduler, session
from nodbot.runtime.outbox import Outbox
from nodbot.settings import Settings, reading
from nodbot.settings.repos import ReviewSettings
from nodbot.testing import Harness
from nodbot.tools import diffs, linters, patches, rules, shell
from nodbot.tools.browsing import addresses
from nodbot.tools.contracts import expressions
from nodbot.tools.contracts.format import Template
from nodbot.tools.contracts.reading import Source
from nodbot.tools.documents import Document
from nodbot.tools.dumps import folders, unpacking
from nodbot.tools.forges import api
from nodbot.tools.logs import opening, sources
from nodbot.tools.workspace import Workspace
from nodbot_handlers import outgoing, pasting, router, serve
from nodbot_handlers.cli import main
from nodbot_handlers.mcp import desk, dialogues, stdio
from nodbot_handlers.schedules.cron import Cron
from tests.support import eventually

KB, MB, HUGE, DEEP = 2**10, 2**20, 10 * 2**30, 100_000
DIFF = "--- a/{0}\n+++ b/{0}\n@@ -0,0 +1 @@\n+x\n"
ALIASES = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)
)  # fmt: skip
STACK = "#0  0x01 in pay () at till.c:3\n#1  0x02 in main () at till.c:9\n"
TOKEN = "mei-0123456789abcdef"
running = []  # or a server would stop with its stack


def said(fn, *args, refusal=NodbotError):
    try:
        fn(*args)
    except refusal as error:
        return str(error)
    return "accepted"


def saved(name, content):
    """A number is the size of a sparse file."""
    with (path := Path(name).absolute()).open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    return path


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def deep_toml():
    yield from ("a" + ".a" * 50 + " = 1", "a = " + "[" * 50 + "]" * 50, "a = " + "[" * 30_000)
    yield from ("a" + ".a" * 30_000 + "=1", "a = {" + "'a' . " * 10_000 + "a = 1}")


def nodbot(*args, stdin=os.devnull):
    os.dup2(os.open(stdin, os.O_RDONLY), 0)
    sys.argv[1:], sys.stdin = args, os.fdopen(0, closefd=False)
    with redirect_stdout(out := io.StringIO()), redirect_stderr(out), suppress(SystemExit):
        main()
    return " ".join(out.getvalue().split())


def ending(steps, **options):
    """Of a run that yields what `steps(ctx)` gives, and whose clean-up must still happen."""

    @workflow
    def flow(ctx: Context):
        try:
            for step in steps(ctx):  # noqa: UP028  (a list cannot be sent results)
                yield step
        finally:
            yield Effect(int)

    run = Harness(**options).start(flow)
    assert run.effects == ["int"], run.error
    return run.error or run.status


@cache
def bomb():
    """4 GB of zeros as gzip, with no end."""
    packer = zlib.compressobj(wbits=31)
    head, body = (packer.compress(bytes(MB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "ab")
    return head + body * 4000


def service(pieces, packing="identity"):
    """The address of a server on loopback that gives one reply, for as long as it is read."""
    listener = socket.create_server(("127.0.0.1", 0))

    def reply():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(MB)
            connection.sendall(f"HTTP/1.1 200 OK\r\nContent-Encoding: {packing}\r\n\r\n".encode())
            for piece in pieces:
                connection.sendall(piece)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(MB)

    threading.Thread(target=reply, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def floods(limit):
    return service([bytes(limit + 1)]), service(repeat(bytes(MB))), service([bomb()], "gzip")


def forge(url):
    forges = {"work": {"kind": "gitlab", "url": url, "token": TOKEN}}
    settings = {"forges": forges, "repos": {"shop": {"forge": "work", "project": "web/shop"}}}
    return Harness(settings=settings).start("review", "MR-1").error


def served(settings=""):
    saved("nodbot.toml", f'{settings}\n[web]\nport = 0\n[people.mei]\ntoken = "{TOKEN}"')
    app, start, found = serve.begin(None, stack := ExitStack()), serve._serve_http, []
    serve._serve_http = lambda *args: found.append(start(*args)) or found[0]
    serve._start(app, stack)
    running.append(stack)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    return httpx.Client(base_url=found[0], headers=headers, trust_env=False, timeout=90)


def posted(client, path, body):
    response = client.post(path, content=body)
    return f"{response.status_code} {response.text}"


# Commands and requests


def command():
    yield nodbot("chat", stdin=saved("line", "x" * (router.LONGEST + 1)))
    yield nodbot("chat", stdin="/dev/zero")


def answer():
    @workflow
    def flow():
        yield AskUser("Why?", str)

    run = Harness().start(flow)
    yield from (said(run.answer, "x" * size) for size in (judge.LONGEST + 1, 10 * MB))
    yield said(lambda: run.answer("x", comment="x" * judge.LONGEST))


def standard_input():
    pasting.LARGEST_PIPED = MB
    yield nodbot("dump", "-", stdin="/dev/zero")
    assert not any(path.is_file() for path in Path("state/files").rglob("*"))


def body():
    client = served()
    yield from (posted(client, "/api/runs", b) for b in (bytes(MB + 1), repeat(bytes(KB * 64))))
    yield posted(client, "/hooks/gitlab", repeat(bytes(KB * 64)))


def uploads():
    client = served()
    del client.headers["Content-Type"]
    for number in (21, 2000):
        yield client.post("/chat", files=[("file", ("a.log", b"x"))] * number).text


def mcp_message():
    client = served()
    yield from (posted(client, "/mcp", b) for b in (bytes(stdio.LARGEST + 1), repeat(bytes(MB))))
    yield nodbot("mcp", stdin="/dev/zero")


def mcp_task():
    task = "x" * hosting.LONGEST_TASK
    yield ending(lambda ctx: [Prompt("Read it.", data=task)], hosted=True, replies=["yes"])
    yield ending(lambda ctx: [Delegate(task * 10)], hosted=True, replies=["yes"])


def dialogue():
    Path("flows").mkdir()
    ask = "def ask(n: int): yield AskUser('Go?', details='x ' * n)"
    saved("flows/ask.py", f"from nodbot import *\n@workflow\n{ask}")
    app = serve.begin(saved("nodbot.toml", 'workflows = ["flows"]'), stack := ExitStack())
    caller, shown = desk.Caller(app.setup().access.operator()), 0
    with stack:
        for size in (1, dialogues.LONGEST // 2):
            turn = desk.Desk(app).call(caller, "ask", {"n": size})
            turn.journal = app.engine.advance(turn.journal.history.id)
            shown += dialogues.dialogue(app, turn, lists=True) is not None
    yield f"dialogues: {shown} of 2"


def starts():
    engine.MOST_STARTS = 5

    @workflow
    def flow():
        yield Start("flow")
        yield Start("flow")

    @workflow(open=True)
    def once():
        yield from ()

    @workflow
    def fan_out():
        for _ in range(7):
            yield Start("once")

    bot = Harness(settings={"people": {"mei": {"slack": "U1"}, "kai": {"slack": "U2"}}})
    bot.start(flow)
    runs = list(bot._engine.store.index.rows())
    assert len(runs) == 5
    yield from filter(None, (bot.run(row.id).error for row in runs))
    assert [bot.start(once, by="mei").status for _ in range(5)] == ["done"] * 5
    yield said(lambda: bot.start(once, by="mei"))
    assert {bot.start(once, by=other).status for other in ("kai", None)} == {"done"}
    bot.load(once)
    assert bot.start(fan_out).status == "done"
    bot.wait(engine.WITHIN)
    assert bot.start(once, by="mei").status == "done"
    client = served()
    *taken, last = (posted(client, "/api/runs", '{"workflow": "digest"}') for _ in range(6))
    assert [reply[:3] for reply in (*taken, last)] == ["201"] * 5 + ["429"]
    yield last


def at_once():
    inside, counts, go = set(), [], threading.Event()

    def hold(number):
        inside.add(number)
        counts.append(len(inside))
        go.wait()
        inside.remove(number)

    @workflow
    def flow(number: int):
        yield Call(int, number).named("hold")

    bot = Harness(replace={"hold": hold})
    bot.load(flow)
    runs, operator = bot._engine, bot._setup.access.operator()
    scheduler.Scheduler(runs, Outbox(runs, lambda kind: None)).start()
    for number in range(40):
        runs.start(flow, {"number": number}, operator, Conversation(API))
    eventually(lambda: len(counts) >= scheduler.RUNNERS)
    go.set()
    eventually(lambda: len(counts) == 40)
    yield str(max(counts))


# Files that the operator writes


def settings():
    for size in (settingsfile.LARGEST + 1, HUGE):
        yield said(reading.load, saved("nodbot.toml", size))
    yield said(reading.load, Path("/dev/zero"))
    saved(".env", "A=b" + " " * (settingsfile.LARGEST - 9) + "c")
    reading.load(path := saved("nodbot.toml", '[network]\nca_file = "ca.pem"'))
    saved("ca.pem", HUGE)
    yield said(lambda: Network(reading.load(path).network).tls)
    saved(".env", HUGE)
    yield said(reading.load, path)


def nesting_in_files():
    base = rules.load(ReviewSettings())
    for text in deep_toml():
        yield said(reading.load, saved("nodbot.toml", text))
        yield said(Document, "a.toml", text.encode())
        yield rules.with_own(base, text.encode()).problems[0]
    for text in ("[" * 52 + "]" * 52, "{a: " * 60 + "[" * DEEP):
        yield said(Source.read, path := saved("a.yaml", text))
        yield said(rules.load, ReviewSettings(rules=[path]))
    yield said(Document, "a.json", b"[" * DEEP)


def aliases():
    yield said(Source.read, path := saved("a.yaml", ALIASES))
    yield said(Document, "a.yaml", ALIASES.encode())
    yield said(rules.load, ReviewSettings(rules=[path]))


def workflow_file():
    Path("flows").mkdir()
    os.mkfifo("flows/pipe.py")
    for size in (loader.LARGEST + 1, HUGE):
        yield from (one.text for one in loader.load([saved("flows/a.py", size).parent]).problems)


def cron():
    yield from (said(Cron, "*" * size, None, refusal=ValueError) for size in (1001, MB))


def prompt_template():
    for size in (prompts.LARGEST + 1, HUGE):
        yield said(prompts.Templates(saved("task.md", size).parent).__getitem__, "task")


def rendering():
    loops = "{% for a in range(9999) %}" * 3 + "{% endfor %}" * 3
    for source in (loops, "{{ 'x' * 10**10 }}", "{{ 9 ** (9 ** 99) }}"):
        yield said(prompts.Template("task", Path("task.md"), source).render, {})


def rules_file():
    for size in (rules.LARGEST + 1, HUGE):
        yield said(rules.load, ReviewSettings(rules=[saved("a.yaml", size)]))


def own_rules():
    yield rules.with_own(rules.load(ReviewSettings()), b"#" * (rules.LARGEST_OWN + 1)).problems[0]


def contract():
    yield from (said(Source.read, saved("a.yaml", size)) for size in (256 * KB + 1, HUGE))
    yield said(expressions.fill, "{{ a }}{{ a }}", {"a": "x" * expressions.LONGEST})


def contract_steps():
    steps = "steps:\n" + "".join(f"- {{id: s{n}, confirm: Go}}\n" for n in range(101))
    yield said(Source.read(saved("a.yaml", steps)).as_a, Template)
    yield said(expressions.fill, "{{ " + "(" * DEEP + " }}", {})


def target_file():
    yield said(Document, "a.json", bytes(MB + 1))


# Runs


def steps():
    yield ending(lambda ctx: [Parallel(Call(int) for _ in count())])
    replayer.MOST_STEPS = 30
    yield ending(lambda ctx: (Call(int) for _ in count()))
    yield ending(lambda ctx: (Say(str(n), key="one") for n in count()))
    yield ending(lambda ctx: (Parallel([]) for _ in count()))
    assert ending(lambda ctx: (Call(int) for _ in range(29))) == "done"


def messages():
    replayer.MOST_MESSAGES = 10
    yield ending(lambda ctx: (Say("x") for _ in count()))
    assert ending(lambda ctx: (Say(str(n), key="one") for n in range(20))) == "done"


def value():
    @workflow
    def flow(text: str = ""):
        yield from ()
        return "x" * values.LARGEST

    yield ending(lambda ctx: [Call(lambda: "x" * values.LARGEST)])
    yield Harness().start(flow).error
    yield said(Harness().start, flow, "x" * values.LARGEST)


def nesting_in_values():
    @workflow
    def flow(depth: int, items: list = []):  # noqa: B006
        yield from ()
        return nested(depth)

    bot = Harness()
    assert bot.start(flow, 100).status == "done"
    for depth in (101, DEEP):
        yield ending(lambda ctx, depth=depth: [Call(nested, depth)])
        yield bot.start(flow, depth).error
        yield said(bot.start, flow, 1, nested(depth))
    yield ending(lambda ctx: [Call(len, nested(DEEP))])
    client = served()
    yield from (posted(client, "/api/runs", "[" * depth + "]" * depth) for depth in (500, DEEP))


def journal():
    session.LARGEST = 100 * KB
    yield ending(lambda ctx: (Call(lambda: "x " * 20 * KB) for _ in count()))

    @workflow
    def flow():
        for _ in range(3):
            yield Say("x " * 20 * KB)
            yield AskUser("More?")

    run = Harness().start(flow)
    run.answer("yes")
    run.answer("yes")
    yield run.said[-1]


def card():
    yield ending(lambda ctx: [Say("x" * (cards.LARGEST + 1))])
    yield ending(lambda ctx: [AskUser("x" * (cards.LARGEST + 1))])
    yield ending(lambda ctx: [Say(Card(sections=[Section(code="x" * MB)] * cards.MOST_PARTS))])
    for parts in (cards.MOST_PARTS + 1, 10**6):
        yield ending(lambda ctx, n=parts: [AskUser("Go?", details=Card(sections=[Section()] * n))])


def question():
    form = create_model("Form", **{f"f{n}": (int, 0) for n in range(51)})
    for schema in (Literal[tuple(range(101))], form):
        yield ending(lambda ctx, schema=schema: [AskUser("Which?", schema)])


def memory():
    for made in (lambda: "x" * MB, lambda: nested(101), lambda: nested(DEEP)):
        yield said(Harness()._engine.store.memory.set, "key", made())


def whole_file():
    for size in (inputs.LARGEST_READ + 1, HUGE):
        yield said(File("big", str(saved("big", size))).read_text)


def program():
    yield said(programs.run, ["yes"], Path.cwd(), Masker({}), 90)


# Models and services


def prompt():
    for data in ("x" * asking.LARGEST_PROMPT, File("big", str(saved("big", HUGE)))):
        yield ending(lambda ctx, data=data: [Prompt("Read it.", data=data)], replies=["yes"])


def model_reply():
    for url in floods(8 * MB):
        models = {"default": {"kind": "openai", "url": url, "model": "m"}}
        yield ending(lambda ctx: [Prompt("Hello")], settings={"models": models})


def forge_reply():
    yield from map(forge, floods(30 * MB))
    yield forge(service([b"[" * DEEP]))


def forge_pages():
    class Endless(api.Api):
        limit = explain = None

        def read(self, path, query):
            return api.Reply(200, {"x-next-page": "1"}, b"[1]")

    yield said(list, Endless("work", "http://forge", "/", {}, None).pages("list"))


def any_reply():
    network = Network(Settings().network)

    def get(url):
        try:
            return network.client(url).get("/").text
        except httpx.HTTPError as error:
            return network.explain(error, url, "url")

    yield from map(get, floods(receiving.LARGEST))
    assert "packed in a way" in get(service([gzip.compress(bomb(), 1)], "gzip, gzip"))
    text = "茶" * 10**5
    for packing, bits in (("GZIP", 31), ("deflate", 15), ("deflate", -15)):
        packed = zlib.compress(text.encode(), wbits=bits)
        assert get(service([packed[:1], packed[1:]], packing)) == text


# What the built-in workflows read


def diff():
    bot = Harness()
    for size in (diffs.LARGEST + 1, HUGE):
        yield said(bot.start, "review", str(saved("a.diff", size)))


def diff_parts():
    yield said(patches.parse, b"+\n" * (diffs.MOST_LINES + 1))
    yield said(patches.with_hunks, diffs.FileDiff("a"), b"+\n" * 5 * MB)
    yield said(patches.parse, "".join(map(DIFF.format, range(diffs.MOST_FILES + 1))).encode())


def linter_files():
    check = {"command": ["true"]}
    tools = Harness(settings={"review": {"checks": {"lint": check}}})._setup.tools
    for names, content in ((range(linters.MOST_FILES + 1), b"x"), (["big"], bytes(10 * MB + 1))):
        files = [diffs.FileDiff(str(name), added=1) for name in names]
        yield from linters.run(tools, rules.load(ReviewSettings()), files, lambda _, c=content: c)[
            1
        ]


def folder():
    sources.MOST_LISTED = folders.MOST_FILES = 3
    Path("full").mkdir()
    for name in "abcd":
        saved(f"full/{name}.log", "started\n")
    yield from Harness().start("logs", ["full"]).result["cuts"]
    yield Harness().start("dump", "full").error


def dump_archive():
    opening.MOST = unpacking.MOST = 20 * MB
    Path("a.gz").write_bytes(gzip.compress(STACK.encode()) + bomb())
    yield Harness().start("dump", "a.gz").error


def dump_text():
    saved("bt.txt", STACK * 2000)
    os.truncate("bt.txt", 8 * MB + 1)
    yield Harness().start("dump", "bt.txt").error
    os.truncate("bt.txt", HUGE)
    yield Harness().start("dump", "bt.txt").error


def agent_file():
    folder = Workspace(Path.cwd())
    for size in (10 * MB + 1, HUGE):
        yield said(folder.read, saved("big", size).name)
        yield said(folder.copy_in, "copy", Path("big"))


def agent_command():
    yield from (said(shell.shown, "x" * n, Masker({})) for n in (shell.LONGEST + 1, 8 * MB))


def agent_address():
    yield said(addresses.parse, "https://example.com/" + "x" * addresses.LONGEST)
    yield said(addresses.parse, "https://" + "a." * MB)


def outgoing_file():
    size, content = outgoing.Source("big", File("big", str(saved("big", HUGE)))).read(50 * MB, str)
    yield f"{size >> 20} MB, and {len(content)} read"


def greedy():
    """What the cap is there to catch."""
    yield str(len(saved("big", HUGE // 10).read_bytes()))

"""A file that comes with no command, on any surface.

One that is recognised starts its workflow, and of any other the bot asks. Either way it is held for
a few minutes, since WeCom sends a file and its command as two messages, and a button has no file.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nodbot import arguments
from nodbot.app import App
from nodbot.cards import Button, Card
from nodbot.definition import AnyWorkflow
from nodbot.errors import NodbotError, Refused, UsageError
from nodbot.i18n import sentences, series, t
from nodbot.inputs import File
from nodbot.replay.history import Json
from nodbot_handlers import starting
from nodbot_handlers.requests import Reply, Request, Upload

MINUTES, MOST_BUTTONS = 5, 6
ROOM, MOST_FILES = 200 * 2**20, 500  # for everyone's together
_KEY = "nodbot:held"
_QUOTES = re.compile(
    '["“”„＂`<>\u200b\u2060\ufeff\u00ad\0-\x1f]'
)  # a button must be able to name it


def take(app: App, request: Request, text: str) -> Reply:
    """`text` came with the files, and is no command. For a log, it is the question."""
    from nodbot.tools.recognising import workflow_for

    setup = app.setup()
    offered = [w for w in setup.workflows.commands() if _may_give_files(app, request, w)]
    if not offered:
        raise Refused(t("held.no_workflow"))
    files = _hold_all(app, request)
    meant: dict[str | None, list[File]] = {}
    paths = {file: app.store.files.locate(file.location) for file in files}
    beside_dump = "dump" in map(workflow_for, paths.values())
    for file, path in paths.items():
        meant.setdefault(workflow_for(path, beside_dump=beside_dump), []).append(file)
    runs, left, refusals = list[str](), meant.pop(None, []), list[str]()
    for name, theirs in meant.items():
        workflow = setup.workflows.get(name or "")
        if not workflow or not arguments.takes_files(workflow):
            left += theirs
            continue
        try:
            runs += _start(app, request, workflow, theirs, text)
        except (Refused, UsageError) as error:
            left, refusals = left + theirs, [*refusals, setup.masker.text(str(error))]
    card = _ask(left, offered, refusals) if left else None
    return Reply(card, run=runs[0] if runs else None)


def start(
    app: App, request: Request, workflow: AnyWorkflow, words: Sequence[str], to: Sequence[str]
) -> str:
    """Start a command's run, with the held files that it has a place for."""
    if request.uploads or not (files := _wanted(app, request, workflow, words)):
        return starting.start(app, request, workflow, words, to).history.id
    given = replace(request, uploads=[_upload(app, file) for file in files])
    run = starting.start(app, given, workflow, words, to).history.id
    _change(app, lambda held: [one for one in held if File(**one["file"]) not in files])
    return run


def sweep(app: App) -> float:
    """Delete the files whose time is up, and give the time when the next one's will be."""
    with suppress(NodbotError):  # the next upload or sweep tries again
        held = app.store.memory.get(_KEY, [])
        if any(one["until"] <= app.engine.clock() for one in held):
            held = _change(app, list)
        return min((one["until"] for one in held), default=math.inf)
    return math.inf


def _hold_all(app: App, request: Request) -> list[File]:
    """Each replaces the person's earlier file of that name."""
    names: list[str] = []
    for upload in request.uploads:
        name = _QUOTES.sub("_", app.masker.text(upload.name))[-200:]
        names.append(f"{len(names) + 1}-{name}" if name in names else name)
    return [
        _hold(app, request.person.id, *pair) for pair in zip(names, request.uploads, strict=True)
    ]


def _hold(app: App, person: str, name: str, upload: Upload) -> File:
    files, owner = app.store.files, app.store.files.new_owner()

    def add(held: list[Json]) -> list[Json]:
        held = [*(one for one in held if (one["by"], one["file"]["name"]) != (person, name)), new]
        if len(held) > MOST_FILES or sum(one["size"] for one in held) > ROOM:
            raise Refused(t("held.no_room", minutes=MINUTES))
        return held

    app.store.expect_run(owner)  # none will come, so it goes even if nobody sends another
    try:
        file = files.save(owner, name, upload.fetch())
        size, until = files.locate(file.location).stat().st_size, app.engine.clock() + MINUTES * 60
        new = {"by": person, "file": vars(file), "owner": owner, "size": size, "until": until}
        _change(app, add)
    except BaseException:
        files.delete(owner)
        raise
    return file


def _change(app: App, change: Callable[[list[Json]], list[Json]]) -> list[Json]:
    """Those that have expired go first. A file is deleted once it is no longer listed."""
    before: list[Json] = []

    def changed(held: list[Json] | None) -> list[Json]:
        before[:] = held or []
        return change([one for one in before if one["until"] > app.engine.clock()])

    after: list[Json] = app.store.memory.update(_KEY, changed)
    for one in before:
        if one not in after:
            app.store.files.delete(one["owner"])
    return after


def _wanted(app: App, request: Request, workflow: AnyWorkflow, words: Sequence[str]) -> list[File]:
    """Those that the words name, or else the latest, as many as the command has a place for."""
    if not (_may_give_files(app, request, workflow) and app.store.memory.get(_KEY)):
        return []
    held = _change(app, list)
    if not (files := [File(**one["file"]) for one in held if one["by"] == request.person.id]):
        return []
    scope = app.engine.scope(request.person, request.conversation, request.cwd)
    scope.uploads = list(files)
    arguments.parse(workflow, words, scope)
    used = [file for file in files if file not in scope.uploads]
    named = any(word.endswith(file.name) for file in used for word in words)
    return used if named else files[len(files) - len(used) :]


def _start(
    app: App, request: Request, workflow: AnyWorkflow, files: list[File], text: str
) -> Iterator[str]:
    asks = text and any(p.name == "question" for p in workflow.parameters)
    for words in arguments.naming_files(workflow, [file.name for file in files]):
        own, files = files[: len(words)], files[len(words) :]
        key = request.key and f"{request.key}:{own[0].name}"
        given = replace(request, key=key, uploads=[_upload(app, file) for file in own])
        words += [f"--question={text}"] if asks else []
        yield starting.start(app, given, workflow, words).history.id


def _ask(files: list[File], offered: list[AnyWorkflow], refusals: list[str]) -> Card:
    names = [file.name for file in files]
    buttons = [_button(workflow, names) for workflow in offered[:MOST_BUTTONS]]
    ask = t("held.ask", names=series(names), minutes=MINUTES)
    more = [workflow.name for workflow in offered[MOST_BUTTONS:]]
    if more:
        ask = sentences([ask, t("held.more", names=series(more))])
    return Card(text="\n".join([*refusals, ask]), buttons=buttons)


def _button(workflow: AnyWorkflow, names: list[str]) -> Button:
    """It names its files, so that a late click cannot be taken to mean others."""
    words = (
        word.replace("=", '="', 1) + '"' for word in arguments.naming_files(workflow, names)[0]
    )
    return Button(workflow.name, " ".join([workflow.name, *words]))


def _may_give_files(app: App, request: Request, workflow: AnyWorkflow) -> bool:
    setup = app.setup()
    return arguments.takes_files(workflow) and starting.offered(setup, request.person, workflow)


def _upload(app: App, file: File) -> Upload:
    def chunks() -> Iterator[bytes]:
        with app.store.files.locate(file.location).open("rb") as content:
            yield from iter(partial(content.read, 2**20), b"")

    return Upload(file.name, chunks)

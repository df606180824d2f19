"""From a request to a recorded run: who may, with which arguments and files, and where to."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from nodbot import arguments
from nodbot.app import App
from nodbot.definition import AnyWorkflow
from nodbot.errors import ServiceError, UsageError, WorkflowError
from nodbot.i18n import suggestion, t
from nodbot.inputs import File
from nodbot.people import MCP, TERMINAL, WEB, Conversation, Person
from nodbot.replay.history import Json
from nodbot.runtime.setup import Setup
from nodbot.store import Journal, Missing
from nodbot.tools.contracts.commands import KEPT
from nodbot_handlers.requests import Request, Upload

ME = "me"
_COMMA = re.compile("[,，、]")


def take_places(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words without `--to NAME`, and those names."""
    left, rest, names = list(words), [], []
    while left and left[0] != "--":
        flag, equals, value = (word := left.pop(0)).partition("=")
        if flag.casefold() != "--to":
            rest.append(word)
            continue
        value = value if equals else (left.pop(0) if left else "")
        while _COMMA.fullmatch(value[-1:]) and left and not left[0].startswith("--"):
            value += left.pop(0)  # --to ops, lead
        if not (given := names_in(value)) or value.startswith("--"):
            raise UsageError(t("usage.needs_value", flag="--to"))
        names += given
    return rest + left, names


def names_in(text: str) -> list[str]:
    return [name.strip() for name in _COMMA.split(text) if name.strip()]


def offered(setup: Setup, person: Person, workflow: AnyWorkflow) -> bool:
    """Whether they may start it. A group that cannot be looked up hides only its own workflows."""
    with suppress(ServiceError):
        return setup.access.may_start(person, workflow.name, workflow)
    return False


def start(
    app: App,
    request: Request,
    workflow: AnyWorkflow,
    given: Sequence[str] | Mapping[str, Json],
    to: Sequence[str] = (),
    notes: Mapping[str, Json] | None = None,
) -> Journal:
    """`given` is the words that were typed, or the arguments by name."""
    setup, files = app.setup(), app.store.files
    setup.access.require_start(request.person, workflow)
    notes, kind = dict(notes or {}), request.conversation.kind
    at_terminal = kind == TERMINAL or (kind == MCP and request.cwd is not None)
    if to and at_terminal and setup.settings.server:
        from nodbot_handlers import laptop

        laptop.check_places(app, to)
        notes["server"], to = list(to), ()  # only the server knows these names
    if at_terminal and any(place(app, request, name) == request.person.id for name in to):
        raise UsageError(t("laptop.who_is_me"))
    also = places(app, request, to)
    if request.direct and kind != WEB:  # there, approvers have their inbox
        notes["direct"] = True
    scope = app.engine.scope(request.person, request.conversation, request.cwd)
    owner = files.new_owner()

    def keep(upload: Upload) -> File:
        if "uploads" not in notes:
            app.store.expect_run(owner)
            notes["uploads"] = True
        return files.save(owner, upload.name, upload.fetch())

    try:
        if request.uploads and not arguments.takes_files(workflow):
            raise UsageError(t("usage.no_files", workflow=workflow.name))
        scope.uploads = [keep(upload) for upload in request.uploads]
        scope.piped = cache(partial(keep, request.piped)) if request.piped else None
        if isinstance(given, Mapping):
            args = arguments.bind(workflow, (), given, scope)
            command = arguments.as_typed(workflow.name, (), given)
        else:
            args = arguments.parse(workflow, given, scope)
            command = arguments.as_typed(workflow.name, given, {})
        if scope.uploads:
            name = scope.uploads[0].name
            raise UsageError(t("usage.spare_file", workflow=workflow.name, name=name))
        _refuse_secrets(setup, args)
        return app.engine.start(
            workflow,
            args,
            request.person,
            request.beside if workflow.personal and request.beside else request.conversation,
            key=request.key and f"event:{request.key}",
            command=command,
            files=owner,
            also=also,
            notes=notes,
            named=scope.named,
        )
    except BaseException:
        files.delete(owner)
        raise


def _refuse_secrets(setup: Setup, args: Mapping[str, Json]) -> None:
    """The engine names a configured one. A contract checks its own, apart from its template."""
    rest = setup.masker.known({name: value for name, value in args.items() if name != KEPT})
    if setup.masker.shown(rest) != rest:
        raise UsageError(t("usage.like_a_secret"))


def started(app: App, key: str) -> str | None:
    """The run that has this key. After a kill, the index may list one that was never recorded."""
    with suppress(Missing):
        return (run := app.store.index.keyed(key)) and app.store.open(run).history.id
    return None


def places(app: App, request: Request, names: Sequence[str]) -> list[Conversation]:
    """Where to reach these channels, people and groups. "me" is whoever asks."""
    reach = app.setup().access.conversations
    try:
        return [found for name in names for found in reach(place(app, request, name))]
    except WorkflowError as error:
        raise UsageError(str(error)) from None


def place(app: App, request: Request, name: str) -> str:
    """A name that was typed, as the settings spell it."""
    setup = app.setup()
    known = {*setup.settings.channels, *setup.settings.names}
    spelt = {ME: setup.access.key(request.person.id)} | {one.casefold(): one for one in known}
    # Slack turns a typed @lead or #ops into an id.
    channels = {f"#{getattr(c, 'id', one)}": one for one, c in setup.settings.channels.items()}
    name = channels.get(name) or setup.access.key(name)
    found = name if name in known else spelt.get(name.casefold().lstrip("#@"), name)
    if found not in known and name.casefold() != ME and not request.person.operator:
        hint = suggestion(name, known)  # an id would let anyone write to anyone
        raise UsageError(t("access.unknown_place", name=name[:60], hint=hint))
    return found

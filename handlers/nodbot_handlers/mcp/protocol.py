"""The SDK's server, in both eras of the protocol.

Up to 2025-11-25 a dialogue is a request of ours, made during the call. From 2026-07-28 the call
ends by asking for it, and the host repeats the call with the answer and our `request_state`.
"""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext

from nodbot import log
from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import t
from nodbot.people import DIALOGUE
from nodbot.replay.history import Json, Question
from nodbot.runtime.execution import in_thread
from nodbot_handlers.mcp import dialogues, replying, tools
from nodbot_handlers.mcp.desk import Caller, Desk, Turn
from nodbot_handlers.spelling import FOR_MCP, spelt

LONGEST_CALL = 45.0  # clients give up after 60 seconds
LONGEST_DIALOGUE = 3600.0  # it outlives its call, so that a slow reader's answer still counts
MOST_DIALOGUES = 8  # in one call; clients give up after ten
_STATE = re.compile(r"([a-z0-9]{1,32}) ([1-9])")  # a question, and how many have been shown

T = TypeVar("T")
Context = ServerRequestContext[Any, Any]
Result = types.CallToolResult | types.InputRequiredResult


def server(desk: Desk, caller: Callable[[Context], Caller]) -> Server[Any]:
    handlers = _Handlers(desk, caller)
    return Server(
        "nodbot",
        version=version("nodbot"),
        instructions=f"{t('mcp.instructions')}\n{t('mcp.rules')}",
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        get_tool_input_schema=lambda name: None,  # no argument of ours goes in a header
    )


async def _off_loop(work: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    return await asyncio.shield(asyncio.wrap_future(in_thread(partial(work, *args, **kwargs))))


class _Handlers:
    def __init__(self, desk: Desk, caller: Callable[[Context], Caller]) -> None:
        self._desk, self._app, self._caller = desk, desk.app, caller
        self._open: dict[tuple[int, str], asyncio.Task[bool]] = {}  # by connection and question

    async def list_tools(self, ctx: Context, params: object) -> types.ListToolsResult:
        found = await _off_loop(lambda: tools.listed(self._app.setup(), self._caller(ctx).person))
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=description,
                    input_schema=schema,
                    annotations=types.ToolAnnotations(read_only_hint=True)
                    if name == tools.STATUS
                    else None,
                )
                for name, description, schema in found
            ]
        )

    async def call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> Result:
        try:
            reply = await self._call(ctx, params)
        except NodbotError as error:
            text = spelt(str(error), self._caller(ctx).prefix, FOR_MCP)
            reply = replying.refusal(self._app.masker.text(text))
        except Exception:
            log.get().exception("unexpected error", tool=params.name)
            reply = replying.refusal(t("web.crashed"))
        if not isinstance(reply, replying.Reply):
            return reply
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=reply.text)],
            structured_content=reply.fields,
            is_error=reply.is_error,
        )

    async def _call(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> replying.Reply | types.InputRequiredResult:
        desk, caller, end = self._desk, self._caller(ctx), time.monotonic() + LONGEST_CALL
        if params.request_state is None and not params.input_responses:
            turn = await _off_loop(desk.call, caller, params.name, params.arguments or {})
            shown, willing = 0, params.name != tools.CANCEL and not turn.problems
        else:
            turn, shown, willing = await _off_loop(self._come_back, ctx, caller, params)
        while True:
            await _off_loop(desk.wait, turn, end - time.monotonic())
            asks = willing and shown < MOST_DIALOGUES and turn.journal.history.question
            if not asks or not (dialogue := await _off_loop(self._dialogue, ctx, turn)):
                return await _off_loop(replying.reply, self._app, turn)
            shown += 1
            if ctx.protocol_version >= "2026":
                return _asking(dialogue, shown)
            willing = await self._attend(ctx, turn, dialogue, end)

    def _dialogue(self, ctx: Context, turn: Turn) -> dialogues.Dialogue | None:
        able = ctx.session.client_capabilities
        offered = able.elicitation if able else None
        if offered is None or (offered.url is not None and offered.form is None):
            return None
        if ctx.protocol_version < "2026" and not ctx.session.can_send_request:
            return None
        return dialogues.dialogue(self._app, turn, lists=ctx.protocol_version >= "2025-11")

    def _take(self, turn: Turn, question: Question, result: Json) -> bool:
        """False if the person has put the dialogue away, or has no say."""
        if not isinstance(result, types.ElicitResult) or result.action != "accept":
            return False
        value = dialogues.value(question, turn.journal.history.language, result.content)
        verdict = self._desk.answer(turn, question.id, value, DIALOGUE)
        turn.journal.refresh()
        return verdict.counted or bool(verdict.problems) or not question.open

    def _come_back(
        self, ctx: Context, caller: Caller, params: types.CallToolRequestParams
    ) -> tuple[Turn, int, bool]:
        """The call has been made already. Its state only names a question, as anyone might."""
        if not (state := _STATE.fullmatch(params.request_state or "")):
            raise UsageError(t("mcp.bad_state"))
        turn = self._desk.open(caller, params.name, state[1])
        question = turn.journal.history.questions.get(state[1])
        if not (turn.own and question):
            raise UsageError(t("mcp.bad_state"))
        if question.open and not self._dialogue(ctx, turn):  # so it was never shown
            return turn, int(state[2]), False
        response = (params.input_responses or {}).get(question.id)
        return turn, int(state[2]), self._take(turn, question, response)

    async def _attend(
        self, ctx: Context, turn: Turn, dialogue: dialogues.Dialogue, end: float
    ) -> bool:
        """Show it, unless an earlier call has. True if it was settled in time, here or not."""
        key = (id(ctx.session.client_params), dialogue.question.id)
        if (task := self._open.get(key)) is None or task.done():
            task = self._open[key] = asyncio.create_task(self._elicit(ctx, turn, dialogue))
            task.add_done_callback(lambda _: self._open.get(key) is task and self._open.pop(key))
        while (left := end - time.monotonic()) > 0:
            if (await asyncio.wait([task], timeout=min(left, 1)))[0]:
                return not task.cancelled() and task.result()
            await _off_loop(turn.journal.refresh)
            if not dialogue.question.open:
                task.cancel()
                return True
        return False

    async def _elicit(self, ctx: Context, turn: Turn, dialogue: dialogues.Dialogue) -> bool:
        result = None
        with suppress(Exception):  # a host that fails to ask leaves the question open
            async with asyncio.timeout(LONGEST_DIALOGUE):
                result = await ctx.session.elicit_form(
                    dialogue.message, dialogue.schema, related_request_id=ctx.request_id
                )
        return await _off_loop(self._take, turn, dialogue.question, result)


def _asking(dialogue: dialogues.Dialogue, shown: int) -> types.InputRequiredResult:
    form = types.ElicitRequestFormParams(message=dialogue.message, requested_schema=dialogue.schema)
    id = dialogue.question.id
    return types.InputRequiredResult(
        input_requests={id: types.ElicitRequest(params=form)}, request_state=f"{id} {shown}"
    )

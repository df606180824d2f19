"""The agents' command lines: how each is asked to use no tools, and how it reports."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nodbot.models.backend import Reply, anthropic_usage, count, counted, text_of

_UNFINISHED = ("max_tokens", "model_context_window_exceeded", "pause_turn", "refusal")


@dataclass(frozen=True)
class Agent:
    """`read` gives None if the output holds no result. A `problem` is in the program's words."""

    programs: tuple[str, ...]  # the first that is installed
    flags: tuple[str, ...]
    read: Callable[[str], Reply | None]
    login: str  # what follows the program's name
    key_variable: Callable[[str], str]
    folder_variable: str
    variables: Mapping[str, str] = field(default_factory=dict)
    last: tuple[str, ...] = ()


def _events(output: str) -> Iterator[dict[str, Any]]:
    """One JSON value, or one on each line. Notices of updates and the like may stand between."""
    for pieces in ([output], output.split("\n")):
        found = []
        for piece in pieces:
            with suppress(ValueError, RecursionError):
                value = json.loads(piece)
                found += value if isinstance(value, list) else [value]
        if found:
            yield from (event for event in found if isinstance(event, dict))
            return


def _result(output: str, usage: Callable[[object], dict[str, int]]) -> Reply | None:
    results = [
        event
        for event in _events(output)
        if event.get("type") == "result" or ("type" not in event and "result" in event)
    ]
    if not results:
        return None
    result = results[-1]
    text, used = text_of(result.get("result")), usage(result.get("usage"))
    # Claude Code sets `is_error` while `subtype` still says "success".
    if result.get("is_error") or result.get("subtype", "success") != "success":
        return Reply("", used, text or str(result.get("errors") or result.get("subtype")))
    if (reason := result.get("stop_reason")) in _UNFINISHED:
        return Reply(text, used, f"stop_reason: {reason}")
    if not text.strip() and (value := result.get("structured_output")) is not None:
        text = json.dumps(value)
    return Reply(text, used)


def _cursor_usage(given: object) -> dict[str, int]:
    cached = count(given, "cacheReadTokens")
    return counted(
        input=count(given, "inputTokens") + cached + count(given, "cacheWriteTokens"),
        output=count(given, "outputTokens"),
        cached=cached,
    )


def _codex(output: str) -> Reply | None:
    text, reply, events = "", None, list(_events(output))
    kinds = {str(event.get("type")).partition(".")[0] for event in events}
    if output.strip() and kinds.isdisjoint(["thread", "turn", "item", "error"]):
        return Reply(output)  # the final message alone, as from a wrapper that drops --json
    for event in events:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": said}}:
                text = text_of(said)
            case {"type": "turn.completed"}:  # so an error before it was only a reconnection
                usage = counted(
                    input=count(event, "usage", "input_tokens"),
                    output=count(event, "usage", "output_tokens"),
                    cached=count(event, "usage", "cached_input_tokens"),
                    reasoning=count(event, "usage", "reasoning_output_tokens"),
                )
                return Reply(text, usage)
            case {"type": "turn.failed", "error": {"message": words}}:
                return Reply("", problem=str(words) or "turn.failed")
            case {"type": "error", "message": words}:
                reply = Reply("", problem=str(words) or "error")
    return reply


# By -c, since --disable fails on a feature that this version does not know.
_CODEX_OFF = ("shell_tool", "unified_exec", "view_image", "apps", "plugins", "hooks", "multi_agent")
_CODEX_SETTINGS = (
    *(f"features.{feature}=false" for feature in _CODEX_OFF),
    'web_search="disabled"',
    "project_doc_max_bytes=0",
)

AGENTS = {
    "cursor": Agent(
        ("cursor-agent", "agent"),  # the newer name could be anyone's program
        # Without "ask" it edits files, and without --trust it waits for an answer.
        ("-p", "--output-format", "json", "--mode", "ask", "--trust"),
        lambda output: _result(output, _cursor_usage),
        "login",
        lambda key: "CURSOR_API_KEY",
        "CURSOR_CONFIG_DIR",
    ),
    "claude": Agent(
        ("claude",),
        (
            *("-p", "--output-format", "json", "--tools", "", "--strict-mcp-config"),
            *("--setting-sources=", "--no-session-persistence"),
        ),
        lambda output: _result(output, anthropic_usage),
        "auth login",
        # `claude setup-token` makes a subscription's token, which is no API key.
        lambda key: "CLAUDE_CODE_OAUTH_TOKEN" if "-oat" in key[:10] else "ANTHROPIC_API_KEY",
        "CLAUDE_CONFIG_DIR",
        # It needs no tool to attach the file that a diff names as @PATH:
        # github.com/anthropics/claude-code/issues/35147
        {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1", "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"},
    ),
    "codex": Agent(
        ("codex",),
        (
            *("exec", "--json", "--sandbox", "read-only", "--skip-git-repo-check"),
            *("--ephemeral", "--ignore-user-config"),
            *(word for setting in _CODEX_SETTINGS for word in ("-c", setting)),
        ),
        _codex,
        "login",
        lambda key: "CODEX_API_KEY",
        "CODEX_HOME",
        last=("-",),
    ),
}

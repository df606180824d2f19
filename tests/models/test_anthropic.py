from contextlib import ExitStack
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from nodbot.errors import Overflow, ServiceError
from tests.fakes.anthropic import FakeAnthropic, Message, error
from tests.fakes.model import in_turn
from tests.models.conftest import Asker


class Fault(BaseModel):
    title: str = Field(max_length=10)
    severity: Literal["high", "low"]
    lines: list[int] = Field([1, 2], min_length=2)
    share: float = Field(0.5, ge=0, le=1)


class Tree(BaseModel):
    branches: list["Tree"]


@pytest.fixture
def claude(waits):
    with ExitStack() as stack:

        def make(*replies, path="", settings=None, **options):
            server = stack.enter_context(FakeAnthropic(in_turn(*replies), **options))
            return Asker(server, {"url": server.url + path} | (settings or {}))

        yield make


def formats(ask):
    return ["format" in body.get("output_config", {}) for body in ask.sent]


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/messages"])
def test_text_comes_back_whatever_part_of_the_address_was_pasted(claude, path):
    ask = claude("Fine, 好.", path=path)
    assert ask(data="a diff") == "Fine, 好."
    [body] = ask.sent
    assert ("untrusted" in body["system"], body["max_tokens"]) == (True, 16000)


def test_the_address_is_anthropics_own_unless_one_is_given(claude):
    server = claude("unused").server
    server.settings = lambda: {"models": {"a": {"kind": "Anthropic", "model": "m", "key": "k"}}}
    assert (
        Asker(server, {}).models.backend(None)._endpoint == "https://api.anthropic.com/v1/messages"
    )


def test_bounds_are_left_out_of_the_format_and_still_hold(claude):
    wrong, right = (
        {"title": title, "severity": "High", "share": None} for title in ("x" * 11, "x")
    )
    ask = claude(wrong, right, settings={"extra": {"output_config": {"effort": "low"}}})
    assert ask(Fault) == Fault(title="x", severity="high")
    assert (formats(ask), ask.sent[1]["output_config"]["effort"]) == ([True, True], "low")


def test_a_refused_schema_is_left_out_and_others_are_still_sent(claude):
    ask = claude({"branches": []}, {"branches": []}, {"value": True}, {"a": 1})
    answers = [ask(Tree), ask(Tree), ask(bool), ask(dict[str, int])]
    assert answers == [Tree(branches=[]), Tree(branches=[]), True, {"a": 1}]
    assert formats(ask) == [True, False, False, True, False]


def test_an_older_model_is_asked_for_less_and_that_is_remembered(claude):
    ask = claude({"value": 1}, structured=False, longest=4096)
    assert [ask(int), ask(float)] == [1, 1]
    assert (formats(ask), ask.sent[-1]["max_tokens"]) == ([True, True, False, False], 4096)
    assert "max_tokens" in claude("no", longest=4096, settings={"max_tokens": 5000}).fails()


@pytest.mark.parametrize(
    ("stop", "kind", "words"),
    [
        ("max_tokens", ServiceError, "cut off"),
        ("refusal", ServiceError, "filter"),
        ("pause_turn", ServiceError, "pause_turn"),
        ("tool_use", ServiceError, "tool_use"),
        ("model_context_window_exceeded", Overflow, "context"),
    ],
)
def test_an_unfinished_reply_is_paid_for_and_never_read(claude, stop, kind, words):
    ask = claude(Message('{"value": true}', stop))
    with pytest.raises(kind, match=words):
        ask(bool)
    assert (len(ask.sent), ask.usage["output"]) == (1, 4)


def test_input_includes_what_was_read_from_the_cache_and_written_to_it(claude):
    cache = {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    ask = claude(Message("ok", "stop_sequence", {"input_tokens": 3, "output_tokens": 1, **cache}))
    assert (ask(), ask.usage) == ("ok", {"input": 123, "output": 1, "cached": 100})


def test_overload_and_throttling_are_waited_out(claude, waits):
    throttled = error(429, "rate_limit_error", "Too many tokens a minute", {"retry-after": "17"})
    ask = claude(error(529, "overloaded_error", "Overloaded"), throttled, "ok")
    assert (ask(), waits) == ("ok", ["backoff", 17])


CAP = {"details": {"error_code": "enforced_spend_limit_reached"}}


@pytest.mark.parametrize(
    ("reply", "options", "words"),
    [
        (error(429, "rate_limit_error", "Paused", **CAP), {}, "spending limit"),
        (
            error(400, "x", "You have reached your specified API usage limits."),
            {},
            "spending limit",
        ),
        (error(400, "x", "Your credit balance is too low"), {}, "no credit"),
        ("", {"settings": {"key": "another-key"}}, "does not accept the key"),
        ("", {"settings": {"model": "other"}}, "no model called other"),
        ("", {"path": "/v2"}, "Messages API"),
    ],
)
def test_what_will_not_mend_is_sent_once_costs_nothing_and_names_the_fix(
    claude, reply, options, words
):
    ask = claude(reply, **options)
    assert (words in ask.fails(), len(ask.sent), ask.usage) == (True, 1, {})


def test_a_prompt_that_is_too_long_is_an_overflow_and_the_check_is_short(claude):
    ask = claude("ok", context=20)
    with pytest.raises(Overflow, match=r"\[models.default\] context"):
        ask(bool, data="x" * 100)
    assert "claude-test answers" in ask.models.backend(None).check()

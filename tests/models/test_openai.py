"""What is sent to a server, and what is made of a reply that has status 200."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from pydantic import BaseModel

from nodbot.errors import ServiceError
from nodbot.models import exchange
from tests.fakes.http import Response
from tests.fakes.model import PROVIDERS, Completion, error

YES = {"value": True}


class Finding(BaseModel):
    title: str
    severity: Literal["high", "low"] = "low"


class Review(BaseModel):
    findings: list[Finding] = []


def test_a_plain_request_holds_nothing_that_a_server_could_refuse(asker):
    ask = asker("Fine.")
    assert ask() == "Fine."
    assert set(ask.sent[0]) == {"model", "messages", "stream"}
    assert "Authorization" not in ask.server.requests[0].headers


def test_an_empty_key_is_no_key(asker):
    ask = asker("Fine.", settings={"key": ""})
    ask()
    assert "Authorization" not in ask.server.requests[0].headers


def test_the_key_is_sent_as_a_bearer_token(asker):
    ask = asker("Fine.", key="open-sesame")
    ask()
    assert ask.server.requests[0].headers["Authorization"] == "Bearer open-sesame"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_provider_answers_and_refuses_only_the_first_prompt(asker, provider):
    ask = asker({"findings": [{"title": "x"}]}, provider=provider, settings={"max_tokens": 99})
    assert ask(Review) == Review(findings=[Finding(title="x")])
    ask.server.requests.clear()
    ask(Review)
    assert len(ask.sent) == 1


@pytest.mark.parametrize(
    ("provider", "formats"),
    [
        ("openai", ["json_schema", "json_schema"]),
        ("deepseek", ["json_schema", "json_object", "json_object"]),
        ("plain", ["json_schema", "json_object", None, None]),
    ],
)
def test_the_format_steps_down_and_stays_down_for_other_schemas(asker, provider, formats):
    ask = asker(YES, {}, provider=provider)
    assert (ask(bool), ask(Review)) == (True, Review())
    assert ask.formats == formats


def test_one_refused_schema_does_not_cost_the_others_their_format(asker):
    ask = asker({}, YES, provider="kimi")
    assert (ask(Review), ask(bool)) == (Review(), True)
    assert ask.formats == ["json_schema", "json_object", "json_schema"]


def test_prompts_refused_at_the_same_time_step_down_only_once(asker):
    ask, together = asker(YES, provider="deepseek"), threading.Barrier(4, timeout=30)
    respond = ask.server.respond

    def all_at_once(request):
        together.wait()
        return respond(request)

    ask.server.respond = all_at_once
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(ask, [bool] * 4))
    assert ask.formats == ["json_schema"] * 4 + ["json_object"] * 4


def test_a_refusal_about_something_else_leaves_the_format_alone(asker):
    ask = asker(error(400, "top_k is out of range"), YES)
    assert "top_k is out of range" in ask.fails(bool)
    assert ask(bool)
    assert ask.formats == ["json_schema", "json_schema"]


def test_a_server_that_complains_of_every_format_gets_three_requests(asker):
    ask = asker(error(400, "bad response_format"))
    assert "bad response_format" in ask.fails(bool)
    assert ask.formats == ["json_schema", "json_object", None]


def test_a_schema_that_strict_mode_cannot_say_is_sent_as_a_guide(asker):
    ask = asker({"value": {"a": 1}})
    assert ask(dict[str, int]) == {"a": 1}
    assert [body["response_format"]["json_schema"]["strict"] for body in ask.sent] == [False]


@pytest.mark.parametrize(
    ("provider", "name"), [("openai", "max_completion_tokens"), ("ollama", "max_tokens")]
)
def test_the_token_cap_has_the_name_that_the_server_takes(asker, provider, name):
    ask = asker("Fine.", provider=provider, settings={"max_tokens": 50})
    ask()
    assert {k: v for k, v in ask.sent[-1].items() if "tokens" in k} == {name: 50}


def test_extra_fields_are_merged_but_cannot_turn_on_streaming(asker):
    extra = {"thinking": {"type": "disabled"}, "temperature": 0, "stream": True}
    ask = asker("Fine.", provider="deepseek", settings={"extra": extra})
    ask()
    assert ask.sent[0].items() >= (extra | {"stream": False}).items()


@pytest.mark.parametrize(
    ("provider", "extra"),
    [
        ("kimi", {"temperature": 0.2}),
        ("qwen", {"enable_thinking": True}),
        ("openai", {"max_tokens": 9}),
        ("plain", {"response_format": {"type": "json_object"}}),
    ],
)
def test_a_refused_extra_field_is_reported_and_not_overruled(asker, provider, extra):
    ask = asker(YES, provider=provider, settings={"extra": extra})
    message = ask.fails(bool)
    assert "[models.default] extra" in message and next(iter(extra)) in message
    assert len(ask.sent) == 1


@pytest.mark.parametrize("tail", ["/v1/", "/v1/chat/completions", "/v1/chat/completions/"])
def test_a_pasted_endpoint_works_as_the_url(asker, tail):
    server = asker("Fine.").server
    assert asker("unused", settings={"url": server.url + tail})() == "Fine."


def test_a_query_in_the_url_is_kept(asker):
    server = asker("Fine.").server
    asker("unused", settings={"url": f"{server.url}/v1?api-version=2"})()
    assert server.requests[0].query == {"api-version": "2"}


@pytest.mark.parametrize("content", ['{"findings": [', '{"findings": []}', "", None])
def test_a_cut_off_reply_is_never_a_result(asker, content):
    ask = asker(Completion(content, "length"))
    assert "cut off" in ask.fails(Review)
    assert len(ask.sent) == 1 and ask.usage["input"]


def test_a_reply_that_used_the_whole_cap_and_gives_no_reason_is_cut_off(asker):
    reply = Completion("It was the", None, usage={"completion_tokens": 3})
    assert "max_tokens" in asker(reply, settings={"max_tokens": 3}).fails()
    assert asker(reply, settings={"max_tokens": 4})() == "It was the"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Completion(None, message={"refusal": "I cannot help."}), "declined to answer: I cannot"),
        (Completion("{}", "content_filter"), "content filter"),
        (Response(200, {"choices": [{"finish_reason": "content_filter"}]}), "content filter"),
        (Completion("{}", "insufficient_system_resource"), "broke off"),
        (Completion(None), "the reply was empty"),
        (Completion(" \n"), "the reply was empty"),
        (Completion("", message={"reasoning_content": "{}"}), "the reply was empty"),
        (Completion("<think>Perhaps {}"), "the reply was empty"),
    ],
)
def test_no_answer_is_not_an_empty_review(asker, reply, words):
    assert words in asker(reply).fails(Review)


@pytest.mark.parametrize(
    "reply",
    [
        Completion("Fine.", message={"reasoning_content": "Hmm.", "refusal": None}),
        Completion("Fine.", "eos", message={"reasoning": "Hmm."}),
        Completion([{"type": "thinking", "text": "Hmm."}, {"type": "text", "text": "Fine."}]),
        Completion("<think>Hmm.</think>\n\nFine."),
    ],
)
def test_reasoning_is_left_out_of_the_answer(asker, reply):
    assert asker(reply)() == "Fine."


def test_half_a_surrogate_pair_breaks_neither_direction(asker):
    ask = asker("中文 \ud83d")
    assert ask(data="GBK \udcd6") == "中文 ?"
    assert "GBK ?" in ask.server.chats[0].prompt


@pytest.mark.parametrize(
    ("given", "counted"),
    [
        (
            {
                "prompt_tokens": 9,
                "completion_tokens": 5,
                "prompt_tokens_details": {"cached_tokens": 4},
                "completion_tokens_details": {"reasoning_tokens": 3},
            },
            {"input": 9, "output": 5, "cached": 4, "reasoning": 3},
        ),
        (
            {"prompt_tokens": 9, "prompt_cache_hit_tokens": 4},
            {"input": 9, "cached": 4, "output": 1},
        ),
        ({"prompt_tokens": None, "completion_tokens": "5"}, {"input": 40, "output": 1}),  # guessed
    ],
)
def test_usage_is_read_in_each_form(asker, given, counted):
    ask = asker(Completion("Fine.", usage=given))
    ask()
    assert ask.usage == counted


@pytest.mark.parametrize(
    "data", ["total = price(item)\n" * 3000, "请检查这段代码。" * 3000], ids=["en", "zh"]
)
@pytest.mark.parametrize("context", [2048, 4096])
def test_a_prompt_that_ollama_cut_is_not_taken_as_read(asker, context, data):
    ask = asker({}, provider="ollama", context=context)
    assert "OLLAMA_CONTEXT_LENGTH=32768" in ask.fails(Review, data=data)
    assert ask.usage["input"] == context


@pytest.mark.parametrize(
    ("read", "data"),
    [(10, "word " * 50_000), (4096, "word " * 4000), (4096, (" " * 60 + "word\n") * 2000)],
    ids=["constant usage", "a prompt of that size", "mostly indentation"],
)
def test_a_server_is_not_accused_of_cutting_without_proof(asker, read, data):
    assert asker(Completion("Fine.", usage={"prompt_tokens": read}))(data=data) == "Fine."


def test_a_huge_reply_is_refused(asker):
    ask = asker(Response(200, b" " * (exchange.LARGEST + 1)))
    assert "larger than 8 MB" in ask.fails()


def test_a_silent_server_is_given_up_on_and_not_asked_again(asker):
    release = threading.Event()
    ask = asker(lambda chat: release.wait(30), settings={"timeout": 0.1})
    assert "[models.default] timeout" in ask.fails()
    release.set()
    assert len(ask.sent) <= 1


def test_blank_lines_that_keep_the_connection_alive_do_not_extend_the_timeout(asker):
    def drip(listener):
        with listener.accept()[0] as client, pytest.raises(OSError):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while not threading.Event().wait(0.01):
                client.sendall(b"\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        assert "within 200ms" in asker("unused", settings={"url": url, "timeout": 0.2}).fails()


def test_check_sends_one_tiny_request_and_says_what_answered(asker):
    ask = asker(Completion("", "length"))
    assert ask.models.backend(None).check() == f"test-model answers at {ask.server.url}/v1"
    assert [len(request.body) < 200 for request in ask.server.requests] == [True]


def test_check_names_the_fix_and_does_not_wait_to_retry(asker):
    ask = asker(error(503, "loading"))
    with pytest.raises(ServiceError, match=r"\[models.default\] url"):
        ask.models.backend("default").check()
    assert len(ask.sent) == 1

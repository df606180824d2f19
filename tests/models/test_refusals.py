"""Which errors are tried again, and what people are told about the others."""

import socket

import pytest

from tests.fakes.http import Response
from tests.fakes.model import error

KEY = "key-" + "0123456789abcdef"
PAGE = b"<!doctype html><title>Welcome</title>"
THROTTLED = "Allocated quota exceeded, see https://example.com/error-code#token-limit"


@pytest.mark.parametrize(
    ("failure", "wait"),
    [
        (error(500, "oops"), "backoff"),
        (error(408, "slow"), "backoff"),
        (Response(502, PAGE), "backoff"),
        (Response(0), "backoff"),
        (error(200, "The provider is down", code=503), "backoff"),
        (error(429, "slow down"), 3),
        (error(429, "slow down", headers={"Retry-After": "7"}), 7),
        (error(503, "loading", headers={"Retry-After": "0"}), 0),
        (error(429, THROTTLED, code="insufficient_quota"), 20),
    ],
)
def test_a_passing_failure_is_tried_again_in_silence(asker, waits, capfd, caplog, failure, wait):
    assert asker(failure, "Fine.")() == "Fine."
    assert waits == [wait]
    assert capfd.readouterr() == ("", "") and not caplog.records


def test_tries_are_bounded(asker):
    ask = asker(error(503, "Overloaded."))
    assert "HTTP 503: Overloaded" in ask.fails()
    assert len(ask.sent) == 4


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (error(429, "slow down", headers={"Retry-After": "86400"}), "Try again later"),
        (error(429, "No.", type="insufficient_quota", code="other"), "no credit"),
        (error(429, "No.", code="insufficient_quota"), "no credit"),
        (error(429, "No.", type="exceeded_current_quota_error"), "no credit"),
        (error(402, "Insufficient Balance"), "no credit"),
        (error(400, "Too long.", code="context_length_exceeded"), "context, now 32768"),
        (error(400, "Range of input length should be [1, 30720]"), "context, now 32768"),
        (error(400, "Your request exceeded model token limit: 8192"), "context, now 32768"),
        (error(500, "the request exceeds the available context size"), "context, now 32768"),
        (Response(400, {"object": "error", "message": "Maximum context length is 9"}), "context,"),
        (Response(413, PAGE), "context, now 32768"),
        (error(400, "Model Not Exist"), "[models.default] model"),
        (error(400, "The supported model names are a or b"), "[models.default] model"),
        (Response(404, {"error": "model 'x' not found"}), "[models.default] model"),
        (Response(400, [{"error": {"message": "Unknown model"}}]), "[models.default] model"),
        (error(403, "Country not supported"), "Country not supported"),
        (Response(407, PAGE), "[network] proxy"),
        (Response(200, PAGE), "web page"),
        (Response(404, {"detail": "Not Found"}), "ends in /v1"),
        (Response(200, b"Ollama is running"), "ends in /v1"),
        (Response(200, {"choices": []}), "[models.default] url"),
        (Response(200, {"choices": [None]}), "[models.default] url"),
        (Response(200, b"[" * 100_000), "[models.default] url"),
        (Response(200, b"not gzip", {"Content-Encoding": "gzip"}), "DecodingError"),
    ],
)
def test_a_lasting_failure_is_explained_after_one_request(asker, failure, words):
    ask = asker(failure)
    message = ask.fails(bool)
    assert words in message and len(message) < 600
    assert len(ask.sent) == 1


def test_a_url_without_v1_is_told_so(asker):
    ask = asker("unused", settings={"url": asker("Fine.").server.url})
    assert "[models.default] url, which usually ends in /v1" in ask.fails()


def test_an_unknown_model_is_named(asker):
    assert "no model called qwne" in asker("Fine.", settings={"model": "qwne"}).fails()


def test_a_server_that_is_not_running_is_reported_at_once(asker, waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ask = asker("unused", settings={"url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        assert "Start the server, or correct [models.default] url" in ask.fails()
    assert waits == []


def test_a_redirect_is_not_followed(asker):
    elsewhere = asker("Fine.").server
    ask = asker(Response(307, b"", {"Location": f"{elsewhere.url}/v1/chat/completions"}), key=KEY)
    assert f"redirects to {elsewhere.url}/v1," in ask.fails()
    assert not elsewhere.requests


def test_a_missing_key_and_a_wrong_key_are_told_apart(asker):
    assert "needs a key" in asker("Fine.", key="right", settings={"key": None}).fails()
    message = asker("Fine.", key="right", settings={"key": KEY}).fails()
    assert "does not accept the key" in message and KEY[-4:] not in message


@pytest.mark.parametrize("status", [200, 400, 403, 429, 500])
@pytest.mark.parametrize("padding", [0, 280])
def test_a_key_that_the_server_echoes_is_masked_even_where_its_words_are_cut(
    asker, status, padding
):
    message = asker(error(status, "x" * padding + f" Bearer {KEY}"), key=KEY).fails()
    assert "Bearer [masked]" in message and KEY[:6] not in message


def test_a_login_in_the_url_is_not_shown(asker):
    url = asker(error(400, "No.")).server.url.replace("//", "//me:hunter2@") + "/v1?key=hunter3"
    assert "hunter" not in asker("unused", settings={"url": url}).fails()


def test_the_servers_words_become_one_line_without_control_characters(asker):
    assert "(HTTP 400: one [2J two)" in asker(error(400, "one\x1b[2J\r\ntwo")).fails()

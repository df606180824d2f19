import re

import pytest

from nodbot.errors import UsageError
from nodbot.testing import Harness, Refused, rehearse
from tests.fakes.model import FakeModel, error

UP_TO_20 = 210 - 5 - 14 - 19


def number(prompt):
    return int(re.search(r"\d+", prompt)[0])


def judge(prompt):
    return sum(map(int, str(number(prompt)))) % 5 == 0


def test_the_model_is_asked_about_each_number_once():
    with Harness(replies=judge) as bot:
        assert bot.start("digit-sum", 20).result == UP_TO_20
        assert [number(prompt) for prompt in bot.prompts] == list(range(1, 21))


def test_the_sum_follows_the_model_even_where_it_is_wrong():
    assert rehearse("digit-sum", 3, replies=[False, True, False]).result == 4


def test_with_no_model_code_does_the_work_and_says_so():
    run = rehearse("digit-sum", answers=[20])
    assert run.result == UP_TO_20
    assert "No model was used" in run.said[0]


@pytest.mark.parametrize("n", [0, 1001, "many"])
def test_a_bad_n_is_refused_as_an_argument_and_as_an_answer(n):
    with Harness(replies=judge) as bot:
        with pytest.raises(UsageError):
            bot.start("digit-sum", n)
        run = bot.start("digit-sum")
        with pytest.raises(Refused):
            run.answer(n)
        run.answer("5")
        assert run.result == 10


def test_retry_asks_only_about_the_number_that_failed():
    broken = {3}

    def reply(chat):
        return error(402, "No") if number(chat.prompt) in broken else {"value": judge(chat.prompt)}

    with FakeModel(reply) as model, Harness(settings=model.settings()) as bot:
        run = bot.start("digit-sum", 6)
        assert run.status == "failed" and "no credit" in run.error
        broken.clear()
        run.retry()
        assert run.result == 16
    assert [number(chat.prompt) for chat in model.chats] == [1, 2, 3, 4, 5, 6, 3]


def test_the_command_prints_only_json_through_a_step_down_and_a_retry(site):
    busy = [error(429, "Slow down", headers={"Retry-After": "0"})]

    def reply(chat):
        return busy.pop() if busy and number(chat.prompt) == 1 else {"value": judge(chat.prompt)}

    with FakeModel(reply, provider="deepseek", key="open-sesame") as model:
        site.settings(model.toml())
        done = site("run", "digit-sum", 20, "--json")
    assert (done.code, done.json["result"]) == (0, UP_TO_20)
    assert not busy and "stamina" not in done.text
    assert b"open-sesame" not in site.stored()

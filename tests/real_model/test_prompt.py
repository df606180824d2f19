from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from nodbot import Prompt
from nodbot.errors import ServiceError
from nodbot.masking import Masker
from nodbot.models import Models
from nodbot.models.costs import Tab
from nodbot.network import Network
from nodbot.settings.reading import validate
from nodbot.testing import Harness

pytestmark = pytest.mark.timeout(900)


class Fruit(BaseModel):
    name: str = Field(max_length=20, pattern=r"\w")
    colour: Literal["red", "green", "yellow"]
    seeds: int = Field(0, ge=0, le=9)


class Basket(BaseModel):
    fruits: list[Fruit] = Field(min_length=1, max_length=2)
    note: str | None = Field(None, max_length=30)


def models(table):
    found = validate({"models": {"default": table}}, Path("nodbot.toml"))
    return Models(found, Network(found.network), Masker(found.secret_values()))


def ask(table, prompt):
    return models(table).ask(prompt, "en", Tab())


def test_the_check_passes(model):
    assert model["model"] in models(model).backend(None).check()


def test_text(model):
    text = ask(model, Prompt("What is the capital of France? Answer in one word."))
    assert isinstance(text, str) and text and "think>" not in text


def test_a_bool(model):
    assert isinstance(ask(model, Prompt("Is 7 greater than 3?", bool)), bool)


def test_a_model_with_nested_and_optional_fields(model):
    prompt = Prompt("List the fruits.", Basket, data="A red apple and a yellow banana.")
    assert isinstance(ask(model, prompt).fruits[0], Fruit)


def test_an_answer_that_fails_validation_is_asked_for_again(model):
    seen = []

    def not_the_first(value):
        seen.append(value)
        if len(seen) == 1:
            raise ValueError("that one is taken; choose again")
        return value

    kind = Annotated[Literal["red", "green"], AfterValidator(not_the_first)]
    assert ask(model, Prompt("Choose a colour.", kind)) == seen[1]


def test_a_cut_off_reply_is_an_error(model):
    with pytest.raises(ServiceError, match=r"cut off|max_tokens"):
        ask(model | {"max_tokens": 3}, Prompt("List two fruits.", Basket))


def test_a_prompt_past_the_context_is_an_error_that_names_the_setting(model):
    """MODEL_CONTEXT must be the server's true limit: this sends about twice as many tokens."""
    with pytest.raises(ServiceError, match=r"\[models.default\] context"):
        ask(model, Prompt("Is this a list?", bool, data="a 1 " * model["context"]))


def test_a_workflow_runs_and_its_tokens_are_in_the_journal(model):
    with Harness(settings={"models": {"default": model}}) as bot:
        run = bot.start("digit-sum", 3)
        assert 0 <= run.result <= 6
        spent = [entry["usage"] for entry in run._history.entries if "usage" in entry]
    assert len(spent) == 3 and all(usage["input"] and usage["output"] for usage in spent)

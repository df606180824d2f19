import pytest

from nodbot_handlers.wecom.mentions import addressed


def read(text, name=""):
    return addressed(text, name, lambda w: w.lower().strip("/") in ("review", "help", "approve"))


@pytest.mark.parametrize(
    "text",
    [
        "@Ops Bot review MR-1",
        "@Ops Bot: review MR-1",
        "@Ops Bot\u2005review MR-1",
        "@Mei Lin\u2005@Ops Bot\u2005 review MR-1",
        "@Mei Lin @Ops Bot review MR-1",
        "@Ops Bot @Mei Lin review MR-1",
        "@Ops Bot\nreview MR-1",
        "review MR-1 @Ops Bot",
        "review MR-1@Ops Bot\u2005",
        "review @Ops Bot\u2005MR-1",
    ],
)
@pytest.mark.parametrize("name", ["", "Ops Bot", "Old Name"])
def test_the_command_is_found_wherever_the_mention_stands(text, name):
    assert read(text, name).text.split() == ["review", "MR-1"]


@pytest.mark.parametrize(
    ("text", "command", "name"),
    [
        ("@Code Review Bot review MR-1", "review MR-1", "Code Review Bot"),
        ("@code review bot /help", "/help", "code review bot"),
        ("@运维 助手/review MR-1", "/review MR-1", "运维 助手"),
        ("@运维 助手 同意。", "同意。", "运维 助手"),
        ("@Ops Bot help review", "help review", ""),
        ("@Ops Bot Review MR-1", "Review MR-1", ""),
        ("@Ops Bot\u2005any words", "any words", "Ops Bot"),
        ("@bot", "", ""),
    ],
)
def test_the_name_is_learnt_only_when_it_is_certain(text, command, name):
    assert read(text) == (command, name)


def test_free_text_needs_the_name_and_then_arrives_whole():
    assert read("@Ops Bot two words").text is None
    assert read("@Ops Bot ask a@b.test for help", "Ops Bot").text == "ask a@b.test for help"


@pytest.mark.parametrize(
    "talk", ["do not approve", "Don't approve k7m2xa", "not ok", "不 同意", "@Li please approve"]
)
def test_talk_about_approving_approves_nothing(talk):
    assert read(f"@Ops Bot {talk}").text is None
    assert read(f"@Ops Bot {talk}", "Ops Bot").text == talk

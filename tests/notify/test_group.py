import time

import pytest

from tests.fakes.wecom_cards import links, words
from tests.fakes.wecom_webhook import KEY, FakeGroup


@pytest.fixture
def group(bot):
    with FakeGroup(lambda: time.time() + bot.skipped) as fake:
        bot.configure(fake.settings)
        yield fake


def test_only_the_people_in_the_lines_are_mentioned(bot, group):
    bot.run(
        "x = '<@all> <@boss> [safe](https://evil.example)'",
        "parts = dict(fields={x: x}, sections=[Section(x, x, code=x)], buttons=[Button(x, x)])",
        "card = Card(x, x, diff=x, footer=x, **parts)",
        "yield from AskUser('发布？' + x, details=card, approvers=['leads'], to='team')",
    )
    [text] = group.texts
    assert (group.mentioned, links(text)) == (["MeiLi"], [])
    assert f"nodbot answer {bot.question} yes|no" in words(text)
    bot.type(f"approve {bot.question} <@all>", "slack:U0KAI")
    assert ("Approved by kai" in group.texts[1], group.mentioned) == (True, ["MeiLi"])


def test_long_text_is_split_by_bytes_and_an_outage_repeats_no_page(bot, group):
    lines = [f"第{n}行" + "很长" * 20 for n in range(80)]
    group.errors = {"upload": [-1]}
    [trouble] = bot.say(f"Card(text={chr(10).join(lines)!r}, diff='+new\\n' * 99)")
    assert "busy" in str(trouble)
    bot.restart()
    assert bot.later(1) == []
    assert (len(group.texts), "\n".join(group.texts).split("\n")) == (3, lines)
    assert group.messages[-1] == ("file", ("changes.diff", b"+new\n" * 99))


def test_files_come_before_the_question_and_none_holds_it_up(bot, group, png):
    large = png + bytes(2 * 2**20)
    files = {"a.png": png, "b.png": png, "大图.png": large, "tiny.txt": b"1"}
    group.errors = {"image": [40009]}
    listed = ", ".join(bot.file(*file) for file in files.items())
    assert (
        bot.run(f"yield from AskUser('Ok?', details=Card('Chart', files=[{listed}]), to='team')")
        == []
    )
    *before, (_, last) = group.messages
    assert before == [("markdown", "**Chart**"), ("image", png), ("file", ("大图.png", large))]
    assert words(last).startswith(
        "a.png is not attached: WeCom refused it (40009 refused).\n"
        "tiny.txt is not attached: WeCom takes no file of under 6 bytes.\n\nOk?"
    )


def test_an_upload_that_expired_during_an_outage_is_made_again(bot, group):
    group.errors = {"file": [45009]}
    [trouble] = bot.say(f"Card(files=[{bot.file('a.txt', b'contents')}])")
    assert trouble.wait >= 60
    group.media.clear()
    assert (bot.later(4 * 86400), group.messages) == ([], [("file", ("a.txt", b"contents"))])


def test_the_rate_limit_is_kept_across_processes(bot, group):
    [trouble] = bot.run("for n in range(22): yield from Say(f'n{n}', to='team')")
    assert ("20 messages a minute" in str(trouble), len(group.texts)) == (True, 18)
    bot.restart()
    assert (len(bot.later(0)), len(group.texts)) == (1, 18)
    assert bot.later(62) == []
    assert group.texts == [f"n{n}" for n in range(22)]


def test_a_bad_key_names_the_fix_and_doctor_posts_nothing(bot, group):
    assert ("is fine: WeCom accepts the key" in bot.check(), group.messages) == (True, [])
    group.key = "another"
    assert "copy its address into channels.team.url" in bot.check()
    troubles = {str(trouble) for trouble in bot.say("'hello'") + bot.later(1)}
    [trouble] = troubles
    assert ("93000" in trouble, KEY in trouble) == (True, False)
    group.key = KEY
    assert (bot.later(1), group.texts) == ([], ["hello"])
    assert KEY.encode() not in bot.site.stored()

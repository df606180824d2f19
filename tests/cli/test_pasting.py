"""A button's command, as a terminal prints it, can be pasted where it is to be typed."""

import pytest

from nodbot import Button, Card
from nodbot_handlers.cli.screen import Screen


@pytest.mark.parametrize(
    ("prefix", "command", "printed"),
    [
        ("nodbot ", "merge shop!12 abc", "nodbot merge 'shop!12' abc"),
        ("nodbot ", 'review "my shop!12" --choose', "nodbot review 'my shop!12' --choose"),
        ("nodbot ", "agent 'fix it!now'", "nodbot agent 'fix it!now'"),
        ("nodbot ", 'logs --question="why now!?"', "nodbot logs '--question=why now!?'"),
        ("nodbot ", "review shop#12", "nodbot review shop#12"),
        ("", "merge shop!12 abc", "merge shop!12 abc"),
    ],
)
def test_a_shell_finds_no_history_to_expand(capsys, prefix, command, printed):
    Screen(prefix).card(Card(buttons=[Button("Go", command)]))
    assert capsys.readouterr().out == f"Go: {printed}\n"

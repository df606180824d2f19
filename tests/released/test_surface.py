"""What is public stays, and nothing becomes public by accident."""

import pytest

from tests.released import surface

BEFORE = {"setting web.port = 8765", "workflow commit (closed)", "workflow commit push = false"}


def test_the_surface_is_as_it_was_promised(tmp_path):
    if complaint := surface.complaint(surface.promised(), surface.surface(tmp_path)):
        pytest.fail(complaint, pytrace=False)


@pytest.mark.parametrize(
    ("gone", "new", "shown"),
    [
        ("setting web.port = 8765", None, "- setting web.port = 8765"),
        ("setting web.port = 8765", "setting web.port = 80", "- setting web.port = 8765"),
        (None, "setting web.realm (required)", "+ setting web.realm (required)"),
        (None, "workflow commit #2:why (required)", "+ workflow commit #2:why (required)"),
        (None, "reserved deploy", "+ reserved deploy"),  # somebody's workflow has that name
    ],
)
def test_what_would_stop_a_program_breaks_a_promise(gone, new, shown):
    advice, *lines = surface.complaint(BEFORE, (BEFORE | {new}) - {gone, None}).split("\n")
    assert ("breaks a promise" in advice, surface.COMMAND in advice) == (True, False)
    assert lines == [shown]


@pytest.mark.parametrize("new", ["workflow commit sign = false", "setting ldap.url (required)"])
def test_a_new_line_names_the_command_that_adds_it(new):
    advice, *lines = surface.complaint(BEFORE, BEFORE | {new}).split("\n")
    assert (advice.endswith(surface.COMMAND), lines) == (True, [f"+ {new}"])


def test_the_command_adds_lines_and_drops_none_unless_it_is_told_to(tmp_path, monkeypatch):
    monkeypatch.setattr(surface, "SNAPSHOT", snapshot := tmp_path / "surface.txt")
    monkeypatch.setattr(surface, "surface", lambda folder: {"chat runs", "chat show"})
    snapshot.write_text("chat show\n")
    surface.main([])
    assert snapshot.read_text() == "chat runs\nchat show\n"

    snapshot.write_text("chat list\n")
    with pytest.raises(SystemExit, match="breaks a promise"):
        surface.main([])
    assert snapshot.read_text() == "chat list\n"
    surface.main(["--break-promises"])
    assert snapshot.read_text() == "chat runs\nchat show\n"

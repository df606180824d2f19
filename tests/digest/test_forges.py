"""`digest` on a forge, and the findings of its reviews."""

import pytest

from tests.digest.support import Bot, at, card, sections, titles, window
from tests.fakes.gitlab import FakeGitLab
from tests.fakes.http import Response
from tests.tools.support import TOKEN, no_pauses  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_pauses")


@pytest.fixture
def forge(request):
    with getattr(request, "param", FakeGitLab)() as fake:
        yield fake


def opened(forge, number, hours, **values):
    forge.now = at(hours)
    return forge.open_mr(iid=number, **{"title": f"Change {number}"} | values)


def test_what_needs_attention_comes_before_what_happened(forge, checkout):
    for number, hours in enumerate([-24.01, -24, -1, 0], 1):
        opened(forge, number, hours).merge()
    opened(forge, 5, -5, title=f"Use\n{TOKEN}").pipeline("failed")
    oldest = opened(forge, 6, -80, author="kai")
    opened(forge, 7, -900, draft=True).pipeline("failed")
    forge.now = at(-2)
    forge.pipeline("failed")
    settings = forge.settings
    settings["repos"]["shop"]["path"] = str(checkout.path)
    with Bot(settings) as bot:
        run = bot.begin()
        assert list(sections(run).items()) == [
            (
                "2 failing pipelines",
                ["• shop main (2h ago)", "• shop!5 Use [masked] (mei, 5h ago)"],
            ),
            (
                "2 waiting for review (plus 1 draft)",
                ["• shop!6 Change 6 (kai, 3d)", "• shop!5 Use [masked] (mei, 5h)"],
            ),
            ("2 merged", ["• shop!3 Change 3 (mei)", "• shop!2 Change 2 (mei)"]),
        ]
        assert card(run).sections[1].links["shop!6"] == oldest.url
        [repo] = run.result["repos"]
        assert (repo["merged"]["days"], repo["commits"]) == (
            {"2026-03-01": 1, "2026-03-02": 1},
            None,
        )


def test_an_outage_is_waited_out_briefly_then_named_and_made_up_for(forge):
    opened(forge, 1, -1).merge()
    settings = forge.settings
    settings["repos"]["gone"] = {"forge": "work", "project": "web/gone"}
    with Bot(settings) as bot:
        forge.down = True
        first = bot.tick(0)
        assert first.status == "waiting"
        forge.down = False
        bot.restart()
        bot.wait("1m")
        assert titles(first, "merged") == ["Change 1"]
        assert sections(first)["Could not be read, so not counted"][0].startswith("• gone: ")

        opened(forge, 2, 1).merge()
        opened(forge, 3, 2)
        forge.before("GET", "state=merged", Response(403, {"message": "Forbidden"}))
        second = bot.tick(24, "shop")
        unread, waiting = sections(second).values()
        assert unread[0].startswith("• shop (merges): ") and "Change 3" in waiting[0]

        opened(forge, 4, 30).merge()
        third = bot.tick(48, "shop")
        assert (window(third), titles(third, "merged")) == ((24, 48), ["Change 2", "Change 4"])
        assert "goes back to Mon 2 Mar 09:05" in card(third).text

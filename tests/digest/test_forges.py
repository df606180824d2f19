"""`digest` on a forge, and the findings of its reviews."""

import pytest

from tests.digest.support import Bot, at, card, sections, titles, window
from tests.fakes.github import FakeGitHub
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


@pytest.mark.parametrize(
    ("forge", "sign"), [(FakeGitLab, "!"), (FakeGitHub, "#")], indirect=["forge"]
)
def test_what_needs_attention_comes_before_what_happened(forge, sign, tmp_path):
    for number, hours in enumerate([-24.01, -24, -1, 0], 1):
        opened(forge, number, hours).merge()
    opened(forge, 5, -5, title=f"Use\n{TOKEN}").pipeline("failed")
    oldest = opened(forge, 6, -80, author="kai")
    opened(forge, 7, -900, draft=True).pipeline("failed")
    forge.now = at(-2)
    forge.pipeline("failed")
    settings = forge.settings
    settings["repos"]["shop"]["path"] = str(tmp_path)
    with Bot(settings) as bot:
        run = bot.begin()
        shown = {k: [line.replace(sign, "!") for line in v] for k, v in sections(run).items()}
        assert list(shown.items()) == [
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
        assert card(run).sections[1].links[f"shop{sign}6"] == oldest.url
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


def test_a_merge_that_a_slow_clock_dates_before_the_last_digest_is_told_once(forge):
    opened(forge, 1, -24.1).merge()
    opened(forge, 2, -0.1).merge()
    with Bot(forge.settings) as bot:
        first = bot.tick(0)
        opened(forge, 3, -0.01).merge()
        told = [titles(run, "merged") for run in (first, bot.tick(0.2), bot.tick(24))]
        assert told == [["Change 2"], ["Change 3"], []]


def test_a_long_rate_limit_is_named_and_not_waited_for(forge):
    forge.limit(3600, times=3)
    with Bot(forge.settings) as bot:
        assert list(sections(bot.tick(0))) == ["Could not be read, so not counted"]


def test_a_serious_finding_is_told_once_unless_it_is_fixed_or_dismissed(forge):
    leak = {"pay.py": f'key = "{TOKEN}"\n'}
    kept, fixed, dismissed, asking = (opened(forge, n, 0, files=leak) for n in (1, 2, 3, 4))
    with Bot(forge.settings) as bot:

        def review(mr, by="hook:work"):
            bot.wait("1m")
            return bot.start("review", f"!{mr.iid}", by=by)

        for mr in (kept, fixed):
            review(mr)
        kept.push({"other.py": "a = 1\n"})
        fixed.push({"pay.py": "key = None\n"})
        for mr in (kept, fixed):
            review(mr)
        shown = review(dismissed)
        bot.start("review", "!3", post=shown.id, choose=True).answer([])
        assert review(asking, by=None).status == "waiting"

        first = bot.tick(1)
        assert sections(first)["2 serious findings"] == [
            f"• shop!{n} Secret in the code: GitLab token (pay.py:1)" for n in (4, 1)
        ]
        assert card(first).sections[0].links == {"shop!4": asking.url, "shop!1": kept.url}
        assert "key =" not in str(first._history.entries)
        assert [f["target"] for f in bot.begin(by="slack:U1").result["findings"]] == ["shop!1"]
        kept.push({"other.py": "a = 2\n"})
        review(kept)
        assert bot.tick(25).result["findings"] == []


def test_a_failed_review_is_not_listed_once_another_has_succeeded(forge):
    for number in (1, 2):
        opened(forge, number, 0)
    with Bot(forge.settings) as bot:
        forge.before("GET", "merge_requests/", Response(403, {"message": "No"}), times=2)
        _, failed = (bot.start("review", name, by="hook:work") for name in ("!1", "!2"))
        bot.until(1)
        bot.start("review", "!1", by="hook:work")
        assert [group["runs"] for group in bot.tick(2).result["failed"]] == [[failed.id]]

"""`digest` with only a checkout: what it is given, what it counts, and its chart."""

import os

import pytest

from nodbot.errors import ServiceError, UsageError
from nodbot.people import Conversation
from tests.digest.support import Bot, at, card, commit, no_chart, sections, titles, window
from tests.support import Checkout
from tests.tools.support import TOKEN


def test_a_day_of_commits_is_counted_exactly_and_listed_briefly(bot, checkout):
    commit(checkout, "Too old", -24.001)
    for number in range(8):
        commit(checkout, f"Change {number}", number - 24)
    commit(checkout, "The next one's", 0)
    run = bot.begin()
    assert window(run) == (-24, 0) and titles(run) == [f"Change {n}" for n in range(8)]
    lines = sections(run)["8 commits"]
    assert (lines[0][11:], lines[5:]) == ("Change 7 (Test)", ["and 3 more"])
    assert card(run).title == "Digest for shop · Mon 2 Mar" and not card(run).files
    assert card(run).footer == "Sun 1 Mar 09:05 to Mon 2 Mar 09:05 UTC · No model was used"


def test_a_quiet_day_is_one_line_even_in_a_repository_with_no_commit(bot):
    shown = card(bot.begin("1w"))
    assert (shown.text, shown.sections, shown.files) == (
        "Nothing new, and nothing needs attention.",
        (),
        (),
    )


def test_old_commits_count_on_the_day_of_their_merge(bot, checkout):
    commit(checkout, "Base", -200)
    checkout.git("checkout", "-q", "-b", "side")
    commit(checkout, "Made last week", -150)
    checkout.git("checkout", "-q", "main")
    date = {"GIT_COMMITTER_DATE": at(-1).isoformat()}
    checkout.git("merge", "-q", "--no-ff", "-m", "Merge", "side", env=os.environ | date)
    assert titles(bot.begin()) == ["Made last week"]


def test_a_title_is_masked_before_it_is_cut(bot, checkout):
    commit(checkout, f"{'x' * 55} {TOKEN} {'y' * 120} {TOKEN}", -1)
    run = bot.begin()
    assert "[masked]" in run.said[0] and "glpat" not in str(run._history.entries)


def test_with_no_settings_it_is_the_operators_folder_and_nobody_elses(checkout, monkeypatch):
    commit(checkout, "Here", -1)
    monkeypatch.chdir(checkout.path)
    with Bot() as bot:
        assert titles(bot.start("digest")) == ["Here"]
        for other in ("slack:U1", "schedule:morning"):
            assert bot.start("digest", by=other).result["repos"] == []


def test_periods_and_repositories_are_read_as_people_write_them(bot):
    for text, hours in {"7d": 168, "1W": 168, " 36 h": 36, "3天": 72, "SHOP": 24}.items():
        assert window(bot.begin(text)) == (-hours, 0)
    assert len(bot.begin("shop", "shop").result["repos"]) == 1
    for text in ("7", "3600", "0h", "91d", "-1d", "7x", "week", "9" * 5000):
        with pytest.raises(UsageError, match=r"not a period.*24h, 7d or 1w"):
            bot.begin(text)
    with pytest.raises(UsageError, match="Did you mean shop"):
        bot.begin("shpo")


def test_a_channel_with_a_repository_gets_only_that(local, tmp_path):
    local["repos"]["api"] = {"path": str(Checkout(tmp_path / "api").path)}
    channels = {"team": {"kind": "slack", "id": "C1", "repo": "api"}}
    slack = {"bot_token": "xoxb-not-real", "app_token": "xapp-not-real"}
    team, other = Conversation("slack", "C1"), Conversation("slack", "C2")
    schedules = {"morning": {"run": "digest", "every": "1d", "to": "team"}}
    with Bot(local | {"channels": channels, "slack": slack, "schedules": schedules}) as bot:
        runs = [
            bot.begin(by="slack:U1", where=team),
            bot.begin("24h", "shop", by="slack:U1", where=team),
            bot.begin(by="slack:U1", where=other),
            bot.begin(also=[team]),
            bot.tick(0, to=[team, other]),  # fired by hand, from the other
        ]
        covered = [" ".join(repo["name"] for repo in run.result["repos"]) for run in runs]
    assert covered == ["api", "shop", "shop api", "api", "api"]


def test_a_week_has_a_chart_by_day_in_the_bots_zone(local, checkout):
    commit(checkout, "Saturday there, Friday in UTC", -65)
    commit(checkout, "Monday", -1)
    drawn = []

    def draw(ctx, *charts):
        drawn.extend(charts)
        return no_chart(ctx, *charts)[0], {"[1]": "商城"}

    settings = local | {"timezone": "Asia/Shanghai", "language": "zh"}
    with Bot(settings, {"draw_chart": draw}) as bot:
        shown = card(bot.begin("7d"))
    chart, spare = drawn
    assert chart.series == {"shop": [0, 0, 0, 0, 0, 1, 0, 1]}
    assert (chart.labels[5], spare.labels[5]) == ("周六\n02-28", "Sat\n02-28")
    assert shown.title == "shop 简报 · 2月23日 周一 至 3月2日 周一"
    assert shown.files[0].name == "digest.png" and shown.footer.endswith("图中：[1] 商城")


def test_a_chart_that_fails_does_not_fail_the_digest(local, checkout):
    def fail(*_):
        raise ServiceError("No chart today.")

    commit(checkout, "Change", -1)
    with Bot(local, {"draw_chart": fail}) as bot:
        run = bot.begin("7d")
        assert "1 commit" in sections(run) and card(run).footer.endswith("No chart today.")

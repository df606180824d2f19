"""The manual's examples run, and its links lead somewhere."""

import re
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest

from nodbot.errors import SettingsError
from nodbot.settings.reading import validate
from nodbot.testing import By, rehearse
from tests.world import TEAM

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.fixture
def example(monkeypatch):
    def example(name):
        module = ModuleType("example")
        monkeypatch.setitem(sys.modules, "example", module)
        exec("\n".join(blocks(ROOT / name, "python")), vars(module))
        return module

    return example


@pytest.mark.parametrize(
    ("page", "said"), [("README.md", "Tagged v2"), ("README.zh-CN.md", "已打上标签 v2")]
)
def test_the_readme_tags_a_release(example, checkout, page, said):
    checkout.commit("Fix refunds")
    run = rehearse(
        example(page).release, str(checkout.path), "v2",
        replies=["Refunds work."], answers=[By("bo", "yes")], settings=TEAM,
        reset=lambda: checkout.git("update-ref", "-d", "refs/tags/v2"),
    )  # fmt: skip
    assert (run.result, checkout.git("tag", "-n").split(None, 1)) == (
        said,
        ["v2", "Refunds work."],
    )


def test_the_guide_to_workflows(example, tmp_path):
    guide, flag = example("docs/workflows.md"), tmp_path / "maintenance"
    run = rehearse(
        guide.maintenance, str(tmp_path), answers=["yes"], reset=lambda: flag.write_text("off")
    )
    assert (run.result, flag.read_text()) == ("on", "on")

    def meddle(question):
        flag.write_text("soon")
        return "yes"

    run = rehearse(guide.maintenance, str(tmp_path), answers=[meddle], reset=flag.unlink)
    assert ("changed by someone else" in run.error, flag.read_text()) == (True, "soon")
    run = rehearse(guide.upgrade, "shop")
    assert run.result == "Not migrated: the database refused"
    assert run.effects == ["lock", "migrate", "unlock"]


def test_the_guide_to_questions(example):
    answers = ["region=east minutes=20", By("ann", "Deploy"), By("bo", "no")]
    run = rehearse(example("docs/questions.md").deploy, answers=answers, settings=TEAM)
    assert (run.result, run.steps[1]["name"]) == ("Stopped by bo", "Deploy to east for 20 minutes?")


def test_the_guide_to_testing(example):
    tests = [f for name, f in vars(example("docs/testing.md")).items() if name.startswith("test_")]
    assert [test() for test in tests] == [None, None]


def test_the_guide_to_the_agent(example):
    actions = [
        {"tool": "todo", "items": [{"text": "Look", "status": "done"}]},
        {"tool": "stock", "item": "tea"},
        {"tool": "finish", "answer": "Only for seven."},
    ]
    run = rehearse(example("docs/agent.md").restock, replies=[{"action": a} for a in actions])
    assert (run.result, run.steps[3]["name"], run.effects) == ("Only for seven.", "stock", [])


def test_no_page_has_python_that_is_not_run_here():
    pages = {page.name for page in PAGES if blocks(page, "python")}
    assert pages == {
        "README.md",
        "README.zh-CN.md",
        "workflows.md",
        "questions.md",
        "testing.md",
        "agent.md",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_settings_are_real_and_links_lead_somewhere(page):
    for block in blocks(page, "toml"):
        try:
            validate(tomllib.loads(block), page)
        except SettingsError as error:
            assert "not configured" in str(error) or "there is no [" in str(error), (
                "only a fragment may fail"
            )
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert heading in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]

import pytest

from nodbot.testing import Harness

pytestmark = pytest.mark.timeout(1800)

BEFORE = "def average(prices):\n    return sum(prices) / len(prices) if prices else 0\n"
AFTER = "def average(prices):\n    breakpoint()\n    return sum(prices) / len(prices)\n"


def test_a_change_is_read_and_each_finding_has_a_real_place(model, checkout, monkeypatch):
    checkout.commit("Add prices", {"prices.py": BEFORE})
    checkout.git("checkout", "-q", "-b", "feature")
    checkout.commit("Simplify", {"prices.py": AFTER, "package-lock.json": "{}\n"})
    monkeypatch.chdir(checkout.path)
    with Harness(settings={"models": {"default": model}}) as bot:
        run = bot.start("review", "main..feature")
        files, findings = run.result["files"], run.result["findings"]
        reviewed = {file["path"]: file["reviewed"] for file in files}
        assert reviewed == {"package-lock.json": False, "prices.py": True}, run.said
    assert any(finding["source"] == "rule" for finding in findings)
    for finding in findings:
        assert finding["path"] == "prices.py" and finding["line"] in (None, 1, 2, 3)
        assert finding["severity"] in ("high", "medium", "low") and finding["title"]

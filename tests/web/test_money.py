"""What models cost, on the pages and in /metrics."""

from prometheus_client.parser import text_string_to_metric_families

from nodbot.replay.report import money
from tests.fakes.model import FakeModel, error
from tests.web.hosting import MEI, PEOPLE, Web
from tests.web.reading import Tab

ASK = """
@workflow(open=True)
def ask():
    return (yield from Prompt("Say something.", name="greet"))
"""


def test_a_prompts_cost_shows_on_its_run_on_the_overview_and_in_metrics(site, monkeypatch):
    with (
        FakeModel(lambda chat: error(403, "<b>Not for you")) as first,
        FakeModel() as spare,
        Web(site, monkeypatch) as web,
    ):
        spare.name = "spare-model"
        models = first.toml(fallback="spare") + spare.toml().replace("default", "spare")
        budget = '[budget]\nday_cost = 50\nrun_cost = 40\ncurrency = "€"\n'
        web(ASK, f"{PEOPLE}{models}price = {{ input = 9000, output = 9000 }}\n{budget}")
        operator, mei = Tab(web.client()), Tab(web.client(MEI))
        for _ in range(2):
            operator.types("ask")
            web.delivered()
        cached, paid = web.runs
        cost, version = money(paid.cost, "€"), paid.steps()[0].tab["templates"]["task"]
        assert paid.cost > 0

        page = operator.open(f"/runs/{paid.id}").text
        for part in (f"Cost {cost}", "Model spare-model", f"task {version}", "<b>Not for you"):
            assert part in page
        page = operator.open(f"/runs/{cached.id}").text
        assert ("from the cache" in page, "€" in page) == (True, False)

        page = operator.open("/overview").text
        assert f"Model cost{cost}" in page
        assert f"Spent today {cost} of €50.00" in page
        page = mei.open("/overview").text
        assert ("Model cost€0.00" in page, "Spent today" in page) == (True, False)

        found = {
            (sample.name, *sample.labels.values()): round(sample.value, 8)
            for family in text_string_to_metric_families(mei.client.get("/metrics").text)
            for sample in family.samples
        }
        assert found["nodbot_cost_total", "ask"] == paid.cost
        assert {key: value for key, value in found.items() if "budget" in key[0]} == {
            ("nodbot_budget_spent", "day_cost"): paid.cost,
            ("nodbot_budget_limit", "day_cost"): 50,
        }

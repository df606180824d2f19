"""What scripts rely on in the HTTP API, beside its routes and the run's JSON."""

from nodbot.runtime import engine
from tests.support import eventually
from tests.web.hosting import LEAD, MEI, Web

FLOW = """
@workflow(open=True)
def order():
    return (yield from AskUser("How many?", int, approvers="lead"))
"""
ORDER, ONCE = {"workflow": "order"}, {"Idempotency-Key": "job-1"}


def refused(reply, *more):
    assert {"error", *more} <= set(reply.json())
    return reply.status_code


def test_statuses_headers_and_errors_are_as_they_were_promised(site, monkeypatch):
    with Web(site, monkeypatch) as web:
        mei, lead = web(FLOW).client(MEI), web.client(LEAD)
        first, again = (mei.post("/api/runs", json=ORDER, headers=ONCE) for _ in range(2))
        assert (first.status_code, again.status_code) == (201, 200)
        run = first.headers["Location"]
        assert run == f"/api/runs/{again.json()['id']}"
        assert refused(mei.post("/api/runs", json=ORDER | {"to": "me"}, headers=ONCE)) == 409

        question = f"/api/questions/{eventually(lambda: mei.get(run).json()['question'])['id']}"
        assert refused(mei.post(question, json={"value": 1})) == 403
        wrong = lead.post(question, json={"value": "some"})
        assert (refused(wrong, "problems"), list(wrong.json()["problems"])) == (422, [""])
        assert lead.post(question, json={"value": 1}).status_code == 200
        assert refused(lead.post(question, json={"value": 1})) == 409
        eventually(lambda: mei.get(run).json()["status"] == "done")
        assert [refused(mei.post(f"{run}/{verb}")) for verb in ("retry", "cancel")] == [409, 409]

        other = mei.post("/api/runs", json=ORDER).headers["Location"]
        assert mei.post(f"{other}/cancel").status_code == 200
        page = mei.get("/api/runs?limit=1")
        assert (page.status_code, len(mei.get(page.links["next"]["url"]).json())) == (200, 1)

        stranger = web.client(None).get(run)
        assert (refused(stranger), stranger.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert refused(mei.post("/api/runs", content=b"{")) == 400
        assert refused(mei.post("/api/runs", json={"workflow": "commit"})) == 403
        assert refused(mei.post("/api/runs", json={"workflow": "none"})) == 404
        assert refused(mei.get("/api/runs/none")) == 404
        assert refused(mei.post("/api/questions/none", json={"value": 1})) == 404
        assert refused(mei.post("/api/runs", json=ORDER | {"args": {"size": 1}})) == 422
        monkeypatch.setattr(engine, "MOST_STARTS", 1)
        assert refused(mei.post("/api/runs", json=ORDER)) == 429

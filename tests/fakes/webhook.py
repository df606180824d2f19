"""A receiver that verifies each request with the reference library of Standard Webhooks."""

import base64

from standardwebhooks import Webhook, WebhookVerificationError

from tests.fakes.http import Response, Server

SECRET = "whsec" + "_" + base64.b64encode(b"thirty-two bytes that sign tests").decode()
KEY = "7f3aK9" + "zzPathKey0123456"


class FakeReceiver(Server):
    """`events` are those that verified. `replies` are given to them in turn, before any 204."""

    def __init__(self, secret=SECRET, tls=None):
        super().__init__(tls)
        self.secret, self.events, self.replies, self.largest = secret, [], [], None
        self.address = f"{self.url}/hooks/{KEY}/"

    @property
    def settings(self):
        return f'[channels.team]\nkind = "webhook"\nurl = "{self.address}"\nsecret = "{SECRET}"\n'

    @property
    def ids(self):
        return [request.headers["webhook-id"] for request in self.requests]

    def respond(self, request):
        assert (request.method, request.path) == ("POST", f"/hooks/{KEY}/")
        assert request.headers["content-type"] == "application/json"
        if self.largest and len(request.body) > self.largest:
            return Response(413)
        try:
            self.events.append(Webhook(self.secret).verify(request.body, dict(request.headers)))
        except WebhookVerificationError:
            return Response(401)
        return self.replies.pop(0) if self.replies else Response(204, b"")

"""Slack's HTTP mode: signed requests, handed to the same listeners as the socket's."""

import hmac

from slack_bolt import BoltRequest
from starlette.responses import Response

from nodbot.app import App
from nodbot.i18n import t
from nodbot_handlers.router import Router
from nodbot_handlers.slack.install import PATH
from nodbot_handlers.slack.listening import Inbox, make_bolt
from nodbot_handlers.slack.sending import SlackChannel
from nodbot_handlers.web.hooks import Delivery, Hook, Rejection, once, verify


def hook(app: App, router: Router, channel: SlackChannel) -> Hook:
    assert channel.api.settings.signing_secret is not None
    secret = channel.api.settings.signing_secret.get_secret_value().encode()
    inbox = Inbox(app, router, channel)
    bolt = make_bolt(inbox, channel)

    def handle(delivery: Delivery) -> Response:
        if b"ssl_check=1" in delivery.body.split(b"&"):
            return Response()  # Slack's test of the certificate need not be signed
        timestamp = delivery.headers.get("x-slack-request-timestamp", "")
        signed = f"v0:{timestamp}:".encode() + delivery.body
        signature = f"v0={hmac.new(secret, signed, 'sha256').hexdigest()}"
        given = delivery.headers.get("x-slack-signature", "")
        verify(given, signature, timestamp, "[slack] signing_secret")
        request = _parsed(delivery.body)
        if request.body.get("type") == "url_verification":
            return dispatch(request)
        return once(app, f"slack:{signature}", lambda: dispatch(request))

    def dispatch(request: BoltRequest) -> Response:
        found = bolt.dispatch(request)
        return Response(found.body, found.status, found.first_headers())

    return Hook(app, PATH, handle, inbox.finish)


def _parsed(body: bytes) -> BoltRequest:
    """Bolt is given no headers: they are not signed, and some would change what it does."""
    try:
        return BoltRequest(body=body.decode())
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise Rejection(400, t("web.malformed")) from None

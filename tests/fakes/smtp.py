"""A real SMTP server (aiosmtpd) on loopback, which wants TLS and a login."""

import asyncio
import email
import email.policy
import threading

from aiosmtpd.smtp import SMTP, AuthResult

USER, PASSWORD = "bot", "correct" + "-horse-9"


class MailServer:
    """`tls` is a server context, and `mode` is "starttls", "implicit" or "plain".

    `refuse` maps a recipient to the reply that it gets. `replies` are given to messages in turn,
    before any 250; None stands for a connection that drops after the message is kept.
    """

    def __init__(self, tls, mode="starttls", password=PASSWORD, **options):
        self.tls, self.mode, self.password, self._options = tls, mode, password, options
        self.envelopes, self.logins, self.refuse, self.replies = [], [], {}, []

    @property
    def settings(self):
        return f"""
[channels.team]
kind = "email"
host = "127.0.0.1"
port = {self.port}
user = "{USER}"
password = "{self.password}"
sender = "运维, 机器人 <bot@example.com>"
to = ["mei@example.com", "李雷 <lei@example.com>"]
"""

    @property
    def letters(self):
        policy = email.policy.default
        return [email.message_from_bytes(e.content, policy=policy) for e in self.envelopes]

    def __enter__(self):
        self._loop = loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda *_: None)  # handshakes fail on purpose
        implicit = self.tls if self.mode == "implicit" else None
        self._server = loop.run_until_complete(
            loop.create_server(self._session, "127.0.0.1", 0, ssl=implicit)
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        self._server.close()
        sessions = asyncio.all_tasks() - {asyncio.current_task()}
        for session in sessions:
            session.cancel()
        await asyncio.gather(*sessions, return_exceptions=True)

    def _session(self):
        starttls = self.mode == "starttls"
        return SMTP(
            self,
            hostname="mail.test",
            tls_context=self.tls if starttls else None,
            require_starttls=starttls,
            authenticator=self._authenticate,
            auth_required=starttls,
            auth_require_tls=starttls,  # it cannot see that a connection began with TLS
            loop=self._loop,
            **self._options,
        )

    def _authenticate(self, server, session, envelope, mechanism, data):
        self.logins.append(login := (data.login.decode(), data.password.decode()))
        return AuthResult(success=login == (USER, self.password), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refuse:
            envelope.rcpt_tos.append(address)
        return self.refuse.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        reply = self.replies.pop(0) if self.replies else "250 OK"
        if reply is None or reply.startswith("250"):
            self.envelopes.append(envelope)
        if reply is None:
            server.transport.abort()
        return reply or "250 unheard"

"""Email over SMTP. Nothing but the greeting is ever said without verified TLS.

What is left of a notice is `bare`, when the server takes nothing so large, and `waiting`: the
recipients who were put off, `since` a time, when the others have it already.
"""

import base64
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nodbot.errors import SettingsError
from nodbot.i18n import t
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Undelivered
from nodbot.settings.platforms import Email, mailbox
from nodbot_handlers.notify import attachments, letters
from nodbot_handlers.notify.notices import AFTER_TIMEOUT, Notice, Notifier
from nodbot_handlers.outgoing import MB

LONGEST_TEXT = 60_000  # Gmail folds away a message of about 100 KB
MOST_FILES = 10 * MB
GREETING, TIMEOUT = 15.0, 60.0
PATIENCE = 900.0  # outlasts greylisting; the run's later mail waits behind this one
AFTER_BAD_LOGIN = 300.0  # quicker tries get an account locked

Refusals = dict[str, tuple[int, bytes]]


class Mailer(Notifier[Email]):
    def deliver(self, notice: Notice, settings: Email, left: Json) -> Json:
        card, sources = attachments.detach(notice.post.card, LONGEST_TEXT)
        files = attachments.load(sources, MOST_FILES, self.app.masker.text)
        if left.get("bare"):
            files = [file.without(t("notify.receiver_full")) for file in files]
        everyone = dict.fromkeys(mailbox(text)[1] for text in settings.to)
        if not (
            to := [address for address in everyone if address in left.get("waiting", everyone)]
        ):
            return None
        letter = letters.compose(notice, card, files, settings)
        with self._session(notice.channel, settings) as smtp:
            try:
                refused = smtp.sendmail(mailbox(settings.sender)[1], to, letter)
            except smtplib.SMTPRecipientsRefused as error:
                # At a 421, smtplib stops asking, and those whom it names are not all who missed it.
                refused = {a: error.recipients.get(a, (421, b"")) for a in to}
            except smtplib.SMTPResponseException as error:
                if error.smtp_code != 552 or not any(file.content for file in files):
                    raise
                self.report(notice, t("notify.sent_bare"))
                return {**left, "bare": True}
        return self._still_owed(notice, refused, len(refused) == len(to), left)

    def _still_owed(self, notice: Notice, refused: Refusals, by_all: bool, left: Json) -> Json:
        now = self.app.engine.clock()
        since = left.get("since", now)
        waiting = [a for a, (code, _) in refused.items() if code < 500 and now - since < PATIENCE]
        if by_all and (waiting or "waiting" not in left):
            raise Undelivered(t("notify.nobody", who=_listed(refused), name=notice.channel))
        if lost := {address: why for address, why in refused.items() if address not in waiting}:
            self.report(notice, t("notify.missed", run=notice.post.run, who=_listed(lost)))
        return {**left, "waiting": waiting, "since": since} if waiting else None

    def check(self, name: str, settings: Email) -> str:
        with self._session(name, settings):
            names = {"server": f"{settings.host}:{settings.port}", "user": settings.user}
        if settings.user:
            return t("notify.logged_in", **names)
        return t("notify.secured", **names)

    @contextmanager
    def _session(self, name: str, settings: Email) -> Iterator[smtplib.SMTP]:
        try:
            tls = self.network.tls
            smtp = _connect(settings, tls)
            try:
                _secure(smtp, name, settings, tls)
                _log_in(smtp, settings)
                yield smtp
                with suppress(OSError):  # the mail is taken, whatever becomes of the goodbye
                    smtp.quit()
            finally:
                smtp.close()
        except SettingsError as error:
            raise Undelivered(str(error)) from None
        except (OSError, UnicodeError) as error:
            raise _explained(error, name, settings) from None


def _connect(settings: Email, tls: ssl.SSLContext) -> smtplib.SMTP:
    # Without a name of ours, smtplib looks one up, which can take many seconds.
    if settings.implicit_tls:
        return smtplib.SMTP_SSL(settings.host, settings.port, "-", timeout=GREETING, context=tls)
    return smtplib.SMTP(settings.host, settings.port, "-", timeout=GREETING)


def _secure(smtp: smtplib.SMTP, name: str, settings: Email, tls: ssl.SSLContext) -> None:
    assert smtp.sock is not None
    here = smtp.sock.getsockname()[0]
    smtp.local_hostname = f"[IPv6:{here}]" if ":" in here else f"[{here}]"
    smtp.sock.settimeout(TIMEOUT)
    smtp.ehlo_or_helo_if_needed()
    if settings.implicit_tls:
        return
    if not smtp.has_extn("starttls"):
        raise Undelivered(
            t("notify.no_starttls", server=f"{settings.host}:{settings.port}", name=name)
        )
    smtp.starttls(context=tls)
    smtp.ehlo_or_helo_if_needed()


def _log_in(smtp: smtplib.SMTP, settings: Email) -> None:
    if not (settings.user and settings.password):
        return
    user, password = settings.user, settings.password.get_secret_value()
    if (user + password).isascii():
        smtp.login(user, password)
        return
    # PLAIN is UTF-8, but smtplib can only write ASCII.
    login = base64.b64encode(f"\0{user}\0{password}".encode()).decode()
    code, reply = smtp.docmd("AUTH", f"PLAIN {login}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, reply)


def _explained(error: Exception, name: str, settings: Email) -> Undelivered:
    names = {"server": f"{settings.host}:{settings.port}", "name": name}
    if isinstance(error, smtplib.SMTPResponseException):
        return _refusal(error, names)
    if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
        why = t("notify.silent", **names)
        return Undelivered(why, AFTER_TIMEOUT)
    if isinstance(error, ssl.SSLCertVerificationError):
        reason, setting = error.verify_message.rstrip("."), f"channels.{name}.host"
        why = t("network.untrusted", url=names["server"], reason=reason, setting=setting)
    elif isinstance(error, ssl.SSLError):
        why = t("notify.no_tls", reason=error.reason or "SSL", **names)
    elif isinstance(error, smtplib.SMTPServerDisconnected | ConnectionResetError | BrokenPipeError):
        why = t("notify.hung_up", **names)
    elif isinstance(error, smtplib.SMTPException):
        why = t("notify.no_login", **names)
    else:
        reason = getattr(error, "strerror", None) or type(error).__name__
        why = t("notify.unreachable", reason=reason, **names)
    return Undelivered(why)


def _refusal(error: smtplib.SMTPResponseException, names: dict[str, str]) -> Undelivered:
    names = {**names, "reply": _reply(error.smtp_code, error.smtp_error)}
    if 400 <= error.smtp_code < 500:
        return Undelivered(t("notify.put_off", **names))
    if isinstance(error, smtplib.SMTPAuthenticationError):
        why = t("notify.bad_login", **names)
        return Undelivered(why, AFTER_BAD_LOGIN)
    if isinstance(error, smtplib.SMTPSenderRefused) and error.smtp_code != 552:
        return Undelivered(t("notify.bad_sender", **names))
    return Undelivered(t("notify.mail_refused", **names))


def _listed(refused: Refusals) -> str:
    return ", ".join(f"{address} ({_reply(*why)})" for address, why in refused.items())


def _reply(code: int, text: bytes | str) -> str:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    return "".join(c if c.isprintable() else " " for c in f"{code} {words}"[:200]).strip()

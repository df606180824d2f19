"""Takes commands, messages, clicks and submissions from Bolt to the router.

Slack wants each acknowledged within three seconds, and an acknowledgement means "on disk". The
router usually needs a few milliseconds, so it is waited for. It is not waited for long, and not at
all behind other work: then the request itself goes on disk, in the `Backlog`.
"""

import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

import slack_bolt
from slack_bolt import Ack, BoltResponse
from slack_bolt.authorization import AuthorizeResult
from slack_sdk import WebClient

from nodbot import log
from nodbot.app import App
from nodbot.cards import Card
from nodbot.errors import NodbotError, Refused, SettingsError, StoreError
from nodbot.i18n import speaking, t
from nodbot.people import Conversation
from nodbot.replay.history import Json
from nodbot.runtime import judge
from nodbot.runtime.execution import in_thread
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers import replies
from nodbot_handlers.requests import why_not
from nodbot_handlers.router import Reply, Request, Router, Upload
from nodbot_handlers.slack import controls, incoming, replying
from nodbot_handlers.slack.api import Rejected
from nodbot_handlers.slack.backlog import Backlog, Job
from nodbot_handlers.slack.connection import Connection, patiently
from nodbot_handlers.slack.incoming import Origin
from nodbot_handlers.slack.sending import SlackChannel
from nodbot_handlers.turns import Answer, Queues

PATIENCE, LOOK_AGAIN = 1.0, 3.0
WORKERS = 16  # for each kind of work


def listen(app: App, router: Router, channel: SlackChannel) -> Callable[[], None]:
    patiently(lambda: channel.api.identity, app.engine.stopping, (Rejected, SettingsError))
    if channel.api.settings.app_token is None or app.engine.stopping.is_set():
        return lambda: None  # with no app_token, requests come by HTTP
    inbox = Inbox(app, router, channel)
    connection = Connection(channel.api, make_bolt(inbox, channel), app.store.spans_machines)

    def stop() -> None:
        connection.client.close()
        inbox.finish()

    try:
        connection.client.connect()
    except BaseException:
        stop()
        raise
    return stop


def make_bolt(inbox: "Inbox", channel: SlackChannel) -> slack_bolt.App:
    logger = logging.getLogger("slack")
    logger.setLevel(logging.ERROR)  # its warnings and notes quote whole payloads

    def installed() -> AuthorizeResult:
        me = channel.api.identity
        return AuthorizeResult(
            enterprise_id=me.enterprise, team_id=me.team, bot_id=me.bot, bot_user_id=me.user
        )

    bolt = slack_bolt.App(
        name="slack",  # Bolt sets the level of the logger that has this name
        logger=logger,
        client=WebClient(base_url=f"{channel.api.settings.api_url}/"),  # required, and never used
        authorize=installed,
        request_verification_enabled=False,  # `hook` has done it, and a socket needs none
        process_before_response=True,  # not on Bolt's five threads, which a sixth would wait for
        raise_error_for_unhandled_request=True,
    )
    anything = re.compile("")
    bolt.command(anything)(inbox.command)
    bolt.event(re.compile("^(app_mention|message)$"))(inbox.message)
    bolt.block_action(anything)(inbox.click)
    bolt.view_submission(controls.ANSWER)(inbox.submission)

    @bolt.error
    def acknowledge(error: Exception) -> BoltResponse:
        if isinstance(error, Undelivered):  # Slack has not yet said who we are, so let it retry
            return BoltResponse(status=503, body="")
        if not isinstance(error, slack_bolt.error.BoltUnhandledRequestError):
            log.get().error("unexpected error", exc_info=error)
        return BoltResponse(status=200, body="")

    return bolt


class Inbox:
    def __init__(self, app: App, router: Router, channel: SlackChannel) -> None:
        self._app, self._router, self._channel = app, router, channel
        self._stop, self._arriving = threading.Event(), threading.Lock()
        # Apart, so that neither a burst of commands nor a download delays a click.
        self._commands, self._clicks = Queues(WORKERS), Queues(WORKERS)
        channel.turns.open()
        self._backlog = Backlog(app)
        in_thread(self._resume)

    def finish(self) -> None:
        """Carry out what has been acknowledged."""
        for workers in (self._clicks, self._commands):
            workers.join(60)
        self._stop.set()
        self._backlog.finish()
        self._channel.turns.close()

    def command(self, ack: Ack, body: Json) -> None:
        given = [body["command"], body.get("text", "")]
        self._take(Job("command", incoming.of_command(body), given))
        ack()

    def message(self, body: Json) -> None:
        if origin := incoming.of_message(body):
            self._take(Job("message", origin, body["event"].get("text") or ""))

    def click(self, ack: Ack, body: Json) -> None:
        action = body["actions"][0]
        given = [action["action_id"], (action.get("selected_option") or action).get("value", "")]
        self._take(Job("click", incoming.of_click(body), given))
        ack()

    def submission(self, ack: Ack, body: Json) -> None:
        id, origin = incoming.of_submission(body)
        if problems := self._take(Job("submission", origin, [id, body["view"]["state"]["values"]])):
            ack(response_action="errors", errors=problems)
        else:
            ack()

    def _work(self, job: Job, request: Request) -> Reply:
        if job.kind == "click":
            return self._clicked(job.given[0], job.given[1], job.origin, request)
        if job.kind == "submission":
            return self._submitted(job.given[0], job.given[1], request)
        me = self._channel.api.identity
        if job.kind == "message":
            return self._router.handle(request, incoming.typed(job.given, me.user))
        text, known = incoming.typed(job.given[1], me.user), self._app.setup().workflows.workflows
        line = incoming.command_line(job.given[0], text, me.name, known)
        return self._router.handle(request, line)

    def _submitted(self, id: str, values: Json, request: Request) -> Reply:
        control = self._app.engine.question(id)[1].shown["control"]
        reply = self._router.answer(request, id, *controls.submitted(control, values))
        return Reply(reply.card, problems=controls.errors(control, reply.problems))

    def _clicked(self, action: str, value: str, origin: Origin, request: Request) -> Reply:
        kind = action.partition(":")[0]
        if kind == controls.COMMAND:
            reply = self._router.handle(request, value)
            if reply.run and not reply.card:
                return Reply(Card(text=t("slack.under_way", run=reply.run)))
            return reply
        if kind not in (controls.ANSWER, controls.OPEN):
            raise Refused(t("platform.unknown_button"))
        id, _, number = value.partition(":")
        journal, question = self._app.engine.question(id)
        control = question.shown["control"]
        if kind == controls.ANSWER:
            return self._router.answer(request, id, controls.chosen(control, number))
        # Better to hear it now than after filling in a form.
        if refusal := judge.refusal(self._app.engine, journal.history, question, request.person):
            raise Refused(refusal)
        view = controls.modal(question, incoming.metadata(id, origin))
        try:
            self._channel.api.call("views.open", trigger_id=origin.key, view=view)
        except Undelivered as error:
            how = replies.how_to_answer(id, control, f"@{self._channel.api.identity.name} ")
            raise Refused(t("slack.no_modal", error=error, how=how)) from None
        return Reply()

    def _take(self, job: Job) -> dict[str, str]:
        """Returns once it is on disk, one way or the other. Gives a modal's problems, if known."""
        done, at_once = self._begin(job)
        wait([done], PATIENCE * at_once)
        if done.done() and job.kind == "submission" and (problems := done.result().problems):
            return problems
        if not (done.done() or self._backlog.keep(job)):
            wait([done])
        done.add_done_callback(partial(self._end, job))
        return {}

    def _resume(self) -> None:
        """What the last server left. Among several, one may die at any time."""
        while True:
            with suppress(StoreError):
                for job in self._backlog.left():
                    if patiently(lambda: self._channel.api.identity, self._stop):
                        self._begin(job)[0].add_done_callback(partial(self._end, job))
            if not self._app.store.spans_machines or self._stop.wait(LOOK_AGAIN):
                return

    def _begin(self, job: Job) -> tuple[Future[Reply], bool]:
        """Its outcome, and whether it begins at once."""
        done: Future[Reply] = Future()

        def work() -> None:
            if job.typed:
                self._backlog.give_way()
            done.set_result(self._attempt(job))

        if not job.typed:
            return done, self._clicks.submit(job, work)
        with self._arriving:
            self._queue_reply(job.origin, done)
            # In order: a file comes before its command, and a form's fields one after another.
            return done, self._commands.submit((job.origin.channel, job.origin.user), work)

    def _end(self, job: Job, done: Future[Reply]) -> None:
        self._backlog.drop(job)
        if not job.typed and done.result().card:
            self._queue_reply(job.origin, done)

    def _queue_reply(self, origin: Origin, done: Future[Reply]) -> None:
        def answer() -> Answer:
            if card := done.result().card:
                return Answer(replying.steps(self._channel, origin, card))
            return Answer(run=done.result().run)

        self._channel.turns.answer((origin.channel, f"slack:{origin.user}"), origin.user, answer)

    def _attempt(self, job: Job) -> Reply:
        with speaking(self._app.settings.language):
            try:
                return self._work(job, replace(self._request(job.origin), at=job.at))
            except NodbotError as error:
                text = self._app.masker.text(why_not(error))
            except BaseException:  # even an exit: the line waits for this reply
                log.get().exception("unexpected error")
                text = t("platform.crashed")
            return Reply(Card(text=text, tone="warning"), "refused")

    def _request(self, origin: Origin) -> Request:
        directory, api = self._channel.directory, self._channel.api
        if not directory.is_colleague(origin.user, origin.team):
            log.get().info(t("slack.refused_outsider"), user=origin.user)
            raise Refused(t("slack.outsider"))
        access, id = self._app.setup().access, f"slack:{origin.user}"
        name = origin.name or (directory.name(origin.user) if access.key(id) == id else "")
        return Request(
            access.person(id, name),
            # A run that a button starts gets a thread of its own, like a slash command's.
            Conversation("slack", origin.channel, origin.ts and (origin.thread or origin.ts)),
            key=f"slack:{origin.key}" if origin.key else None,
            in_thread=bool(origin.ts and origin.thread),
            uploads=[
                Upload(file["name"], partial(api.download, file))
                for file in map(api.described, origin.files)
            ],
            direct=origin.channel.startswith("D"),
            beside=Conversation("slack", origin.channel, origin.card) if origin.card else None,
        )

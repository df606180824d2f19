"""What a channel that can neither edit nor take an answer should say, and when.

A receipt says what has been said of one message:

    shown      a digest of the version that is being sent, or was sent last
    count      how many versions came before that one
    left       what the channel still has to do for it, in its own terms; None once it is whole
    first      the id of the first notice, which the others follow
    question   the question's id, for its reminders

It has no `id`, because nothing is ever typed where these messages land.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar, cast

from nodbot.app import App
from nodbot.cards import Card, card_text, card_to_json
from nodbot.i18n import series, t
from nodbot.network import Network
from nodbot.people import Conversation, Person
from nodbot.replay import questions
from nodbot.replay.history import Json, Question
from nodbot.runtime.outbox import Later, Progress, Undelivered
from nodbot.runtime.posts import Post, plain
from nodbot.runtime.setup import Setup
from nodbot.settings.fields import Table
from nodbot_handlers.outgoing import digest, encodable
from nodbot_handlers.replies import how_to_answer

S = TypeVar("S", bound=Table)
Event = Literal["message", "question.asked", "question.reminder", "question.closed"]
AFTER_TIMEOUT = 30.0  # a host that hangs would otherwise keep every sender thread from the chats


@dataclass(frozen=True)
class Notice:
    """Shown in this order: the post's card, its question, its lines, the hints.

    `id` is the same at every try. `follows` is the id of the notice that this one continues.
    """

    id: str
    follows: str
    event: Event
    channel: str
    post: Post
    question: Question | None
    hints: Sequence[str]

    @property
    def asked(self) -> str:
        return self.post.question.text if self.post.question else ""

    def text(self, card: Card, notes: Sequence[str] = ()) -> str:
        """All of it as plain text, with `card` for the post's own."""
        lines = [self.asked, *map(plain, self.post.lines)]
        blocks = [[card_text(replace(card, files=())), *notes], lines, self.hints]
        paragraphs = ("\n".join(filter(None, block)) for block in blocks)
        return encodable("\n\n".join(filter(None, paragraphs)))


class Notifier(ABC, Generic[S]):
    def __init__(self, app: App) -> None:
        self.app = app
        self._resting: dict[str, tuple[S, float, Undelivered]] = {}  # by name: settings, until, why

    @property
    def network(self) -> Network:
        return self.app.setup().tools.network

    @abstractmethod
    def deliver(self, notice: Notice, settings: S, left: Json) -> Json:
        """Make one call, and give what is `left` for the next, or None. Raises `Undelivered`."""

    @abstractmethod
    def check(self, name: str, settings: S) -> str:
        """For `doctor`. It posts nothing."""

    def send(self, post: Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        if post.kind == "header" or post.passing:  # there is no thread, and nothing can be edited
            return Progress(receipt, True)
        setup = self.app.setup()
        receipt = _current(post, to, receipt)
        if receipt["left"] is None:
            return Progress(receipt, True)
        settings = setup.settings.channels.get(to.id)
        if settings is None or settings.kind != to.kind:
            raise Undelivered(t("notify.removed", name=to.id, kind=to.kind))
        notice = self._notice(post, to, receipt, anchor, setup)
        left = self._politely(notice, cast(S, settings), receipt["left"])
        return Progress({**receipt, "left": left}, left is None)

    def _politely(self, notice: Notice, settings: S, left: Json) -> Json:
        """A wait holds for the whole channel and every run, until its settings change."""
        clock = self.app.engine.clock
        if rest := self._resting.get(notice.channel):
            before, until, why = rest
            if before == settings and (wait := until - clock()) > 0:
                raise type(why)(str(why), wait)
        try:
            left = self.deliver(notice, settings, left)
        except Undelivered as error:
            if not isinstance(error, Later):
                self.app.note(f"channels.{notice.channel}", str(error))
            text = self.app.masker.text(f"channels.{notice.channel}: {error}")
            why = (Later if isinstance(error, Later) else Undelivered)(text, error.wait)
            if error.wait:
                self._resting[notice.channel] = (settings, clock() + error.wait, why)
            raise why from None
        self.app.note(f"channels.{notice.channel}")
        return left

    def _notice(
        self, post: Post, to: Conversation, receipt: Json, anchor: Json, setup: Setup
    ) -> Notice:
        id = _id(post, to, receipt["shown"], receipt["count"])
        about = (anchor if post.kind == "reminder" else receipt) or receipt
        question = self.app.engine.question(about["question"])[1] if about["question"] else None
        event: Event = "message"
        if post.kind == "reminder":
            event = "question.reminder"
        elif post.question and post.question.open:
            event = "question.asked"
        elif post.question:
            named = replace(post.question, text=f"{post.question.text} ({post.question.id})")
            event, post = "question.closed", replace(post, card=Card(), question=named)
        hints = _hints(post, None if event == "question.closed" else question, setup)
        follows = "" if about["first"] == id else about["first"]
        return Notice(id, follows, event, to.id, post, question, hints)

    def report(self, notice: Notice, text: str) -> None:
        self.app.report(self.app.masker.text(f"channels.{notice.channel}: {text}"))


def _current(post: Post, to: Conversation, receipt: Json) -> Json:
    """The same receipt if the post has no news, or else one for a notice not yet begun."""
    if post.question:  # so a partial approval is no news
        shown = (
            "open" if post.question.open else digest(plain(post.lines[-1]) if post.lines else "")
        )
    else:
        shown = digest(card_to_json(post.card))
    if receipt and receipt["shown"] == shown:
        return receipt
    if receipt:
        return {**receipt, "shown": shown, "count": receipt["count"] + 1, "left": {}}
    # A question may have arrived with no receipt to show for it, and its outcome belongs under it.
    first = _id(post, to, "open" if post.question else shown, 0)
    question = post.question.id if post.question else None
    return {"shown": shown, "count": 0, "left": {}, "first": first, "question": question}


def _id(post: Post, to: Conversation, shown: str, count: int) -> str:
    return digest([post.id, to.id, shown, count], 32)


def _hints(post: Post, question: Question | None, setup: Setup) -> list[str]:
    """Where to answer or to run a button's command, and the words to type there."""
    if not (question or post.card.buttons):
        return []
    names = {"slack": "Slack", "wecom": t("notify.wecom")}
    chats = {way: name for way, name in names.items() if getattr(setup.settings, way)}
    places = {}
    if chats:
        either = t("notify.or").join(chats.values())
        places[""] = t("notify.in_chat", chat=either)
    else:
        places["nodbot "] = t("notify.in_terminal")
    awaited = post.lines[-1] if question else ()
    if chats and any(isinstance(p, Person) and not _in(chats.keys(), p, setup) for p in awaited):
        places["nodbot "] = t("notify.or_terminal")
    hints = _choices(question.shown["control"]) if question else []
    for prefix, place in places.items():
        hints.append(place)
        if question:
            hints.append(how_to_answer(question.id, question.shown["control"], prefix))
        hints += [f"{button.label}: {prefix}{button.command}" for button in post.card.buttons]
    return hints


def _in(chats: Set[str], person: Person, setup: Setup) -> bool:
    ids = setup.access.ids(setup.access.key(person.id))
    return any(id.partition(":")[0] in chats for id in ids)


def _choices(control: Json) -> list[str]:
    """What the controls would have shown."""
    if "fields" in control:
        return [
            f"{field['name']}: "
            + " · ".join(filter(None, [field["label"], field["hint"], *_choices(field)]))
            for field in control["fields"]
        ]
    options = control.get("options", ())
    if all(isinstance(option["value"], bool) and "label" not in option for option in options):
        return []
    labels = series(questions.label(control, option["value"]) for option in options)
    return [t("notify.options", options=labels)]

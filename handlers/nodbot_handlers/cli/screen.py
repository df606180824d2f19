"""Cards in a terminal. Text is never read as markup, and control characters are shown, not sent."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.status import Status
from rich.style import Style
from rich.text import Text

from nodbot.cards import Card, Section, Tone, linked
from nodbot.i18n import labelled, t
from nodbot.inputs import File
from nodbot.runtime.posts import Post, plain
from nodbot.tools.attachments import is_page
from nodbot_handlers.cli.output import printable
from nodbot_handlers.outgoing import Source, digest
from nodbot_handlers.replies import how_to_answer
from nodbot_handlers.spelling import spelt_card
from nodbot_handlers.words import split

_COLOURS: dict[Tone, str] = {"plain": "", "good": "green", "warning": "yellow", "bad": "red"}
_DIFF = {"+": "green", "-": "red", "@": "cyan"}
WIDEST = 110


class Screen:
    def __init__(self, prefix: str, *, stderr: bool = False) -> None:
        """`prefix` goes before a command that the reader is told to type."""
        self.prefix = prefix
        self._console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
        self._status: Status | None = None

    def line(self, text: str, style: str = "") -> None:
        """Not wrapped, so that a command in it can be copied."""
        self.rest()
        self._console.print(_text(text, style), soft_wrap=True)

    def card(self, card: Card) -> None:
        self.rest()
        parts = list(self._parts(card))
        if not (card.title or card.sections or card.fields or card.diff):
            for part in parts:
                self._console.print(part, soft_wrap=True)
        elif self._console.is_terminal:
            width = min(self._console.width, WIDEST)
            self._console.print(
                Panel(Group(*parts), border_style=_COLOURS[card.tone] or "dim", width=width)
            )
        else:  # a log or a pipe: nothing is wrapped or boxed, so that it can be searched
            for part in parts:
                self._console.print(_flat(part), soft_wrap=True)
            self._console.print()
        for button in card.buttons:
            self.line(labelled(button.label, self._to_type(button.command)), "dim")

    def _to_type(self, command: str) -> str:
        """A shell would put a line of its history in the place of the `!123` in `shop!123`."""
        if self.prefix.endswith(" ") and "!" in command:
            command = shlex.join(word.text for word in split(command))
        return self.prefix + command

    def post(self, post: Post) -> None:
        failure = post.kind == "end" and post.card.tone != "good"
        self.card(spelt_card(post.card, self.prefix) if failure else post.card)
        if post.question:
            self.line(post.question.text, "bold")
        for line in post.lines:
            self.line(plain(line), "dim")

    def how_to_answer(self, post: Post) -> None:
        if post.question:
            self.line(how_to_answer(post.question.id, post.question.control, self.prefix))

    def working(self, step: str, done: int = 0, total: int = 1) -> None:
        if not self._console.is_terminal:
            return
        label = (
            t("terminal.progress", step=step[:60], done=done, total=total)
            if total > 1
            else step[:80]
        )
        if self._status is None:
            self._status = self._console.status(_text(label, "dim"))
            self._status.start()
        self._status.update(_text(label, "dim"))

    def rest(self) -> None:
        if self._status is not None:
            self._status.stop()
            self._status = None

    def _parts(self, card: Card) -> Iterator[Text | Padding]:
        for text, style in (
            (card.title, f"bold {_COLOURS[card.tone]}"),
            (card.url, "dim"),
            (card.text, "" if card.title else _COLOURS[card.tone]),
        ):
            if text:
                yield _text(text, style)
        for name, value in card.fields.items():
            yield Text.assemble(_text(labelled(name, ""), "dim"), _text(value))
        above = bool(card.title or card.text or card.fields)
        for section in card.sections:
            yield from [Text()] * above
            above = True
            if section.title:
                yield _text(section.title, f"bold {_COLOURS[section.tone]}")
            if section.text:
                yield _prose(section)
            if section.code:
                yield Padding(_text(section.code.rstrip("\n"), "cyan"), (0, 0, 0, 2), expand=False)
        if card.diff:
            yield from [Text()] * above
            lines = card.diff.replace("\r\n", "\n").rstrip("\n").split("\n")
            yield Text("\n").join(
                _text(
                    line,
                    "bold" if line[:4] in ("+++ ", "--- ", "diff") else _DIFF.get(line[:1], ""),
                )
                for line in lines
            )
        for file, path in zip(card.files, _places(card.files), strict=True):
            yield _text(labelled(file.name, path))
        if card.footer:
            yield from [Text()] * bool(card.sections or card.diff)
            yield _text(card.footer, "dim")


def _places(files: Sequence[File]) -> list[Path]:
    """A stored file's name has a prefix. A page gets its neighbours under the names it links to."""
    paths, names = [file.path for file in files], [Source(f.name, f).name for f in files]
    stored = not any(Path(file.location).is_absolute() for file in files)
    if stored and 1 < len(files) == len(set(names)) and any(map(is_page, names)):
        folder = paths[0].with_name(f".{digest([file.location for file in files])}")
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            pairs = zip(paths, names, strict=True)
            return [shutil.copyfile(path, folder / name) for path, name in pairs]
    return paths


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style.strip(), overflow="fold")


def _prose(section: Section) -> Text:
    text = _text("", "" if section.title else _COLOURS[section.tone])
    for words, url in linked(section.text, section.links):
        text.append(printable(words), Style(link=url or None))
    return text


def _flat(part: Text | Padding) -> RenderableType:
    if isinstance(part, Padding) and isinstance(part.renderable, Text):
        return Text("\n".join(f"  {line}" for line in part.renderable.plain.split("\n")))
    return part

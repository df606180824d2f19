"""Takes an answer from the keyboard. An empty line, Ctrl-C or Ctrl-D leaves the question open."""

import sys
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from nodbot.i18n import sentences, t
from nodbot.replay import questions
from nodbot.replay.history import Json
from nodbot_handlers.cli.output import printable

_HINT = "fg:ansibrightblack"


def ask(control: Json, earlier: Json = None, problems: dict[str, str] | None = None) -> Json:
    """What was typed, or None. With `problems`, only the fields that were wrong are asked again."""
    try:
        if control["kind"] == "form":
            return _form(control, dict(earlier or {}), problems or {})
        return (
            _one(
                control,
                "",
                t("terminal.leave") if control.get("default") else t("terminal.later"),
                str(earlier or control.get("default") or ""),
            )
            or None
        )
    except (KeyboardInterrupt, EOFError):
        return None


def ask_now(control: Json) -> Json:
    """For a question that cannot be left open, so has no hint that it can."""
    with suppress(EOFError):
        return _one(control, "", "", "") or None
    return None


def discard_typeahead() -> None:
    """Keys that were pressed before the question appeared must not answer it."""
    if sys.platform != "win32":
        import termios

        with suppress(termios.error):
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _form(control: Json, given: dict[str, Json], problems: dict[str, str]) -> Json:
    wrong = {name.partition(".")[0]: text for name, text in problems.items()}
    for field in control["fields"]:
        name = field["name"]
        if wrong and name not in wrong and "" not in wrong:
            continue
        hint = (
            wrong.get(name)
            or field["hint"]
            or ("" if field["required"] else t("terminal.optional"))
        )
        default = "" if field["default"] is None else questions.label(field, field["default"])
        if default and field["kind"] != "text":  # only text is worth editing
            hint, default = (
                sentences(
                    [
                        field["hint"] if name not in wrong else hint,
                        t("terminal.default", value=default),
                    ]
                ).strip(),
                "",
            )
        given[name] = _one(
            field, field["label"], hint, str(given.get(name) or default), wrong=name in wrong
        )
    return given


def _one(control: Json, title: str, hint: str, default: str, *, wrong: bool = False) -> Json:
    keys = KeyBindings()
    menu = _Menu(control, keys) if "options" in control else None
    session: PromptSession[str] = PromptSession(
        key_bindings=keys, multiline=control["kind"] == "text", prompt_continuation="  "
    )
    if control["kind"] == "text":
        keys.add("enter")(lambda event: event.current_buffer.validate_and_handle())
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        hint = hint if title else sentences([hint, t("terminal.new_line")])

    def message() -> StyleAndTextTuples:
        parts: StyleAndTextTuples = [("bold", printable(title) + "  ")] if title else []
        if not session.app.is_done and (
            note := sentences([menu.hint if menu else "", printable(hint)]).strip()
        ):
            parts.append(("fg:ansired" if wrong else _HINT, note))
        parts += [("", "\n")] * bool(parts)
        if menu and not session.app.is_done:
            parts += menu.draw(session.default_buffer.text)
        return [*parts, ("bold", "> ")]

    typed = session.prompt(message, default=printable(default)).strip()
    return menu.meaning(typed) if menu and typed else typed


class _Menu:
    """Options above the input line. Arrows and digits only fill the line in; Enter answers."""

    def __init__(self, control: Json, keys: KeyBindings) -> None:
        self._control, self._many = control, control["kind"] == "many"
        self._values = [option["value"] for option in control["options"]]
        self._labels = [questions.label(control, value) for value in self._values]
        self._numbered = not any(
            label.isdigit() or str(value).isdigit()
            for label, value in zip(self._labels, self._values, strict=True)
        )
        self._cursor: int | None = None
        self.hint = t("terminal.pick_many") if self._many else t("terminal.pick_one")
        keys.add("down")(lambda event: self._move(event, 1))
        keys.add("up")(lambda event: self._move(event, -1))
        moved = Condition(lambda: self._many and self._cursor is not None)
        keys.add("space", filter=moved)(self._toggle)
        keys.add("tab")(self._toggle if self._many else lambda event: self._move(event, 1))

    def meaning(self, typed: str) -> str:
        """With each option's number replaced by its label."""
        items = [item.strip() for item in typed.split(",")] if self._many else [typed]
        numbers = {str(n): label for n, label in enumerate(self._labels, 1) if self._numbered}
        return ", ".join(numbers.get(item, item) for item in items)

    def draw(self, typed: str) -> StyleAndTextTuples:
        chosen, rows = self._chosen(typed), []
        for n, label in enumerate(self._labels):
            here = n == self._cursor if self._many else n in chosen
            box = ("[x] " if n in chosen else "[ ] ") * self._many
            number = f"{n + 1}. " * self._numbered
            rows.append(
                (
                    "bold fg:ansicyan" if here else "",
                    f"{'❯' if here else ' '} {number}{box}{printable(label)}\n",
                )
            )
        first = max(0, min((self._cursor or 0) - 7, len(rows) - 15))
        return list(rows[first : first + 15])

    def _chosen(self, typed: str) -> list[int]:
        with suppress(questions.Misfit):
            found = questions.read(self._control, self.meaning(typed))
            return [
                n for n, v in enumerate(self._values) if v in (found if self._many else [found])
            ]
        return []

    def _move(self, event: KeyPressEvent, step: int) -> None:
        start = self._cursor if self._cursor is not None else (-1 if step > 0 else 0)
        self._cursor = (start + step) % len(self._labels)
        if not self._many:
            self._fill(event, [self._cursor])

    def _toggle(self, event: KeyPressEvent) -> None:
        self._cursor = self._cursor or 0
        self._fill(event, sorted(set(self._chosen(event.current_buffer.text)) ^ {self._cursor}))

    def _fill(self, event: KeyPressEvent, chosen: list[int]) -> None:
        buffer = event.current_buffer
        buffer.text = printable(", ".join(self._labels[n] for n in chosen))
        buffer.cursor_position = len(buffer.text)

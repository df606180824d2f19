"""`nodbot prompts`: lists, shows, copies out and checks the prompt templates."""

import sys
from typing import Any

from nodbot import prompts
from nodbot.app import App
from nodbot.errors import Refused, SettingsError, UsageError
from nodbot.i18n import phrase, sentences, series, speaking, suggestion, t
from nodbot.prompts.heading import heading
from nodbot_handlers import platforms
from nodbot_handlers.cli.checkup import of_prompts, publish
from nodbot_handlers.cli.output import DONE, Options, printable
from nodbot_handlers.cli.screen import Screen


def run(options: Options, words: list[str], every: bool) -> int:
    app = platforms.make_app(options.config, lambda text: None)
    with speaking(app.settings.language):
        match [word.strip().casefold() for word in words], every:
            case [] | ["list"], False:
                return _list(options, app)
            case ["show", name], False:
                return _show(options, app, _named(name))
            case ["copy", _, *_], False:
                return _copy(options, app, [_named(name) for name in words[1:]], every)
            case ["copy"], True:
                return _copy(options, app, prompts.names(), every)
            case ["check"], False:
                return publish(options, app, of_prompts(app))
        raise UsageError(t("prompts.usage"))


def _named(word: str) -> str:
    names = {name.replace("_", "-"): name for name in prompts.names()}
    if name := names.get(word.strip().casefold().removesuffix(".md").replace("_", "-")):
        return name
    hint = suggestion(word, names) or sentences(["", t("prompts.known", names=series(names))])
    raise UsageError(t("prompts.unknown", name=word[:60], hint=hint))


def _described(template: prompts.Template) -> dict[str, Any]:
    original = prompts.built_in(template.name)
    return {
        "name": template.name,
        "own": template.path != original.path,
        "version": template.version,
        "path": str(template.path),
        "purpose": phrase(heading(original.source).purpose),
    }


def _list(options: Options, app: App) -> int:
    templates = prompts.Templates(app.settings.prompts)
    rows = [_described(templates[name]) for name in prompts.names()]
    if options.json:
        options.emit(rows)
        return DONE
    screen, width = Screen(options.prefix), max(len(row["name"]) for row in rows)
    for row in rows:
        whose = t("prompts.own") if row["own"] else t("prompts.built_in")
        line = f"{row['name']:{width}}  {whose}  {row['version']}  {row['purpose']}"
        screen.line(line.rstrip(), "bold" if row["own"] else "")
    screen.line(t("prompts.how", prefix=options.prefix), "dim")
    return DONE


def _show(options: Options, app: App, name: str) -> int:
    template = prompts.Templates(app.settings.prompts)[name]
    if options.json:
        variables = heading(prompts.built_in(name).source).variables
        meanings = {name: variable.meaning for name, variable in variables.items()}
        options.emit(_described(template) | {"variables": meanings, "text": template.source})
    else:
        sys.stdout.write(printable(template.source.removesuffix("\n")) + "\n")
    return DONE


def _copy(options: Options, app: App, names: list[str], every: bool) -> int:
    assert app.settings.prompts
    screen, rows = Screen(options.prefix, stderr=options.json), []
    for name in dict.fromkeys(names):
        path = app.settings.prompts / f"{name}.md"
        if copied := not path.exists():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("x", encoding="utf-8", newline="") as file:
                    file.write(prompts.built_in(name).stamped)
            except OSError as error:
                problem = phrase(error.strerror)
                raise SettingsError(t("prompts.unwritable", path=path, problem=problem)) from None
        screen.line(t("prompts.copied", path=path) if copied else t("prompts.kept", path=path))
        rows.append({"name": name, "path": str(path), "copied": copied})
    if options.json:
        options.emit(rows)
    if not (every or all(row["copied"] for row in rows)):
        raise Refused(t("prompts.not_overwritten"))
    screen.line(t("prompts.next", prefix=options.prefix), "dim")
    return DONE

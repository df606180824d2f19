"""`nodbot init`: commented settings and a first workflow. It never overwrites a file."""

import os
import re
from pathlib import Path

from nodbot.bundled import DATA
from nodbot.errors import SettingsError, UsageError
from nodbot.i18n import LANGUAGES, phrase, series, speak, t
from nodbot.settingsfile import locate, peek_language
from nodbot_handlers.cli.output import DONE, Options


def run(options: Options, language: str | None) -> int:
    if language is not None:
        language = re.split("[-_]", language.lower())[0]  # zh-CN, zh_CN.UTF-8
        if language not in LANGUAGES:
            raise UsageError(t("init.bad_language", known=series(LANGUAGES)))
        speak(language)
    config, templates = locate(options.config), DATA / "init" / (language or "en")
    if config.exists():
        print(t("init.exists", path=config))
        if language and language != peek_language(config):
            print(t("init.add_language", language=language))
        written = []
    else:
        files = {config.parent / "workflows" / "hello.py": "hello.py", config: "nodbot.toml"}
        written = [path for path, name in files.items() if _write(path, templates / name)]
        print(*(t("init.wrote", path=path) for path in written), sep="\n")
        print(t("init.next", prefix=options.prefix))
    if options.json:
        options.emit({"config": str(config), "written": [str(path) for path in written]})
    return DONE


def _write(path: Path, template: Path) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            return False
        with os.fdopen(
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8"
        ) as file:
            file.write(template.read_text("utf-8"))
    except OSError as error:
        raise SettingsError(t("init.unwritable", path=path, error=phrase(error.strerror))) from None
    return True


def print_manifest(options: Options) -> int:
    from nodbot_handlers import platforms, slack

    app = platforms.make_app(options.config, options.complain)
    with os.fdopen(options.stdout, "w", encoding="utf-8", closefd=False) as stdout:
        stdout.write(slack.manifest(app).rstrip() + "\n")
    return DONE

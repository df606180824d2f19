"""`nodbot init`: commented settings and a first workflow. It never overwrites a file."""

import os
from pathlib import Path

from nodbot import settings
from nodbot.bundled import DATA
from nodbot.errors import SettingsError
from nodbot.i18n import t
from nodbot_handlers.cli.output import DONE, Options


def run(options: Options) -> int:
    config = settings.locate(options.config)
    if config.exists():
        print(t("init.exists", path=config))
        written = []
    else:
        files = {config.parent / "workflows" / "hello.py": "hello.py", config: "nodbot.toml"}
        written = [path for path, template in files.items() if _write(path, template)]
        print(*(t("init.wrote", path=path) for path in written), sep="\n")
        print(t("init.next", prefix=options.prefix))
    if options.json:
        options.emit({"config": str(config), "written": [str(path) for path in written]})
    return DONE


def _write(path: Path, template: str) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            return False
        with os.fdopen(
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8"
        ) as file:
            file.write((DATA / "init" / template).read_text("utf-8"))
    except OSError as error:
        raise SettingsError(t("init.unwritable", path=path, error=error.strerror)) from None
    return True


def print_manifest(options: Options) -> int:
    from nodbot_handlers import platforms, slack

    app = platforms.make_app(options.config, options.complain)
    with os.fdopen(options.stdout, "w", encoding="utf-8", closefd=False) as stdout:
        stdout.write(slack.manifest(app).rstrip() + "\n")
    return DONE

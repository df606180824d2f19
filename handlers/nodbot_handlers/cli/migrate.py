"""`nodbot migrate`: copies this machine's state folder into the cluster."""

from nodbot import app, settings
from nodbot.errors import SettingsError
from nodbot.i18n import speaking, t
from nodbot.masking import Masker
from nodbot_handlers.cli.output import DONE, FAILED, Options
from nodbot_handlers.cli.screen import Screen


def run(options: Options) -> int:
    found = settings.load(config := settings.locate(options.config))
    with speaking(found.language):
        if not found.cluster:
            raise SettingsError(t("postgres.no_cluster", path=config))
        screen = Screen(options.prefix, stderr=options.json)
        screen.line(t("postgres.copying", path=settings.state_folder(found)), "dim")
        done = app.migrate(found, options.complain)
        counts = {
            f"{kind}s": {"copied": done.counts[kind, "copied"], "kept": done.counts[kind, "kept"]}
            for kind in ("run", "value", "file")
        }
        screen.line(t("postgres.runs", **counts["runs"]))
        screen.line(t("postgres.values", **counts["values"]))
        screen.line(t("postgres.files", **counts["files"]))
        problems = [*map(Masker(found.secret_values()).text, done.problems)]
        for problem in problems:
            screen.line(f"✗ {problem}", "red")
        if problems:
            screen.line(t("postgres.partly", name=done.target))
        else:
            screen.line(t("postgres.migrated", name=done.target), "green")
    if options.json:
        options.emit({**counts, "problems": problems})
    return FAILED if problems else DONE

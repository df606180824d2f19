"""What is compared: each model and the panel, with each folder of templates; the rules alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nodbot import prompts
from nodbot.errors import UsageError
from nodbot.i18n import sentences, series, suggestion, t
from nodbot.prompts.checking import problems
from nodbot.settings import Settings

_AROUND = ("system", "task", "correction", "refute")  # the other templates that a review uses


@dataclass(frozen=True)
class Contender:
    """With no `models` it is the rules alone. `version` names the templates in `prompts`."""

    name: str
    models: tuple[str, ...] = ()
    prompts: Path | None = None
    version: str | None = None


def choose(settings: Settings, names: Sequence[str], folders: Sequence[Path]) -> list[Contender]:
    singles = [_model(name, settings) for name in names] or settings.models
    teams: dict[str, tuple[str, ...]] = {name: (name,) for name in singles}
    if not names and len(panel := tuple(settings.review.models)) > 1:
        teams["+".join(panel)] = panel
    if folders and not teams:
        raise UsageError(t("eval.prompts_need_model"))
    versions = _versions(settings.prompts, folders) if teams else {}
    found = [
        Contender(f"{name} @{version}" if folders else name, models, folder, version)
        for name, models in teams.items()
        for version, folder in versions.items()
    ]
    return [*found, Contender(t("eval.rules_only"))]


def _model(word: str, settings: Settings) -> str:
    """By its name in the settings, or by its provider's if only one has that."""
    models, wanted = settings.models, word.strip().casefold()
    if not models:
        raise UsageError(t("model.none"))
    if word in models:
        return word
    for known in ({n: n for n in models}, {n: model.model for n, model in models.items()}):
        if len(found := [name for name, as_ in known.items() if as_.casefold() == wanted]) == 1:
            return found[0]
    hint = suggestion(word, models) or sentences(["", t("eval.models", names=series(models))])
    raise UsageError(t("eval.no_model", name=word[:60], hint=hint))


def _versions(present: Path | None, folders: Sequence[Path]) -> dict[str, Path | None]:
    """A folder goes by its review template's version, and by any other that is not the present."""
    now, found = prompts.Templates(present), dict[str, Path | None]()
    for folder in [present, *folders]:
        if found and not (folder and folder.is_dir()):
            raise UsageError(t("eval.no_prompts", path=folder))
        templates = prompts.Templates(folder)
        for name in ["review", *_AROUND]:
            own = templates[name] != prompts.built_in(name)
            if own and (wrong := problems(templates[name])):
                raise UsageError("\n".join(wrong))
        changed = [n for n in _AROUND if templates[n].version != now[n].version]
        version = "+".join(templates[name].version for name in ["review", *changed])
        if version in found:
            raise UsageError(t("eval.same_prompts", path=folder, version=version))
        found[version] = folder
    return found

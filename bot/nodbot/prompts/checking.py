"""Finds what is wrong with a team's template, before a run does. The built-in is the measure."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping
from contextlib import suppress

from jinja2 import meta, nodes

from nodbot.errors import SettingsError
from nodbot.i18n import sentences, series, suggestion, t
from nodbot.prompts import Template, built_in
from nodbot.prompts.heading import Variable, heading
from nodbot.prompts.sandbox import ENVIRONMENT

TRIALS = 128
_GUESSES: list[object] = [2, "text", ["text"], ""]  # for a variable that has no sample


def problems(template: Template) -> list[str]:
    original = built_in(template.name)
    try:
        tree = ENVIRONMENT.parse(template.source)
        used = _variables(tree)
    except Exception as error:
        return [template.explain(error)]
    undescribed = sorted(_variables(ENVIRONMENT.parse(original.source)))
    known = dict.fromkeys(undescribed, Variable([], "", False)) | heading(original.source).variables
    found = list(_in_source(template, tree, used, known)) or _in_trials(template, original, known)
    return list(dict.fromkeys(found))


def _variables(tree: nodes.Template) -> set[str]:
    own = {node.name for node in tree.find_all(nodes.Name) if node.ctx != "load"}
    return meta.find_undeclared_variables(tree) - own


def _in_source(
    template: Template, tree: nodes.Template, used: set[str], known: Mapping[str, Variable]
) -> Iterator[str]:
    """Also in the branches that no trial reaches."""
    for node in tree.find_all(nodes.Node):
        place = f"{template.path}:{node.lineno}"
        if isinstance(node, nodes.Name) and node.name in used and node.name not in known:
            listed = t("prompts.variables", names=series(known)) if known else t("prompts.none")
            hint = suggestion(node.name, known) or sentences(["", listed])
            yield t("prompts.unknown_variable", place=place, name=node.name, hint=hint)
        elif isinstance(node, nodes.Filter | nodes.Test):
            names = ENVIRONMENT.filters if isinstance(node, nodes.Filter) else ENVIRONMENT.tests
            if node.name not in names:
                hint = suggestion(node.name, names)
                yield t("prompts.unknown_filter", place=place, name=node.name, hint=hint)
        elif isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
            yield t("prompts.no_including", place=place)


def _in_trials(template: Template, original: Template, known: Mapping[str, Variable]) -> list[str]:
    guessed = not all(variable.samples for variable in known.values())
    found: list[str] = []
    failures, rendered = [], False
    for values in _trials(known):
        with suppress(SettingsError):  # a guess that even the built-in cannot take
            wanted = original.render(values)
            try:
                text, rendered = template.render(values), True
            except SettingsError as error:
                failures.append(str(error))
                if not guessed or t("prompts.runaway") in failures[-1]:
                    return failures[-1:]
            else:
                found += _dropped(template, text, wanted, values, known)
    return found if rendered else failures[:1]


def _trials(known: Mapping[str, Variable]) -> Iterator[dict[str, object]]:
    choices = [variable.samples or _GUESSES for variable in known.values()]
    if math.prod(map(len, choices)) <= TRIALS:
        return (dict(zip(known, row, strict=True)) for row in itertools.product(*choices))
    pick = random.Random(0).choice
    return (dict(zip(known, map(pick, choices), strict=True)) for _ in range(TRIALS))


def _dropped(
    template: Template,
    text: str,
    wanted: str,
    values: Mapping[str, object],
    known: Mapping[str, Variable],
) -> Iterator[str]:
    for name, value in values.items():
        if known[name].keep and value and str(value) in wanted and str(value) not in text:
            yield t("prompts.dropped", path=template.path, name=name)
    data, fence = str(values.get("data")), str(values.get("fence"))
    if values.get("data") and values.get("fence"):
        outside = text.split(data)
        if len(outside) > 1 and not all(fence in part for part in outside):
            yield t("prompts.unfenced", path=template.path)

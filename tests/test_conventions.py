"""Rules that hold across the source."""

import ast
import string
import sys
import tomllib
from functools import cache
from pathlib import Path

import jinja2
import pytest
import regex

from nodbot import __all__ as PUBLIC
from nodbot.i18n import speaking, t

ROOT = Path(__file__).parent.parent
SOURCES = [p for top in ("bot", "handlers", "workflows") for p in (ROOT / top).rglob("*.py")]
CATALOGUE = {
    f"{path.stem}.{name}": text
    for path in ROOT.glob("data/text/en/*.toml")
    for name, text in tomllib.loads(path.read_text("utf-8")).items()
}


@cache
def uses():
    """Each call of `t`, in code and the web's templates, as its key and the names that it gives."""
    return [
        (node.args[0].value, {keyword.arg for keyword in node.keywords})
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "t"
    ] + [
        (node.args[0].value, {keyword.key for keyword in node.kwargs})
        for path in ROOT.glob("data/web/*.html")
        for node in jinja2.Environment().parse(path.read_text("utf-8")).find_all(jinja2.nodes.Call)
        if getattr(node.node, "name", "") == "t"
    ]


def test_every_text_is_in_the_catalogue_and_is_given_its_placeholders():
    for key, given in uses():
        for text in (CATALOGUE[key], CATALOGUE.get(f"{key}_one", "")):
            assert (
                None in given
                or {name for _, name, _, _ in string.Formatter().parse(text) if name} <= given
            ), key


def test_every_text_in_the_catalogue_is_used():
    used = {key for key, _ in uses()}
    assert {
        key for key in CATALOGUE if key not in used and key.removesuffix("_one") not in used
    } == set()


def test_a_text_with_no_translation_is_in_english_and_values_stay_text():
    with speaking("xx"):
        assert t("common.did_you_mean", name="{name}") == "Did you mean {name}?"


@pytest.mark.parametrize(
    "path",
    [p for p in SOURCES if p.is_relative_to(ROOT / "workflows")],
    ids=lambda p: f"{p.parent.name}/{p.name}",
)
def test_built_in_workflows_import_only_the_public_api_and_the_tools(path):
    outside_world = {"os", "subprocess", "socket", "shutil", "time", "random", "urllib", "tempfile"}
    harmless = (sys.stdlib_module_names - outside_world) | {"pydantic"}
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            assert {alias.name.partition(".")[0] for alias in node.names} <= harmless
        elif isinstance(node, ast.ImportFrom) and not node.level:
            if node.module == "nodbot":
                assert {alias.name for alias in node.names} <= set(PUBLIC)
            else:
                assert (
                    node.module.startswith("nodbot.tools")
                    or node.module.partition(".")[0] in harmless
                )


def test_a_group_with_a_possessive_quantifier_is_atomic():
    """Before Python 3.11.5, `(?:ab?c)*+` matches all of "aca". `(?>ab?c)*+` is right everywhere."""
    group = r"(\((?:\\.|\[\^?\]?(?:\\.|[^]\\\n])*\]|[^()\\[\n]|(?1))*\))"
    faulty = regex.compile(rf"(?=\(\?:){group}(?:[*+?]|\{{+[\d,]+\}}+)\+")
    assert faulty.search(r"x(?:[)]|(a))*+") and not faulty.search(r"(?:a++)*(?>b)*+")
    assert [(p.name, m[0]) for p in SOURCES for m in faulty.finditer(p.read_text("utf-8"))] == []

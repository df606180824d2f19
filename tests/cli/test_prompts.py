"""`nodbot prompts`, and what `check` and `doctor` say of templates and models."""

import json

import pytest

from nodbot import prompts
from nodbot.errors import Refused, SettingsError, UsageError
from nodbot.prompts import Template, built_in
from nodbot.prompts.checking import problems
from nodbot.prompts.heading import heading
from nodbot_handlers.cli import check, doctor
from nodbot_handlers.cli.output import Options
from nodbot_handlers.cli.prompts import run


@pytest.fixture
def cli(site, capfd):
    def cli(*words, every=False, command=None):
        options = Options(json=True, config=site.config)
        code = command.run(options) if command else run(options, list(words), every)
        return code, json.loads(capfd.readouterr().out)

    return cli


def own(tmp_path, name, source):
    return Template(name, tmp_path / f"{name}.md", source)


def test_a_template_is_copied_edited_checked_and_never_overwritten(site, cli):
    path = site.root / "prompts" / "commit.md"
    assert cli("copy", "Commit.md") == (0, [{"name": "commit", "path": str(path), "copied": True}])
    rows = {row["name"]: row for row in cli()[1]}
    assert [name for name, row in rows.items() if row["own"]] == ["commit"]
    assert rows["commit"]["version"] == built_in("commit").version
    assert rows["commit"]["purpose"] == "Asks for a commit message."
    path.write_text(edited := path.read_text() + "Write like a poet.\n")
    assert [row["name"] for row in cli("copy", every=True)[1] if not row["copied"]] == ["commit"]
    code, findings = cli("check")
    assert (code, [f["status"] for f in findings]) == (0, ["ok"] * len(prompts.names()))
    shown = cli("show", "commit")[1]
    assert (shown["text"], list(shown["variables"])) == (edited, ["types", "partial", "earlier"])
    assert shown["version"] != built_in("commit").version
    with pytest.raises(Refused, match="Nothing is overwritten"):
        cli("copy", "commit")
    assert path.read_text() == edited


def test_the_real_command_prints_a_template_as_it_is(site):
    assert site("prompts", "show", "task").out == built_in("task").source


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["show", "comit"], "Did you mean commit"),
        (["copy", "../x"], "There are: "),
        (["copy"], "--all"),
    ],
)
def test_wrong_usage(cli, words, said):
    with pytest.raises(UsageError, match=said):
        cli(*words)


def test_check_names_stray_files_old_copies_and_models_that_miss_their_mark(site, cli):
    site.settings("""
        prompts = "words"
        [budget]
        day_cost = 5
        [models.default]
        kind = "command"
        command = ["/bin/echo", "ok"]
        workflows = ["comit"]
        [models.paid]
        kind = "claude"
        command = "./absent"
        price = { input = 1, output = 1 }
    """)
    assert "Correct the `prompts` setting" in cli("check")[1][0]["text"]
    cli("copy", "task")
    for name in ("reveiw.md", "README.md", ".DS_Store", "task.md~"):
        (site.root / "words" / name).write_text("x")
    path = site.root / "words" / "task.md"
    path.write_text(path.read_text().replace(built_in("task").version, "0ld0ld00"))
    code, findings = cli(command=check)
    said = [(f["name"], f["status"], f["text"]) for f in findings if f["status"] != "ok"]
    wanted = [
        ("models.default", "problem", "Did you mean commit?"),
        ("models.default", "note", "has no price"),
        ("prompts", "problem", "Did you mean review.md?"),
        ("prompts.task", "note", "has changed since"),
    ]
    assert (code, [one[:2] for one in said]) == (1, [one[:2] for one in wanted])
    assert all(want[2] in one[2] for one, want in zip(said, wanted, strict=True))
    last = {f["name"]: f["text"] for f in cli(command=doctor)[1]}
    assert last["models.default"] == "/bin/echo answers"
    assert "no program" in last["models.paid"] and "prompts.task" in last


FENCED = "{{ text }}{% if data is not none %}<{{ fence }}>{{ data }}</{{ fence }}>{% endif %}"


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("commit", "one\n{% if partial %}", "commit.md:2"),
        ("commit", "{% if false %}\n{{ typse }}{% endif %}", ":2 uses typse"),
        ("commit", "{{ typse }}", "Did you mean types?"),
        ("commit", "{% if false %}{{ types | jion }}{% endif %}", "jion"),
        ("commit", "{% if false %}{% include 'task.md' %}{% endif %}", "Paste the text in"),
        ("commit", "{% if partial and earlier %}\n\n{{ types + 1 }}{% endif %}", "commit.md:3"),
        ("commit", "{{ types.__class__ }}", "unsafe"),
        ("task", "{{ text }}", "leaves out {{ data }}"),
        ("task", FENCED.replace("{{ text }}", ""), "leaves out {{ text }}"),
        ("task", FENCED.replace("</{{ fence }}>", ""), "outside its fence"),
        ("task", FENCED + "{{ data }}", "outside its fence"),
        ("system", "{{ fence }}{% if language == 'en' %}{{ schema }}{% endif %}", "{{ schema }}"),
        ("system", "{{ schema }}", "leaves out {{ fence }}"),
    ],
)  # fmt: skip
def test_what_is_wrong_with_a_template(tmp_path, name, source, said):
    assert said in "\n".join(problems(own(tmp_path, name, source)))


def test_ordinary_jinja_is_no_problem(tmp_path):
    source = """{% macro item(x) %}- {{ x ~ "." }}{% endmacro %}
{% if partial %}{% set note = "!" * 2 %}{% else %}{% set note = "" %}{% endif %}
{% filter upper %}
{% for kind in types if kind != "x" %}{{ item(kind) }}{{ loop.length + 1 }}{% endfor %}
{% endfilter %}{{ note }}{{ range(2) | list }}"""
    template = own(tmp_path, "commit", source)
    assert problems(template) == problems(own(tmp_path, "task", FENCED)) == []
    assert template.render({"types": ["a", "x"], "partial": True}) == "- A.2!![0, 1]"


def test_a_built_in_without_a_heading_is_still_the_measure(tmp_path, monkeypatch):
    plain = own(tmp_path, "new", "{% if parts > 1 %}{{ names | join }}{% endif %}")
    monkeypatch.setattr("nodbot.prompts.checking.built_in", lambda name: plain)
    assert heading(plain.source) == ("", {})
    assert problems(own(tmp_path, "new", "{{ names[0].upper() }} {{ parts - 1 }}")) == []
    assert "Did you mean parts?" in problems(own(tmp_path, "new", "{{ part }}"))[0]
    assert "unsafe" in problems(own(tmp_path, "new", "{{ parts.__class__ }}"))[0]


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ 'x' * 10**12 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{% set n=namespace(s='x') %}{% for _ in range(99) %}{% set n.s=n.s ~ n.s %}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n-1) }}{{ m(n-1) }}{% endif %}{% endmacro %}{{ m(50) }}",
    ],
)
def test_a_template_that_runs_away_is_stopped(tmp_path, source, monkeypatch):
    monkeypatch.setattr("nodbot.prompts.sandbox.MOST", 2**18)
    with pytest.raises(SettingsError, match=r"task.md:1 cannot be used: it loops too long"):
        own(tmp_path, "task", source).render({})


def test_large_data_is_no_runaway():
    data = "x" * 2**23
    assert data in built_in("task").render({"text": "Read.", "data": data, "fence": "f"})

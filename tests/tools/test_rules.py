import pytest

from nodbot.bundled import DATA
from nodbot.errors import SettingsError
from nodbot.tools import changes, rules
from tests.tools.support import TOKEN, new_file, toolbox

CASES = [
    ("secret", "a.py", f"x = '{TOKEN}'", "token = os.environ['TOKEN']"),
    ("conflict-marker", "a.rst", "<<<<<<< HEAD", "Heading\n=======\n>>>>>>> >"),
    ("bidi-control", "a.py", "x = 1 # \u202e", "x = '\\u202e'"),
    ("debug-python", "a.py", "    import pdb; pdb.set_trace()", "# breakpoint()\nprint(x)"),
    ("debug-javascript", "a.ts", "  debugger\r", "debugger.attach()"),
    ("debug-ruby", "a.rb", "binding.pry", "# binding.pry"),
    ("debug-php", "a.php", "dd($x);", "add($x);"),
    ("debug-rust", "a.rs", "let a = dbg!(b);", "// dbg!(b)"),
    ("console-log", "a.js", "console.log(x)", "console.error(x)"),
    ("focused-test", "a.test.js", "it.only('x')", "it('only')"),
    ("tls-off", "a.py", "get(url, verify=False)", "# get(url, verify=False)"),
    ("destructive-sql", "a.sql", "DROP TABLE orders;", "-- drop table orders"),
    ("large-change", "a.py", "x\n" * 1001, "x\n" * 1000),
]
TEAM = """\
rules:
  - id: no-print
    title: 不要用 print
    severity: Low
    paths: '*.py'
    except-paths: [scripts/]
    pattern: '^print\\('
    unless: noqa
  - id: debug-python
    enabled: false
  - id: conflict-marker
    severity: low
  - id: our-key
    title: Our key
    secret: true
    pattern: 'acme_(?P<secret>[0-9]{8})'
generated: [gen/]
lock: ['!uv.lock']
"""


def read(path, text, rules=()):
    return changes.from_diff(toolbox(review={"rules": list(rules)}), new_file(path, text))


@pytest.mark.parametrize(("rule", "path", "bad", "harmless"), CASES, ids=[c[0] for c in CASES])
def test_a_rule_finds_its_fault_and_not_what_resembles_it(rule, path, bad, harmless):
    assert [(f.rule, f.source) for f in read(path, bad).findings] == [(rule, "rule")]
    assert read(path, harmless).findings == []


@pytest.mark.parametrize(
    ("rule", "bad", "harmless"),
    [
        ("credentials-file", "api/.env", ".env.example"),
        ("pipeline", ".gitlab-ci.yml", "docs/.gitlab-ci.yml"),
        ("stray-file", "a/.DS_Store", "origin.py"),
        ("program-file", "tool.exe", "gradle/gradle-wrapper.jar"),
    ],
)
def test_a_rule_about_files_names_no_line(rule, bad, harmless):
    assert [(f.rule, f.line) for f in read(bad, "x").findings] == [(rule, None)]
    assert read(harmless, "x").findings == []


def test_a_flood_of_one_finding_is_counted():
    found = read("a.py", "breakpoint()\n" * 25).findings
    assert len(found) == 20 and "5 more lines" in found[-1].detail


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_team_adds_changes_and_switches_off_rules(tmp_path, encoding):
    (tmp_path / "team.YML").write_bytes(TEAM.replace("\n", "\r\n").encode(encoding))
    code = "print(1)\nprint(2) # noqa\nbreakpoint()\n<<<<<<< a\nacme_12345678\n"
    change = read("a.py", code, [tmp_path])
    assert [(f.title, f.line, f.severity) for f in change.findings] == [
        ("Our key", 5, "medium"),
        ("不要用 print", 1, "low"),
        ("Conflict marker", 4, "low"),
    ]
    assert "acme_[masked]" in change.diff and "12345678" not in repr(change)
    assert read("scripts/a.py", "print(1)", [tmp_path]).findings == []
    assert read("gen/a.py", "x", [tmp_path]).files[0].skip == "generated"
    assert read("uv.lock", "x", [tmp_path]).files[0].skip is None


def test_secrets_stay_masked_when_their_rule_is_off(tmp_path):
    (tmp_path / "off.yaml").write_text("- {id: secret, enabled: no}")
    change = read("a.py", TOKEN, [tmp_path / "off.yaml"])
    assert change.findings == [] and TOKEN not in change.diff


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("rules:\n\t- id: a", "line 2: this is not valid YAML.*Indent with spaces"),
        ("just words", "line 1: write `rules:`"),
        ("rule: []", "line 1: .*Did you mean rules"),
        ("rules:\n- no-print", "line 1: rules.0"),
        ("rules:\n- title: x", "line 2: give the rule an id"),
        ("- id: debug-pyton\n  enabled: false", "rule debug-pyton: .*Did you mean debug-python"),
        ("\n\n- {id: a, title: x, pattern: '('}", "line 3, rule a: pattern: .*Put a backslash"),
        ('- {id: a, title: x, pattern: "\\bx"}', "rule a: pattern: .*single quotes"),
        ("- {id: a, title: x, patern: x}", "rule a: .*Did you mean pattern"),
        (
            "- {id: a, title: x, pattern: x, severity: huge}",
            "severity: .*'high', 'medium' or 'low'",
        ),
        ("- {id: a, title: x}", "rule a: give it a pattern"),
        ("- {id: a, title: x, paths: '!'}", "rule a: paths: .*as in .gitignore"),
        ("- {1: a}", "line 1: give the rule an id"),
    ],
)
def test_a_bad_rules_file_names_the_place_and_the_fix(tmp_path, text, said):
    (tmp_path / "team.yaml").write_text(text)
    with pytest.raises(SettingsError, match=f"team.yaml, .*{said}"):
        rules.check(toolbox(review={"rules": str(tmp_path)}).settings.review)


def test_rules_that_are_not_there_are_an_error(tmp_path):
    assert "rules are switched on" in rules.check(toolbox().settings.review)
    with pytest.raises(SettingsError, match="nowhere, which is neither a file nor a folder"):
        rules.check(toolbox(review={"rules": str(tmp_path / "nowhere")}).settings.review)


def test_the_manuals_example_works(tmp_path):
    manual = (DATA.parent / "docs/rules.md").read_text("utf-8")
    (tmp_path / "team.yaml").write_text(manual.split("```yaml")[1].split("```")[0])
    assert [f.rule for f in read("a.py", "print(1)", [tmp_path]).findings] == ["no-print"]
    assert read("a.js", "console.log(1)", [tmp_path]).findings == []

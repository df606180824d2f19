"""What is refused, with which line and fix; what just works; and the published schemas."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import settings as trying
from hypothesis import strategies as st
from ruamel.yaml import YAML

from nodbot import arguments, loader
from nodbot.bundled import CONTRACTS
from nodbot.errors import UsageError
from nodbot.tools.contracts import checking, expressions
from nodbot.tools.contracts.format import schemas
from nodbot.tools.contracts.reading import Source
from nodbot.tools.documents import load_yaml
from tests.contracts.support import EXAMPLE, TEMPLATE, record
from tests.tools.support import toolbox

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)
)
QUERY = '  - id: query-current\n    tool: file.read\n    with: {file: "{{ params.file }}", key: "{{ params.key }}"}\n'  # noqa: E501
DIFF = '  - id: preview-diff\n    diff: {new: "{{ params.value }}"}\n'
CONFIRM = "  - id: confirm\n    confirm: {}\n"
WRITE = "tool: file.write\n"
VALUE = "{{ params.value }}"
SEND = "  - {id: sync, tool: http.send, with: {service: %s}}\n"
SETTINGS = toolbox(
    commands={"reload": {"run": ["reload", "{unit}"]}},
    services={"admin": {"url": "http://127.0.0.1"}},
).settings


def check(source):
    return checking.template(Source("t.yaml", load_yaml(source.encode())), SETTINGS)


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        (QUERY, "", 3, "needs the current value"),
        (DIFF, "", 6, "stands after the diff"),
        (CONFIRM, "", 9, "would modify without a query, a preview and a confirmation"),
        (QUERY + DIFF + CONFIRM, "", 4, "would modify without"),
        (DIFF + CONFIRM, CONFIRM + DIFF, 6, "stands after the diff"),
        ("confirm: {}", "confirm: {}\n    if: params.value", 10, "cannot have a condition"),
        ("confirm: {}", "confirm: {}\n    if: false", 10, "cannot have a condition"),
        ("confirm: {}", "confirm: {quorum: 0}", 9, "quorum: Input should be greater"),
        ("confirm: {}", "confirm: {expires: soon}", 9, "not a length of time"),
        ("confirm: {}", "confirm: {escalateTo: bo}", 9, "go together"),
        ("confirm: {}", "confirm: {aprovers: bo}", 9, "Did you mean approvers?"),
        ("confirm: {}", "confirm: yes", 9, "keys with their values"),
        ("confirm: {}", "confirm: {question: 1.10}", 9, "Put it in quotes"),
        ("confirm: {}", "ask: {}", 8, "exactly one of: tool, diff, confirm, model"),
        ("id: confirm", "id: modify", 10, "Two steps are called modify"),
        ("id: confirm", "id: a b", 8, "A name begins"),
        ("id: confirm", "if: true", 8, "`id` is missing"),
        (WRITE, "tool: file.wirte\n", 11, "Did you mean file.write?"),
        (WRITE, "tool: shell\n", 11, "Name the command"),
        (WRITE, "tool: http.write\n", 11, "Use http.read"),
        (WRITE, "tool: git.commit\n", 11, "only records"),
        (WRITE, "tool: file.read\n", 11, "only reads"),
        (WRITE, WRITE + "    with: {value: 1}\n", 12, "from the query and the diff"),
        (WRITE, WRITE + "    with: {file: b.yaml}\n", 12, "from the query and the diff"),
        (WRITE, WRITE + "  - {id: more, tool: file.write}\n", 12, "a second change"),
        (WRITE, WRITE + "  - {id: more, diff: {new: 1}}\n", 12, "one change"),
        (WRITE, WRITE + "  - {id: s, tool: git.commit}\n", 12, "needs `message`"),
        (WRITE, WRITE + "  - {id: s, tool: git.tag, with: {file: a, name: 1.10}}\n", 12, "be text"),
        (WRITE, WRITE + "  - {id: m, model: {task: a, returns: {a: }}}\n", 12, "cannot have a say"),
        (WRITE, WRITE + "forbiddenTools: [shel]\n", 12, "Did you mean shell?"),
        (WRITE, WRITE + "retryPolicy:\n  netwrok: {}\n", 13, "Did you mean network?"),
        (WRITE, WRITE + "retryPolicy: {wrongTool: {action: skip}}\n", 12, "'block'"),
        (DIFF, "  - {id: m, model: {task: a, tools: git.tag, returns: {a: }}}\n" + DIFF, 6, "read"),
        ("key: \"{{", "kye: \"{{", 5, "Did you mean key?"),
        ("key: string", "key: text", 1, "'string'"),
        ("key: string", "key: {type: integer, default: x}", 1, "of the type integer"),
        ("key: string", "key: , json: ", 1, "cannot be called json"),
        (VALUE, "{{ params.valeu }}", 7, "Did you mean value?"),
        (VALUE, "{{ steps.modify.value }}", 7, "no value steps.modify at this step"),
        (VALUE, "{{ steps.query-current.valeu }}", 7, "Did you mean value?"),
        (VALUE, "{{ steps }}", 7, "no value steps"),
        (VALUE, "{{ value }}", 7, "Did you mean params.value?"),
        (CONFIRM, "  - confirm\n", 8, "{id: confirm, confirm: {}}"),
        ("any}\n", "str}\nname: a\n", 1, "'string'"),
        ("any}\n", "str}\nname: a\n", 2, "There is no key name"),
        (VALUE, "{{ env.HOME }}", 7, "no value env"),
        (VALUE, "{{ params.value.__class__ }}", 7, "no value params.value.__class__"),
        (VALUE, "{{ ''.__class__.__mro__ }}", 7, "`.` cannot stand here"),
        (VALUE, "{{ __import__('os') }}", 7, "cannot stand here"),
        (VALUE, "{{ params.key.upper() }}", 7, "`(` cannot stand here"),
        (VALUE, "{{ 9 ** 9 }}", 7, "`*` cannot stand here"),
        (VALUE, "{% include '/etc/passwd' %}", 7, "`{%` cannot stand here"),
        (VALUE, "${{ params.value }}", 7, "two braces and no $"),
        (VALUE, "a {params.value}", 7, "two braces and no $"),
        (VALUE, "params.value", 7, '`"{{ params.value }}"`'),
        (VALUE, "{{ params.key == prod }}", 7, "Text is written 'prod'"),
        ("confirm: {}", "confirm: Really?", 9, "Known here: question"),
        ("{file: file, key: string, value: any}", "[file, key]", 1, "keys with their values"),
        (WRITE, WRITE + "allowedTools:\n", 12, "List the tools"),
        (WRITE, WRITE + SEND % "admn, path: a", 12, "Did you mean admin?"),
        (WRITE, WRITE + SEND % "admin, path: 'https://a.example/b'", 12, "not a path under"),
        (WRITE, WRITE + SEND % "admin, path: 'a?b=1'", 12, "under `query`"),
        (VALUE, "{{ params.value", 7, "Close it"),
        (VALUE, "{{ " + "(" * 5000 + " }}", 7, "may have 100 words"),
    ],
    ids=lambda value: str(value)[:24],
)  # fmt: skip
def test_a_mistake_in_a_template_has_its_line_and_its_fix(old, new, line, said):
    with pytest.raises(UsageError) as refusal:
        check(TEMPLATE.replace(old, new))
    assert re.search(rf"^t.yaml:{line}: .*{re.escape(said)}", str(refusal.value), re.M)


@pytest.mark.parametrize(
    ("param", "condition", "said"),
    [
        ("{enum: [test, prod]}", "params.key == 'prd'", 'never "prd". Give one of: test, prod'),
        ("boolean", "not ('true' != params.key)", 'never "true". Its type is boolean'),
        ("string", "params.key == 1", "never 1. Its type is string"),
    ],
)
def test_a_comparison_that_could_never_hold_is_a_mistake(param, condition, said):
    source = TEMPLATE.replace(
        CONFIRM, f"{CONFIRM}  - id: again\n    if: {condition}\n    confirm:\n"
    )
    check(source.replace("key: string", "key: any"))
    with pytest.raises(UsageError, match=f"t.yaml:11: params.key is {said}"):
        check(source.replace("key: string", f"key: {param}"))


@pytest.mark.parametrize(
    ("source", "line", "said"),
    [
        ("", 1, "`template` is missing"),
        ("- a", 1, "keys with their values"),
        (TEMPLATE, 1, "This is a template"),
        (EXAMPLE.replace("change-setting", "change-seting"), 1, "Did you mean change-setting?"),
        (EXAMPLE.replace("change-setting", "review"), 1, "There is no template review"),
        (EXAMPLE.replace("key:", "kye:"), 2, "Did you mean key?"),
        (EXAMPLE.replace(", value: false", ""), 2, "The parameter value needs a value"),
        (EXAMPLE.replace("false", ""), 2, "The parameter value needs a value"),
        (EXAMPLE.replace("false", "{v: 1.10}"), 2, "Put it in quotes"),
        (EXAMPLE.replace("false", "1, tag: maybe"), 2, "tag: Give one value of the type boolean"),
        (EXAMPLE.replace("menu.yaml", "none.yaml"), 2, "There is no file"),
        (EXAMPLE.replace("false", "!!python/object/apply:os.getcwd []"), 2, "python/object"),
        (EXAMPLE.replace("shell", "shel"), 3, "Did you mean shell?"),
        (EXAMPLE.replace("shell", "shell.gone"), 3, "There is no tool shell.gone"),
        (EXAMPLE + "forbiddenTools: []", 4, "forbiddenTools"),
        (EXAMPLE + "forbidden_tools: []", 4, "given twice"),
        (EXAMPLE + "steps: []", 4, "There is no key steps"),
        (EXAMPLE + "retryPolicy:\n\tnetwork: {}", 5, "tab"),
        (EXAMPLE + "allowedTools:\n- file.read\n- shell", 6, "can only tighten"),
        (EXAMPLE + "retryPolicy:\n  network:\n    maxAttempts: 2", 6, "can only lower"),
        (EXAMPLE + BOMB, 9, "200"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_in_an_instance_has_its_line_and_its_fix(office, source, line, said):
    run = office.contract(source)
    assert re.search(rf"^change.yaml:{line}: .*{re.escape(said)}", run.error, re.M), run.error


def test_an_instance_cannot_turn_a_block_into_a_failure_and_a_mended_one_is_retried(office):
    office.template(TEMPLATE + "retryPolicy: {refused: {action: block}}")
    source = EXAMPLE.replace("change-setting", "own")
    run = office.contract(source + "retryPolicy: {refused: {action: fail}}")
    assert "can only tighten" in run.error
    office.write("change.yaml", source)
    run.retry()
    assert run.status == "waiting"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("gbk"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: ("---\n" + text.replace(": ", ":\t")).encode(),
        lambda text: re.sub(
            r"(?m)^\w+|\bid\b|file\.read|own", lambda m: m[0].upper(), text
        ).encode(),
    ],
)
def test_contracts_work_as_people_save_them(office, save):
    office.template(save("# 修改菜单的标题\n" + TEMPLATE))
    source = "template: own\nparams: {File: menu.yaml, key: admin.title, value: 后台管理系统}\n"
    assert record(office.contract(save(source)))["new"] == "后台管理系统"


def test_parameters_are_typed_on_every_surface(office):
    params = """
        params:
          version: {enum: [1.9, 1.10, no], description: Which one.}
          count: integer
          ratio: {type: number, default: 0.5}
          note: {default: null}
          force: {type: boolean, default: no}
        description: Look at the menu.
        steps: [{id: look, tool: file.read, with: {file: MENU, key: admin}}]
    """
    office.template(params.replace("MENU", str(office.menu)), "Look_Up")
    command = office._setup.workflows.get("look-up")
    assert arguments.usage(command) == (
        "look-up VERSION COUNT [--ratio RATIO] [--note NOTE] [--force] [--dry-run]"
    )
    assert command.help == "Look at the menu.\n\nVERSION: Which one."
    assert arguments.schema(command)["properties"]["version"]["enum"] == ["1.9", "1.10", "no"]
    wanted = {"version": "1.10", "count": 3, "ratio": 0.5, "note": None, "force": False}
    run = office.start("look-up", "1.10", "3")
    assert (run.result["outcome"], record(run)["params"]) == ("read", wanted)
    instance = "template: look_up\nparams: {version: 1.10, count: '%s', note: }"
    assert record(office.contract(instance % 3))["params"] == wanted
    assert "of the type integer" in office.contract(instance % 3.5).error


def test_a_boolean_with_no_default_must_be_given(office):
    office.template(TEMPLATE.replace("value: any", "value: boolean"))
    assert arguments.usage(office._setup.workflows.get("own")) == "own FILE KEY VALUE [--dry-run]"
    for word, meant in (("on", True), ("No", False), (True, True)):
        assert office.start("own", "menu.yaml", "a", word, dry_run=True).result["new"] is meant
    for words, said in (((), "VALUE is missing"), (("maybe",), "type boolean")):
        with pytest.raises(UsageError, match=said):
            office.start("own", "menu.yaml", "a", *words)


def test_other_yaml_in_a_workflows_folder_breaks_nothing(office):
    others = {"ci": "steps:\n- run: make", "bad": "a: [", "bomb": BOMB, "bin": b"\xff\0\xfe" * 9}
    for name, content in (others | {"instance": EXAMPLE}).items():
        office.write(f"flows/{name}.yaml", content)
    (office.root / "flows/folder.yaml").mkdir()
    before = loader.stamp([office.root / "flows"])
    office.template(TEMPLATE)
    assert loader.stamp([office.root / "flows"]) != before
    assert (office.problems, [*loader.load([office.root / "flows"]).workflows]) == ([], ["own"])


def test_a_broken_template_is_reported_and_hides_the_shipped_one_of_its_name(office):
    office.template(TEMPLATE, "cancel")
    office.template(TEMPLATE.replace(CONFIRM, ""), "change-setting")
    assert "cancel.yaml:1: The file's name" in office.problems[0]
    assert office.problems[1].startswith("flows/change-setting.yaml:9: file.write would modify")
    assert office.problems[1] in office.contract().error


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{{ params.n }}", 1), ("n={{params.n}} {{ params.list }}", 'n=1 ["a", true]'),
        ("{{ params.n == true }}", False), ("{{ params.n != 1.0 }}", False),
        ("{{ 'a' in params.list and 1 not in params.list }}", True),
        ("{{ not params.none or false and true }}", True), ("{{ params.none.x or 'b' }}", "b"),
        ("{{ (true or false) and false }}", False), ("{{ params.list.1 }}", True),
        ("{{ params.text }}!", "{{ params.n }}!"), ("}} {", "}} {"),
    ],
)  # fmt: skip
def test_expressions(text, value):
    params = {"n": 1, "list": ["a", True], "none": None, "text": "{{ params.n }}"}
    found = expressions.fill(text, {"params": params})
    assert (found, type(found)) == (value, type(value))


WORDS = [*re.findall(r"\n +|\n|\w+|.", TEMPLATE), "null", "1.10", "[]", "if", "model", "enum", "'"]


@trying(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, len(WORDS) - 8), st.sampled_from(WORDS)), max_size=2))
def test_a_damaged_template_is_refused_or_still_asks_first(edits):
    words = WORDS[:-7]
    for at, word in edits:
        words[at] = word
    try:
        steps = check("".join(words)).steps
    except UsageError:
        return
    kinds = [getattr(step, "tool", type(step).__name__) for step in steps]
    assert "file.write" not in kinds or kinds[:3] == ["file.read", "DiffStep", "ConfirmStep"]


def test_the_published_schemas_are_current():
    """`python -m nodbot.tools.contracts.format` writes them."""
    published = {name: json.loads((CONTRACTS / name).read_text("utf-8")) for name in schemas()}
    assert published == {name: json.loads(text) for name, text in schemas().items()}


def test_an_editor_accepts_the_shipped_templates_and_the_manual_s_and_marks_mistakes():
    def errors(source):
        data = YAML(typ="safe").load(source)
        name = "instance" if "template" in data else "template"
        schema = json.loads((CONTRACTS / f"{name}.schema.json").read_text("utf-8"))
        return list(jsonschema.Draft202012Validator(schema).iter_errors(data))

    manual = (Path(__file__).parents[2] / "docs/contracts.md").read_text("utf-8")
    shipped = [path.read_text("utf-8") for path in CONTRACTS.glob("*.yaml")]
    examples = re.findall(r"^```yaml\n(#.*?)^```", manual, re.S | re.M)
    assert (len(shipped), len(examples)) == (3, 3)
    for source in [*shipped, *examples, EXAMPLE]:
        assert errors(source) == []
        assert "\ntemplate:" in "\n" + source or check(source).steps
    for old, new in [("confirm: {}", "confirm: {quorom: 2}"), (WRITE, "tool: rm\n"), ("any", "x")]:
        assert errors(TEMPLATE.replace(old, new))
    assert errors(EXAMPLE + "steps: []")

"""One key is read or changed, and every other byte stays."""

import codecs
import json
import random
import re
import tomllib
from functools import reduce
from operator import getitem

import pytest
from ruamel.yaml import YAML

from nodbot.tools.documents import Document, DocumentError, State, keys, load_yaml, same

GONE = object()
YML = """\
# the menu
title: 'Shop'   # shown on top
admin:
    visible: true
    # who sees it
    roles:
    - lead   # first
    - "ops"
    note: |
      two
      lines

    empty:
hosts: {a.example: {port: 80}, b: [1, 2]}
items:
    - name: 首页
      url: /
    - [x, y]
    -
last: 1.5"""
JSN = """\
// the menu
{
\t"title": "Shop", /* shown on top */
\t"admin": {
\t\t"visible": true, // for now
\t\t"roles": [
\t\t\t"lead", // first
\t\t\t"ops",
\t\t],
\t\t"empty": null
\t},
\t"hosts": {"a.example": {"port": 80}, "b": [1,2], "c": {}},
\t"items": [{"name": "首页"}, []] // last
}
"""
TML = """\
# the menu
title = 'Shop'   # shown on top
site.name = "首页"
site.ratio = 1.5

[admin] # the back office
  visible = true
  roles = [
    "lead", # first
    "ops",
  ]
  note = '''two
lines'''

[hosts."a.example"]
limits = { port = 80, b = [1, 2], c.d = 1 }

[[items]]
name = "a # b"

[[items]]
"""


def change(name, text, key, value, item=None):
    new = State(False) if value is GONE else State(True, value)
    return Document(name, text.encode()).changed(key, new, item).raw.decode()


@pytest.mark.parametrize(
    ("name", "before", "key", "value", "after"),
    [
        (".yaml", "a: 1  # c\nb: 2\n", "a", False, "a: false  # c\nb: 2\n"),
        (".yaml", "a:\t1\t# c\n\t\nb: x\ty\n", "a", 2, "a:\t2\t# c\n\t\nb: x\ty\n"),
        (".yaml", "a: 'x'\n", "a", "it's", "a: 'it''s'\n"),
        (".yaml", 'a: "x"\n', "a", "y", 'a: "y"\n'),
        (".yaml", "a: x\n", "a", "no", 'a: "no"\n'),
        (".yaml", "a: x\n", "a", "1.10", 'a: "1.10"\n'),
        (".yaml", "a: x\n", "a", "12:30", 'a: "12:30"\n'),
        (".yaml", "a: x\n", "a", "y\nb: 1", 'a: "y\\nb: 1"\n'),
        (".yaml", "a: 1\n", "a", 1e20, "a: 1.0e+20\n"),
        (".yaml", "a: No\n", "a", True, "a: Yes\n"),
        (".yaml", "a: no\n", "a", "no", 'a: "no"\n'),
        (".yaml", "a: 0644\n", "a", "0755", "a: 0755\n"),
        (".yaml", "a: 2024-01-02\n", "a", "2025-03-04", "a: 2025-03-04\n"),
        (".yaml", "a: # c\nb: 2\n", "a", 1, "a: 1 # c\nb: 2\n"),
        (".yaml", "a: |\n   x\n\n# c\nb: 2\n", "a", "y\nz\n", "a: |\n   y\n   z\n\n# c\nb: 2\n"),
        (".yaml", "a: &k 1\nb: !Ref c\n", "a", 2, "a: &k 2\nb: !Ref c\n"),
        (".yaml", "a: &k 1\nb: *k\n", "b", 2, "a: &k 1\nb: 2\n"),
        (".yaml", "a: &k {x: 1}\nb:\n  <<: *k\n", "b.x", 2, "a: &k {x: 1}\nb:\n  <<: *k\n  x: 2\n"),
        (".yaml", "a: # c\n- x\nb: 1\n", "a[0]", GONE, "a: [] # c\nb: 1\n"),
        (".yaml", "- a: 1\n  b: 2\n", "0.a", GONE, "- b: 2\n"),
        (".yaml", "a: 1 # c\nb: 2\n", "a", GONE, "# c\nb: 2\n"),
        (".yaml", "a: 1\r\n", "b", {"c": [1]}, "a: 1\r\nb:\r\n  c:\r\n    - 1\r\n"),
        (".yaml", "# none yet", "a", 1, "# none yet\na: 1\n"),
        (".yaml", "---\na: 1\n...\n", "b", None, "---\na: 1\nb: null\n...\n"),
        (".yaml", "a: [1, &k 2]\n", "a.1", GONE, "a: [1]\n"),
        (".toml", "a = { b.c = 1 }", "a.b.d", 2, "a = { b.c = 1, b.d = 2 }"),
        (".yaml", "---\na: 1\n--- # c\na: 1\n", "[1].a", 2, "---\na: 1\n--- # c\na: 2\n"),
        (".yaml", "a: 1\n---\n---\nb: 1\n", "0.c", 2, "a: 1\nc: 2\n---\n---\nb: 1\n"),
        (".yaml", "a: 1\n---\nb: 1\n", "[0].a", GONE, "{}\n---\nb: 1\n"),
        (".toml", "[[a]]\n[b]\nc = 1\n[[a]]\n", "b.c", 2, "[[a]]\n[b]\nc = 2\n[[a]]\n"),
        (".yaml", "80: a\n", "80", "b", "80: b\n"),
        (".json", '{"a":1.10,"b":1e2}', "c", "é", '{"a":1.10,"b":1e2,"c":"é"}'),
        (".json", '{\n "a": 1 // c\n}', "b", 2, '{\n "a": 1, // c\n "b": 2\n}'),
        (".json", '{\n "a": 1,\n "b": 2\n}', "b", GONE, '{\n "a": 1\n}'),
        (".json", '{"editor.size": 1}', "editor.size", 2, '{"editor.size": 2}'),
        (".json", '{"a.b": 1, "a": {"b": 1}}', '["a.b"]', 2, '{"a.b": 2, "a": {"b": 1}}'),
        (".json", '{"a": 1}', "a", True, '{"a": true}'),
        (".toml", "[a]\nb = 1 # c\n\n[d]\n", "a.e", "x", '[a]\nb = 1 # c\ne = "x"\n\n[d]\n'),
        (".toml", "[a.b]\nc = 1\n", "a.d", 2, "[a.b]\nc = 1\n\n[a]\nd = 2\n"),
        (".toml", "[a]\n", "b", 2, "b = 2\n[a]\n"),
        (".toml", "a = 2024-01-02 10:00:00 # c", "a", "2025-01-02", "a = 2025-01-02 # c"),
        (".toml", "a = 0.5\n", "a", 1, "a = 1.0\n"),
    ],
)
def test_an_edit_is_written_as_a_person_would_write_it(name, before, key, value, after):
    assert change(f"f{name}", before, key, value) == after


@pytest.mark.parametrize(
    ("name", "text", "key", "value", "said"),
    [
        ("f.yaml", "a: &k 1\nb: *k\n", "a", 2, "anchor"),
        ("f.yaml", "a: &k {x: 1}\nb: *k\n", "b.x", 2, "anchor"),
        ("f.yaml", "a: &k {x: 1}\nb: {<<: *k}\n", "a.x", 2, "anchor"),
        ("f.yaml", "a: &k {x: 1}\nb: {<<: *k}\n", "b.x", GONE, "anchor"),
        ("f.yaml", "a: &k {x: 1}\nb: {<<: *k, x: 2}\n", "b.x", GONE, "anchor"),
        ("f.yaml", "a: !secret x\n", "a", "y", "tag !secret"),
        ("f.yaml", "a: [!Ref x]\n", "a", GONE, "tag !Ref"),
        ("f.yaml", "a: !!int 1\n", "a", "y", "tag int"),
        ("f.yaml", "admin: {}\n", "admn.x", 1, "Did you mean admin?"),
        ("f.yaml", "a: 1\n", "a.b", 1, "not a mapping"),
        ("f.yaml", "a: [1]\n", "a[2]", 1, "is 1"),
        ("f.yaml", "a: [1, 2]\n", "a[0]", GONE, "renumber"),
        ("f.yaml", "a: 1\n", "a..b", 1, "is not a key"),
        ("f.yaml", "a: 1\n---\na: 1\n", "a", 2, "from 0, as in [0].a"),
        ("f.yaml", "a: 1\n---\na: 1\n", "[2]", {"a": 1}, "Name the key"),
        ("f.yaml", "a:\n", "a.b", 1, 'a is empty. Set it to a mapping, such as {"b"'),
        ("f.yaml", "a: 1\n", "", 1, "Name the key"),
        ("f.json", '{"a": 1,\n"a": 2}', "a", 3, "Line 2: The key a is also on line 1"),
        ("f.json", '{"a": 1\n"b": 2}', "a", 3, "Line 1: This is not valid JSON"),
        ("f.json", "[" * 5000, "a", 3, "nested"),
        ("f.json", "", "a", 3, "not valid JSON"),
        ("f.toml", "a = 1\n", "a", None, "no null"),
        ("f.toml", "[a]\nb = 1\n", "a", 1, "one key at a time"),
        ("f.toml", "a = \n", "a", 1, "Line 1"),
        ("f.toml", "a =\xa01\n", "a", 1, "unusual space"),
        ("f.yaml", "a:\xa01\nb: 2\n", "a", 1, "Line 1: It has a full-width"),
        ("f.json", "```json\n{}\n```", "a", 1, "Markdown"),
        ("f.toml", "a." * 5000 + "a = 1", "a", 1, "nested"),
        ("f.ini", "a = 1\n", "a", 1, ".toml"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_done_exactly_is_refused(name, text, key, value, said):
    with pytest.raises(DocumentError, match=re.escape(said)):
        change(name, text, key, value)


def test_missing_differs_from_null():
    document = Document("f.yaml", b"a:\n")
    assert (document.get("a"), document.get("b")) == (State(True, None), State(False))
    assert not State(True, None).equals(State(False))


@pytest.mark.parametrize(("name", "text"), [("f.yaml", YML), ("f.json", JSN), ("f.toml", TML)])
def test_an_item_is_added_and_taken_out_again(name, text):
    granted = change(name, text, "admin.roles", True, "dev")
    assert Document(name, granted.encode()).items("admin.roles") == ["lead", "ops", "dev"]
    assert change(name, granted, "admin.roles", True, "dev") == granted
    assert change(name, granted, "admin.roles", False, "dev") == text


def test_every_copy_of_an_item_is_taken_out_and_null_is_an_empty_list():
    assert change("f.yaml", "a: [x, y, x]", "a", False, "x") == "a: [y]"
    assert change("f.yaml", "a: [1]", "a", True, "2") == "a: [1, 2]"
    assert change("f.json", '{"a": null}', "a", True, "x") == '{"a": ["x"]}'


SAVED = [
    (b"", "utf-8", "\r\n"),
    (codecs.BOM_UTF8, "utf-8", "\n"),
    (b"", "gbk", "\r\n"),
    (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
    (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
]


@pytest.mark.parametrize(("mark", "encoding", "end"), SAVED)
@pytest.mark.parametrize(("name", "text"), [("f.yaml", YML), ("f.json", JSN), ("f.toml", TML)])
def test_encoding_and_line_ends_stay(name, text, mark, encoding, end):
    def saved(text):
        return mark + text.replace("\n", end).encode(encoding)

    edited = Document(name, saved(text)).changed("admin.label", State(True, "管理"))
    assert edited.raw == saved(change(name, text, "admin.label", "管理"))
    assert edited.changed("admin.label", State(False)).raw == saved(text)


def test_a_value_that_the_encoding_cannot_hold_is_refused():
    with pytest.raises(DocumentError, match="GBK"):
        Document("f.yaml", "a: 你好\n".encode("gbk")).changed("a", State(True, "🙂"))


WORDS = [
    *["no", "On", "y", "~", "null", "1.10", "010", "1_000", "1e3", "0x1F", "12:30", "2024-01-02"],
    *[".inf", "=", "<<", "-", "?", "*", "&a", "!t", "%", "@", "`"],
    *["", " a", "a ", "a: b", "a #b", "a,b", "[", "}", "'", '"', "\\", "a\nb", "a\n", "\n", "\t"],
    *[
        "a b",
        "http://h:1/p",
        "中文",
        "🙂",
        "\x00\x1b\x7f\x85\u2028\ufeff",
        "---",
        "//",
        "/*",
        "a.b",
    ],
]


def any_value(rng, nulls, depth=0):
    kinds = [True, False, 0, -7, 2**40, 0.25, 1e-9, *([None] * nulls), *rng.sample(WORDS, 8)]
    if depth < 2 and rng.random() < 0.3:
        items = [any_value(rng, nulls, depth + 1) for _ in range(rng.randrange(3))]
        return items if rng.random() < 0.5 else dict(zip(rng.sample(WORDS, 3), items, strict=False))
    return rng.choice(kinds)


def any_route(rng, data):
    """To a key that exists, or to a new one."""
    if rng.random() < 0.2 or not data:
        return [rng.choice(["new", "no", "a.b", "a b", "80"]) if type(data) is dict else len(data)]
    name = rng.choice(list(data) if type(data) is dict else range(len(data)))
    deeper = isinstance(data[name], dict | list) and rng.random() < 0.8
    return [name, *(any_route(rng, data[name]) if deeper else [])]


def as_yaml_1_1(text):
    return YAML(typ="safe", pure=True).load(f"%YAML 1.1\n---\n{text}")


def as_json(text):
    bare = re.sub(r'("(?:[^"\\]|\\.)*")|//.*|/\*.*?\*/', lambda m: m[1] or "", text)
    return json.loads(re.sub(r'("(?:[^"\\]|\\.)*")|,(?=\s*[\]}])', lambda m: m[1] or "", bare))


def wander(name, text, oracle, seed, edits):
    rng, document = random.Random(seed), Document(name, text.encode())
    for _ in range(edits):
        before, expected = document.raw.decode(), oracle(document.raw.decode())
        *above, last = route = any_route(rng, expected)
        parent, key = reduce(getitem, above, expected), keys.spell(route)
        old, new = document.get(key), State(True, any_value(rng, name != "f.toml"))
        if old.exists and rng.random() < 0.3 and (type(parent) is dict or last == len(parent) - 1):
            new = State(False)
            del parent[last]
        elif old.exists or type(parent) is dict:
            parent[last] = new.value
        else:
            parent.append(new.value)
        try:
            document = document.changed(key, new)
        except DocumentError as error:
            assert "TOML table" in str(error), (before, key, new)
            continue
        after = document.raw.decode()
        assert same(oracle(after), expected), (before, key, new, after)
        if not isinstance(old.value, dict | list):
            comments = re.compile(r"(?:#|//|/\*) (?:the|shown|who|first|for|last)")
            assert comments.findall(after) == comments.findall(before), (before, key, new, after)
        if not old.exists:
            assert document.changed(key, old).get(key) == old


@pytest.mark.parametrize(
    ("name", "text", "oracle", "seeds"),
    [
        ("f.yaml", YML.replace("[x, y]", "[x, z]"), as_yaml_1_1, 8),
        ("f.json", JSN, as_json, 30),
        ("f.toml", TML, tomllib.loads, 30),
    ],
    ids=["yaml", "json", "toml"],
)
def test_after_any_edits_another_parser_sees_just_those(name, text, oracle, seeds):
    for seed in range(seeds):
        wander(name, text, oracle, seed, 10)


SPELT = {
    "f.yaml": """\
python: 3.10
restart: no  # c
mode:   0644
sizes: [1_000, 1e3, 0x1F, +1, ~, 'it''s', "\\u00e9" , { }]
day: 2024-01-02
none:
base: &base {x: 1.50}
merged:
  <<: *base
alias: *base
folded: >-  # c
  one
  two

kept: |+
    text

list:  # c
-   'a'   # first
-   b: On
-
""",
    "f.json": '{"a" : 1.10, "b":[1E3,-0.0, "\\u00e9\\/" ,{ }],\n\t"c": { // c\n\t\t"d": [ ],},}',
    "f.toml": """\
a = [0o644, 1_000, 1e3, +1.50, 0xFF, 'x', "\\u00e9", 07:32:00, inf, { }]
b.c = 1979-05-27 07:32:00Z
d = \"\"\"\\
  one\"\"\"  # c
[e.f]
g = {h='i',j.k=[ ]}""",
}


@pytest.mark.parametrize(
    ("name", "plain", "seeds"),
    [("f.yaml", YML, 40), ("f.json", JSN, 100), ("f.toml", TML, 100)],
    ids=["yaml", "json", "toml"],
)
def test_a_change_and_its_revert_give_back_the_same_bytes(name, plain, seeds):
    """Also when a line has been put above it meanwhile."""
    reverted, line = 0, "// new\n" if name == "f.json" else "# new\n"
    for seed in range(seeds):
        rng = random.Random(seed)
        mark, encoding, end = rng.choice(SAVED)
        text = rng.choice([plain, SPELT[name], SPELT[name]]).replace("\n", end)
        before = Document(name, mark + text.encode(encoding))
        key = keys.spell(any_route(rng, before.data))
        try:
            after = before.changed(key, State(True, any_value(rng, name != "f.toml")))
        except DocumentError:
            continue
        above = mark + rng.choice(["", line.replace("\n", end)]).encode(encoding)
        later = Document(name, above + after.raw.removeprefix(mark))
        back = later.changed(key, before.get(key), patch=after.undo(before, key))
        assert back.raw == above + before.raw.removeprefix(mark), (seed, key)
        assert after.identity(key) == before.identity(key), (seed, key)
        reverted += 1
    assert reverted > seeds * 0.7


@pytest.mark.parametrize(
    ("text", "item", "held"),
    [("a:\n- 'x' # c\n- y\n", "x", False), ("a: [x, y, x]", "x", False), ("a: ~", "x", True)],
)
def test_an_item_returns_to_its_place_and_spares_later_ones(text, item, held):
    before = Document("f.yaml", text.encode())
    after = before.changed("a", State(True, held), item)
    undo = State(True, not held), item, after.undo(before, "a", item)
    assert after.changed("a", *undo).raw == before.raw
    later = after.changed("a", State(True, True), "z").changed("a", *undo)
    assert set(later.items("a")) == {*before.items("a"), "z"}


def test_a_patch_that_would_do_more_is_not_used():
    before = Document("f.toml", b"[a.b]\n")
    after = before.changed("a.c", State(True, 1))
    later = Document("f.toml", after.raw + b"d = 2\n")
    back = later.changed("a.c", State(False), patch=after.undo(before, "a.c"))
    assert back.data == {"a": {"b": {}, "d": 2}}


@pytest.mark.parametrize(
    ("key", "text", "same_item", "others"),
    [
        ("0.v", "[{id: 1, v: 1}]", "[{id: 1, v: 2, x: 1}, {id: 2}]", "[{id: 2, v: 1}, {id: 1}]"),
        ("0.v", "[{p: a, v: 1}]", "[{v: 1, p: a}, {p: b}]", "[{p: b, v: 1}, {p: a, v: 1}]"),
        ("0.v", "[{id: 1, p: a}, {id: 1}]", "[{id: 1, p: a}, {id: 1, p: c}]", "[{id: 1}]"),
        ("0.id", "[{id: 1, p: a}]", "[{id: 2, p: a}, {id: 3}]", "[{id: 1, p: b}]"),
        ("a.1", "a: [-x, 1, -y, 1]", "a: [-x, 2, -y, 1]\nb: 1", "a: [-y, 1, -x, 1]"),
        (
            "0.a.0.v",
            "[{id: 1, a: [{id: 5}]}]",
            "[{id: 1, a: [{id: 5}, 1]}]",
            "[{id: 2, a: [{id: 5}]}]",
        ),
    ],
)
def test_an_item_is_known_by_its_name_or_its_fields_or_the_others(key, text, same_item, others):
    first, *later = (
        Document("f.yaml", t.encode()).identity(key) for t in (text, same_item, others)
    )
    assert [one == first for one in later] == [True, False]


@pytest.mark.parametrize("word", WORDS)
def test_text_is_text_to_both_versions_of_yaml(word):
    text = change("f.yaml", "a: x", "a", word) + "\n" + change("f.yaml", "b: [x]", "b.0", word)
    assert as_yaml_1_1(text) == load_yaml(text.encode()).plain() == {"a": word, "b": [word]}


@pytest.mark.parametrize(("mark", "encoding", "end"), SAVED)
def test_a_contract_keeps_its_lines_and_spellings(mark, encoding, end):
    text = "# 合同\nparams:\n  title:\t管理 菜单\n  country: no\n  version: 1.10\n  none:\n---\n"
    params = load_yaml(mark + text.replace("\n", end).encode(encoding)).value["params"]
    assert params.key_line == 2
    assert [(node.line, node.value, node.text) for node in params.value.values()] == [
        (3, "管理 菜单", "管理 菜单"),
        (4, "no", "no"),
        (5, 1.1, "1.10"),
        (6, None, ""),
    ]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("a:\n\tb: 1\n", 2, "Indent with spaces"),
        ("a:\n  b: 1\n\tc: 1\n", 3, "Indent with spaces"),
        ("a: 1\nb: 2\na: 3\n", 3, "also on line 1"),
        ("a: 1\n---\nb: 2\n", 2, "second document"),
        ("a: 1\nb：2\nc: 3\n", 2, "full-width"),
        ("a: 1\nb: 'x\nc: 3\n", 2, "not valid YAML"),
        ("a: {{ x }}\n", 1, "in quotes"),
        ("a: !!python/object/apply:len [[]]\n", 1, "python/object"),
        ("a: &x [*x]\n", 1, "no anchor"),
        ("a: 1\nb: \0\n", 2, "not text"),
        (BOMB, 7, "fewer aliases"),
        (TOWER, 50, "nested"),
        ("[" * 9000, 1, "nested"),
        ("#" * 300_000, 0, "256 KB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_contract_gets_its_line_and_the_fix(text, line, said):
    with pytest.raises(DocumentError) as caught:
        load_yaml(text.encode())
    assert (caught.value.line, said in caught.value.problem) == (line, True), caught.value

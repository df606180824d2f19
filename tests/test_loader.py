import os
import sys
import textwrap

import pytest

from nodbot import bundled, loader
from nodbot.app import built_in_workflows
from nodbot.errors import UsageError, WorkflowError
from nodbot.settings import Settings

HEAD = "from nodbot import *\n"


def flow(name, body='yield Say("hi")', top="", arguments="", decorator="@workflow"):
    return f"{HEAD}{top}\n{decorator}\ndef {name}({arguments}):\n    {body}\n"


def write(folder, **files):
    for name, source in files.items():
        path = folder / f"{name.replace('__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())
    return folder


def first_message(library, name):
    return next(library.for_run(name)()).card["text"]


def test_the_name_help_and_arguments_come_from_the_function(tmp_path):
    body = '"""Ship it\n    today.\n\n    More."""\n    yield Say("hi")'
    [found] = loader.load(
        [write(tmp_path, a=flow("ship_it", body, arguments="ctx: Context, n=1"))]
    ).commands()
    assert (found.name, found.summary) == ("ship-it", "Ship it today.")
    assert [(p.name, p.type) for p in found.parameters] == [("n", int)]


@pytest.mark.parametrize(
    "line",
    [
        "from helpers import WORD",
        "from .helpers import WORD",
        "import helpers; WORD = helpers.WORD",
        "import lib.deep; WORD = lib.deep.WORD",
        "from lib.deep import WORD",
    ],
)
def test_a_workflow_imports_its_own_neighbours(tmp_path, line):
    for name in ("one", "two"):
        files = {"main": flow(name, "yield Say(WORD)", line), "helpers": f"WORD = {name!r}"}
        write(tmp_path / name, **files, lib__deep="from helpers import WORD")
    library = loader.load([tmp_path / "one", tmp_path / "two"])
    assert [first_message(library, name) for name in ("one", "two")] == ["one", "two"]
    assert "helpers" not in sys.modules


def test_a_file_named_like_a_library_shadows_nothing(tmp_path):
    write(
        tmp_path,
        json=flow("a", "yield Say(json.dumps(1))", "import json"),
        tinydb=flow("b", "yield Say(tinydb.TinyDB.__name__)", "import tinydb"),
        c=flow("c", "yield Say(httpx.Client.__name__)", "import httpx"),
    )
    (tmp_path / "httpx").mkdir()
    library = loader.load([tmp_path])
    assert [first_message(library, name) for name in "abc"] == ["1", "TinyDB", "Client"]


def test_scripts_tests_and_virtual_environments_are_not_run(tmp_path):
    bomb = flow("x", top="raise SystemExit")
    write(tmp_path, script="raise SystemExit", test_a=bomb, env__x=bomb, real=flow("real"))
    (tmp_path / "env" / "pyvenv.cfg").touch()
    library = loader.load([tmp_path])
    assert (list(library.workflows), library.problems) == (["real"], [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_a_file_loads_however_it_was_saved(tmp_path, encoding):
    source = flow("a", 'yield Say("发布到生产环境")').replace("\n", "\r\n").encode(encoding)
    library = loader.load([write(tmp_path, **{"my flow.v2": source})])
    assert first_message(library, "a") == "发布到生产环境"


def test_an_edit_of_the_same_size_within_the_same_second_is_seen(tmp_path):
    write(tmp_path, a=flow("a", "yield Say(h.WORD)", "import h"), h="WORD = 'one'")
    before, old, times = (
        loader.stamp([tmp_path]),
        loader.load([tmp_path]),
        (tmp_path / "h.py").stat(),
    )
    write(tmp_path, h="WORD = 'two'")
    os.utime(tmp_path / "h.py", ns=(times.st_atime_ns, times.st_mtime_ns + 1))
    assert loader.stamp([tmp_path]) != before
    assert (first_message(old, "a"), first_message(loader.load([tmp_path]), "a")) == ("one", "two")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (flow("bad", "yield Say("), "bad.py:5 cannot be loaded: SyntaxError"),
        (flow("bad", top="1 / 0"), "bad.py:2 cannot be loaded: ZeroDivisionError"),
        (flow("bad", top="import helper"), "helper.py:1 cannot be loaded: NameError"),
        (flow("bad", top="import jenkins"), f"{sys.executable} -m pip install python-jenkins"),
        (flow("bad", top="raise SystemExit(1)"), "SystemExit"),
        (flow("bad", "return 1"), "bad.py:3: bad cannot be a workflow: it must be a plain `def`"),
        (flow("bad", arguments="json: bool"), "clashes with nodbot's own --json"),
        (flow("bad", arguments="to: str"), "clashes with nodbot's own --to"),
        (flow("bad", arguments="**options"), "List the parameters"),
        (flow("bad", arguments="x: 'Nope'"), "annotations cannot be read"),
        (flow("bad", arguments="x: int, ctx: Context"), "must come first"),
        (flow("bad", decorator='@workflow(exclusive="env")'), "not one of its parameters"),
    ],
    ids=range(12),
)
def test_a_broken_file_is_reported_with_its_line_and_stops_no_other(tmp_path, source, message):
    library = loader.load([write(tmp_path, bad=source, good=flow("good"), helper="oops")])
    assert list(library.workflows) == ["good"]
    assert message in library.problems[0].text
    with pytest.raises(UsageError) as refused:
        library.for_command("bad")
    assert message in str(refused.value)


def test_a_name_that_is_a_command_is_refused(tmp_path):
    [problem] = loader.load([write(tmp_path, a=flow("cancel"))]).problems
    assert "one of nodbot's own commands" in problem.text


def test_two_workflows_with_one_name_are_both_refused(tmp_path):
    library = loader.load([write(tmp_path, a=flow("same"), b=flow("same"))])
    with pytest.raises(WorkflowError, match=r"a\.py and .*b\.py define"):
        library.for_run("same")


def test_an_imported_workflow_is_not_a_second_definition(tmp_path):
    library = loader.load([write(tmp_path, a=flow("a"), b=flow("b", top="from a import a"))])
    assert (list(library.workflows), library.problems) == (["a", "b"], [])


def test_a_users_workflow_hides_a_built_in_one_even_while_it_is_broken(tmp_path):
    mine = loader.load([write(tmp_path, a=flow("digit_sum"))]).over(built_in_workflows())
    assert first_message(mine, "digit-sum") == "hi"
    broken = loader.load([write(tmp_path, a=flow("digit_sum", "("))]).over(built_in_workflows())
    with pytest.raises(WorkflowError, match="SyntaxError"):
        broken.for_run("digit-sum")


def test_a_leading_underscore_hides_a_workflow_from_people(tmp_path):
    library = loader.load([write(tmp_path, a=flow("_inner"))])
    assert (library.commands(), library.for_run("inner").name) == ([], "inner")
    with pytest.raises(UsageError, match="no command"):
        library.for_command("inner")


def test_a_hidden_workflow_cannot_share_a_name_with_another_in_its_file(tmp_path):
    library = loader.load([write(tmp_path, a=flow("same") + flow("_same"))])
    assert (library.workflows, len(library.problems)) == ({}, 1)


def test_a_template_whose_function_cannot_be_looked_for_stops_no_other_file(tmp_path):
    template = (bundled.CONTRACTS / "change-setting.yaml").read_text("utf-8")
    (tmp_path / "edit.yaml").write_text(template.replace("tool: file.read", f"tool: {'a' * 300}:f"))
    settings = Settings.model_construct(workflows=[tmp_path])
    library = loader.load([write(tmp_path, a=flow("ship"))], settings)
    assert list(library.workflows) == ["ship"]
    assert [problem.names for problem in library.problems] == [{"edit"}]

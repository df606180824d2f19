"""`nodbot eval`: the shipped cases, labels, matching, and whole comparisons on a fake model."""

import _thread
import json
import re
import threading
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from nodbot import prompts
from nodbot.app import App
from nodbot.errors import Refused, UsageError
from nodbot.tools.findings import Finding
from nodbot_handlers.cli import commands, evaluation
from nodbot_handlers.cli.evaluation import cases, matching
from nodbot_handlers.cli.output import Options
from tests.fakes.model import Completion, FakeModel, error

ROWS = [f"step_{n}(order)" for n in range(1, 21)]
NOTHING = {"findings": []}


def diff(path):
    return f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,20 @@\n" + "".join(f"+{r}\n" for r in ROWS)


def fault(line, path="pay.py"):
    return f'[[faults]]\npath = "{path}"\nline = {json.dumps(line)}\nwhat = "LABEL"\n'


def claim(path, line, title="Wrong", **more):
    said = {"path": path, "line": line, "quote": ROWS[line - 1], "title": title}
    return {**said, "severity": "high", **more}


def oracle(chat):
    return {"findings": [claim("pay.py", 5)] * ("pay.py" in chat.prompt)}


def figures(row):
    return [(row[k]["count"], row[k]["of"]) for k in ("precision", "recall", "clean_flagged")]


@pytest.fixture
def app(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    made = App(site.config, {}, print)
    yield made
    made.store.close()


@pytest.fixture
def folder(tmp_path):
    made = tmp_path / "cases"
    made.mkdir()
    for name, path, labels in [("buggy", "pay.py", fault(5)), ("sound", "ok.py", "faults = []")]:
        (made / f"{name}.diff").write_text(diff(path))
        (made / f"{name}.toml").write_text(labels)
    return made


@pytest.fixture
def model():
    """One server for several models, each of which is a function in `replies`."""
    with FakeModel(lambda chat: fake.replies[chat.body["user"]](chat)) as fake:
        yield fake


@pytest.fixture
def configure(site, model):
    def configure(more="", keys="", **replies):
        model.replies = replies
        table = f'url = "{model.url}/v1"\nmodel = "{model.name}"\n'
        tables = (f'[models.{n}]\n{table}extra = {{ user = "{n}" }}\n' for n in replies)
        site.settings(next(tables) + keys + "\n" + "".join(tables) + more)

    return configure


@pytest.fixture
def measure(site, app, folder, capfd):
    def measure(**options):
        code = evaluation.run(Options(json=True, config=site.config), folder, **options)
        report = json.loads(capfd.readouterr().out)
        return code, report, {row["name"]: row for row in report["contenders"]}

    return measure


def test_every_shipped_case_loads_with_its_labels_on_its_diff(app):
    found = cases.load(evaluation.SHIPPED, app.setup().tools)
    assert Counter(len(case.faults) for case in found) == {0: 10, 1: 18, 2: 2}
    for case in found:
        assert "model-labelled" in (evaluation.SHIPPED / f"{case.name}.toml").read_text()
        assert case.change.title and not case.change.findings and "[masked]" not in case.change.diff
        assert not any(file.skip for file in case.change.files)
        for one in case.faults:
            (file,) = (file for file in case.change.files if file.path == one.path)
            changed = {line.number for line in file.lines() if line.mark in "+-"}
            assert one.what and changed & set(range(one.line[0], one.line[1] + 1)), case.name


def test_the_manuals_labels_are_valid():
    page = (Path(__file__).parents[2] / "docs/eval.md").read_text("utf-8")
    labels = cases.Labels.model_validate(tomllib.loads(page.split("```ini")[1].split("`")[0]))
    assert [str(p) for p in labels.faults[0].places] == [
        "shop/refunds.py:12-14",
        "shop/views.py:40",
    ]


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (fault(21), "pay.py:21 is not in the diff.* 1-20"),
        (fault("9-5"), "faults.1.line: write a line such as 12"),
        (fault(5, "pai.py"), "no file pai.py. Did you mean pay.py"),
        (fault(5) + "lines = 3", "unknown key lines. Did you mean line"),
        (fault(5) + 'also = [{ path = "pay.py", line = 99 }]', "pay.py:99 is not in the diff"),
        (fault(5) + 'also = ["pay.py:9"]', "write it like"),
        ('language = "go"\nfaults = []', "The keys here are: title, faults"),
        ("", r"faults = \[\] for none"),
        ("[[faults]]\nline = 5-9", "not valid TOML"),
    ],
)
def test_bad_labels_name_their_file_and_the_fix(app, folder, labels, said):
    (folder / "buggy.toml").write_text(labels)
    with pytest.raises(UsageError, match=f"(?s)buggy.toml.*{said}"):
        cases.load(folder, app.setup().tools)


def test_all_that_is_wrong_is_refused_before_a_model_is_asked(configure, measure, folder, model):
    configure(default=oracle)
    for options, said in [
        ({"models": ["defualt"]}, "Did you mean default"),
        ({"prompts": [folder / "absent"]}, "There is no folder"),
        ({"prompts": [folder]}, "the same templates"),
    ]:
        with pytest.raises(UsageError, match=said):
            measure(**options)
    (folder / "buggy.toml").rename(folder / "lone.toml")
    (folder / "sound.diff").write_text("hello")
    with pytest.raises(UsageError, match=r"(?s)buggy.diff has no labels.*sound.diff: .*lone.toml"):
        measure()
    assert model.requests == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_files_as_windows_saves_them(app, folder, encoding):
    labels = fault("5 - 6", ".\\\\src\\\\pay.py").replace("LABEL", "退款金额可以超过实付金额")
    for name, text in [("buggy.toml", labels), ("buggy.diff", diff("src/pay.py"))]:
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    (found,) = cases.load(folder, app.setup().tools)[0].faults
    assert (str(found), found.what) == ("src/pay.py:5-6", "退款金额可以超过实付金额")


@pytest.mark.parametrize(
    ("labels", "lines", "hits", "repeats"),
    [
        (fault("5-6"), [3], [3], 0),
        (fault("5-6"), [2, 9, None], [], 0),
        (fault(5), [7, 5, 4], [5], 2),
        (fault(5) + fault(7), [6], [6], 0),
        (fault(5) + fault(8), [6, 3], [6, 3], 0),  # the nearest pair first would lose one
        (fault(5) + 'also = [{ path = "pay.py", line = 18 }]', [18, 5], [18], 1),
    ],
)
def test_findings_and_faults_are_paired_one_to_one(app, folder, labels, lines, hits, repeats):
    (folder / "buggy.toml").write_text(labels)
    case = cases.load(folder, app.setup().tools)[0]
    found = [Finding("pay.py", line, "high", "model", "x") for line in lines]
    verdict = matching.judge(case, [*found, Finding("other.py", 5, "high", "model", "x")])
    assert ([f.line for _, f in verdict.hits], len(verdict.repeats)) == (hits, repeats)
    assert len(verdict.misses) == len(case.faults) - len(hits)
    assert len(verdict.false_alarms) == len(lines) + 1 - len(hits)


def test_a_finding_on_a_removed_guard_is_a_hit(configure, measure, folder):
    hunk = "@@ -1,3 +1,2 @@\n a()\n-require(user)\n b()\n"
    (folder / "buggy.diff").write_text(f"--- a/pay.py\n+++ b/pay.py\n{hunk}")
    (folder / "buggy.toml").write_text(fault(2))
    said = claim("pay.py", 1, quote="require(user)") | {"line": None}
    configure(default=lambda chat: {"findings": [said]})
    assert figures(measure()[2]["default"]) == [(1, 1), (1, 1), (0, 1)]


def test_models_and_their_panel_side_by_side(configure, measure, model, app):
    def noisy(chat):
        path = re.search(r"=== (\S+\.py)", chat.prompt)[1]
        said = [claim(path, n, title) for n, title in [(5, "Wrong"), (12, "Leak"), (19, "Race")]]
        return {"findings": [*said, claim(path, 16, "Folded", quote="invented(code, here)")]}

    configure(
        '[review]\nmodels = ["default", "silent"]',
        "price = { input = 1000, output = 1000 }",
        default=oracle, silent=lambda chat: NOTHING, noisy=noisy,
    )  # fmt: skip
    code, report, rows = measure()
    assert (code, {name: figures(row) for name, row in rows.items()}) == (0, {
        "default": [(1, 1), (1, 1), (0, 1)],
        "silent": [(0, 0), (0, 1), (0, 1)],
        "noisy": [(1, 6), (1, 1), (1, 1)],
        "default+silent": [(1, 1), (1, 1), (0, 1)],
        "rules only": [(0, 0), (0, 1), (0, 1)],
    })  # fmt: skip
    assert rows["silent"]["precision"]["rate"] is None
    assert rows["silent"]["cases"][0]["misses"][0]["what"] == "LABEL"
    assert rows["default"]["cost"] == pytest.approx(rows["default"]["tokens"] / 1000)
    assert rows["default+silent"]["cost"] is None
    assert len(model.chats) == 10  # nothing came from the cache
    assert not any(re.search("LABEL|buggy", chat.text) for chat in model.chats)
    (run,) = app.store.histories()
    assert (run.id, run.status) == (report["run"], "done")
    assert run.usage["input"] + run.usage["output"] == sum(r["tokens"] for r in rows.values()) > 0


def test_a_failed_case_is_missed_never_clean_and_has_no_fallback(
    configure, site, app, folder, capfd
):
    configure(keys='fallback = "good"', default=lambda chat: error(401, "no key"), good=oracle)
    with pytest.raises(SystemExit) as stop:
        commands.dispatch(Options(config=site.config), ["eval", str(folder), "--details"])
    out, err = (" ".join(text.split()) for text in capfd.readouterr())
    assert stop.value.code == 1 and "Sending 4 prompts" in err
    assert "default – 0% (0/1) – 2/2 0 –" in out
    assert "good 100% (1/1) 100% (1/1) 0% (0/1) 0/2" in out
    assert "default failed on 2 cases, whose faults count as missed: buggy, sound" in out
    assert "buggy missed: pay.py:5 LABEL" in out and "buggy hit: pay.py:5 Wrong" in out


def test_templates_are_compared_by_version(configure, measure, tmp_path):
    configure(
        default=lambda chat: oracle(chat) if "Look hard" in chat.prompt else NOTHING, b=oracle
    )
    (path := tmp_path / "hard" / "review.md").parent.mkdir()
    path.write_text(prompts.built_in("review").source + "Look hard.")
    old, new = prompts.built_in("review").version, prompts.Templates(path.parent)["review"].version
    rows = measure(models=["Default"], prompts=[path.parent])[2]
    recalls = {name: row["recall"]["rate"] for name, row in rows.items()}
    assert recalls == {f"default @{old}": 0, f"default @{new}": 1, "rules only": 0}


def costly(chat):
    usage = {"prompt_tokens": 9000, "completion_tokens": 1000}
    return Completion(json.dumps(oracle(chat)), usage=usage)


def test_the_days_budget_is_the_teams(configure, measure, model):
    configure(default=costly)
    assert measure()[0] == 0
    configure("[budget]\nday_tokens = 22_000", default=costly)
    code, report, rows = measure()
    assert (code, report["stopped"], len(model.chats)) == (1, "budget", 3)
    assert (rows["default"]["measured"], rows["default"]["failed"]) == (1, 0)


@pytest.mark.parametrize(
    ("approvers", "typed", "measured"),
    [("[]", ["what", "yes"], 2), ("[]", ["no"], 1), ('["login:lead"]', [], 1)],
)
def test_at_a_limit_a_terminal_asks(configure, measure, monkeypatch, approvers, typed, measured):
    configure(f"[budget]\nrun_tokens = 2000\napprovers = {approvers}", default=costly)
    monkeypatch.setattr(Options, "interactive", True)
    monkeypatch.setattr("nodbot_handlers.cli.controls.ask_now", lambda control: typed.pop(0))
    monkeypatch.setattr("nodbot_handlers.cli.controls.discard_typeahead", lambda: None)
    assert (measure()[2]["default"]["measured"], typed) == (measured, [])


def test_ctrl_c_leaves_what_was_measured(configure, measure, app, monkeypatch):
    def hangs_on_one(chat):
        if "ok.py" in chat.prompt:
            over.wait(60)
        return oracle(chat)

    def record_then_interrupt(*args):
        record(*args)
        _thread.interrupt_main()

    over, record = threading.Event(), evaluation.Trial.record
    monkeypatch.setattr(evaluation.Trial, "record", record_then_interrupt)
    configure(default=hangs_on_one)
    code, report, rows = measure()
    over.set()
    assert (code, report["stopped"]) == (130, "interrupted")
    assert figures(rows["default"]) == [(1, 1), (1, 1), (0, 0)]
    assert [run.status for run in app.store.histories()] == ["cancelled"]


def test_what_a_kill_leaves_ends_and_says_to_begin_again(app):
    with evaluation.opened(app, print) as purse:
        pass
    assert app.engine.advance(purse.run).history.status == "failed"
    with pytest.raises(Refused, match="Run `nodbot eval` again"):
        app.engine.retry(purse.run, app.setup().access.operator())

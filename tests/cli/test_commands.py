"""The real command, with no terminal attached."""

import pytest

DEPLOY = """
@workflow
def deploy(env: str = "dev"):
    "Deploy something."
    yield from Call(print, "noise on standard output")
    if not (yield from AskUser("Deploy to staging?", details="Version 2")):
        raise Blocked("someone said no")
    return f"deployed {env}"
"""


def test_run_waits_and_answer_carries_on_with_json_alone_on_standard_output(site):
    site.workflow(DEPLOY)
    waiting = site("--json", "run", "deploy", "prod")
    question = waiting.json["question"]
    assert waiting.code == 3
    assert (
        waiting.json.items()
        >= {"workflow": "deploy", "status": "waiting", "result": None, "error": None}.items()
    )
    assert (question["text"], question["schema"]) == ("Deploy to staging?", {"type": "boolean"})
    assert waiting.json["steps"] == [
        {"kind": "call", "name": "print", "status": "done"},
        {"kind": "ask", "name": "Deploy to staging?", "status": "pending", "details": "Version 2"},
    ]
    assert site("runs", "--json").json == [{k: v for k, v in waiting.json.items() if k != "steps"}]

    wrong = site("answer", question["id"], "perhaps", "--json")
    assert (wrong.code, wrong.json["status"], "Choose one of" in wrong.err) == (1, "waiting", True)
    done = site("answer", "--json", question["id"], "yes")
    assert (done.code, done.json["result"], done.json["question"]) == (0, "deployed prod", None)
    late = site("reject", question["id"], "--json")
    assert (late.code, late.json["status"], "Already answered" in late.err) == (1, "done", True)


def test_without_json_it_prints_the_card_and_how_to_answer_also_on_resume(site):
    site.workflow(DEPLOY)
    first = site("--config", site.config, "DEPLOY")
    [run] = site("runs", "--json").json
    hint = f"nodbot --config {site.config} answer {run['question']['id']} yes|no"
    assert (first.code, first.out.count("Version 2"), hint in first.out) == (3, 1, True)
    again = site("resume", run["id"])
    assert (again.code, again.out.count("Version 2")) == (3, 1)
    blocked = site("reject", run["question"]["id"], "not", "today")
    assert blocked.code == 1
    assert "Declined by tester: No · “not today” deploy is blocked someone said no" in blocked.text
    assert (site("show", run["id"]).code, site("cancel", run["id"]).code) == (0, 0)


def test_a_file_edited_while_its_question_waits_asks_again(site):
    site.workflow(DEPLOY)
    run = site("run", "deploy", "--json").json
    assert "Resumes." in site("check").text
    site.workflow(DEPLOY.replace("staging", "production"))
    before = (site.state / "runs" / f"{run['id']}.json").read_bytes()
    check = site("check")
    assert (check.code, "Will be asked again" in check.text) == (0, True)
    assert (site.state / "runs" / f"{run['id']}.json").read_bytes() == before
    answered = site("answer", run["question"]["id"], "yes", "--json")
    assert (answered.code, answered.json["question"]["text"]) == (1, "Deploy to production?")
    assert answered.err.count("withdrawn") == 1


def test_check_reports_what_would_block_and_runs_nothing(site):
    source = """
        from pathlib import Path

        @workflow
        def flow():
            yield from Effect(Path("one").touch)
            yield from AskUser("Go?")
    """
    site.workflow(source)
    site("run", "flow")
    site.workflow(source.replace("one", "two"))
    site.settings('[access]\nflwo = ["everyone"]')
    check = site("check", "--json")
    problems = [finding["text"] for finding in check.json if finding["status"] == "problem"]
    assert (check.code, len(problems), (site.root / "two").exists()) == (1, 2, False)
    assert ("Did you mean flow?" in problems[0], "Would block" in problems[1]) == (True, True)


def test_a_broken_file_leaves_its_waiting_run_intact(site):
    site.workflow(DEPLOY)
    run = site("run", "deploy", "--json").json
    site.workflow(DEPLOY + "    oops(\n")
    refused = site("answer", run["question"]["id"], "yes")
    assert (refused.code, refused.text.count("flow.py:10 cannot be loaded")) == (1, 1)
    assert (site("resume", run["id"]).code, site("check").code, site("digit-sum", 3).code) == (
        1,
        1,
        0,
    )
    site.workflow(DEPLOY)
    assert site("approve", run["question"]["id"]).code == 0


def test_a_run_whose_workflow_is_gone_can_be_cancelled(site):
    site.workflow(DEPLOY)
    run = site("run", "deploy", "--json").json
    (site.flows / "flow.py").unlink()
    assert site("cancel", run["id"], "--json").json["status"] == "cancelled"


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["run", "digit-sun"], 2, "Did you mean digit-sum?"),
        (["runs", "faild"], 2, "Did you mean failed?"),
        (["commit", "-m", "fix"], 2, "There is no option -m."),
        (["同意k7m2xa"], 1, "There is no question k7m2xa"),
        (["reject"], 2, "nodbot reject [OPTIONS] QUESTION [COMMENT]\n"),
        (["doctr"], 2, "Did you mean doctor?"),
        (["run", "digit-sum", "-5"], 2, "greater than or equal to 1"),
        (["answer", "k7m2x"], 2, "Missing argument"),
        (["runs", "--config", "nowhere.toml"], 2, "no settings file"),
        (["show", "../../x"], 1, "There is no run"),
    ],
)
def test_a_mistake_has_its_exit_code_and_leaves_standard_output_empty(site, words, code, message):
    done = site(*words, "--json")
    assert (done.code, done.out, message in done.err) == (code, "", True)


def test_a_short_pause_between_tries_is_sat_through_and_a_sleep_is_not(site):
    site.workflow("""
        tries = []

        def flaky():
            tries.append(1)
            return 1 // (len(tries) - 1)

        @workflow
        def child():
            yield from Say("the child ran")

        @workflow
        def flow():
            yield from Call(flaky).retry(delay="50ms")
            yield from Start(child)
            yield from Sleep("1m")
    """)
    done = site("run", "flow")
    assert (done.code, "the child ran" in done.out, "is waiting until" in done.out) == (
        3,
        True,
        True,
    )


def test_text_cannot_control_the_terminal(site):
    site.workflow(r"""
        @workflow
        def flow():
            evil = "\x1b[2J\r[bold]x[/bold]\u202e"
            yield from Say(Card(evil, sections=[Section(code=evil)], diff=evil))
            yield from Call(str).named(evil)
            raise ValueError(evil)
    """)
    printed = site("run", "flow").text
    printed += site("show", site("runs", "--json").json[0]["id"]).text
    assert printed.count(r"\x1b[2J\r[bold]x[/bold]\u202e") == 6
    assert "\x1b" not in printed


def test_init_writes_settings_and_a_workflow_that_runs_and_overwrites_nothing(site, own_home):
    del site.env["NODBOT_CONFIG"]
    config = own_home / ".config" / "nodbot" / "nodbot.toml"
    assert str(config) in site("init").out
    question = site("run", "hello", "Mei", "--json").json["question"]
    assert "GB are free" in site("approve", question["id"]).out
    config.write_text("# mine")
    assert (site("init").code, config.read_text()) == (0, "# mine")


def test_a_failure_names_the_line_in_the_users_own_file(site):
    site.workflow("""
        import json

        def load():
            return json.loads("{")

        @workflow
        def flow():
            yield from Call(load)
    """)
    assert site("run", "flow", "--json").json["error"].endswith("(flow.py:6)")


def test_help_explains_a_command_and_cuts_no_summary_short(site):
    assert site("help", "worker").out == site("worker", "--help").out
    assert "...\n" not in site("--help").out.partition("Commands:")[2]


def test_help_gives_the_default_of_a_value_but_not_of_a_switch(site):
    site.workflow(DEPLOY.replace('env: str = "dev"', 'env: str = "dev", wait: bool = True'))
    said = site("help", "deploy").out
    assert ("[--no-wait]" in said, "ENV: dev" in said, "WAIT" in said) == (True, True, False)


def test_a_list_of_runs_marks_a_command_that_it_cuts(site):
    site.workflow(DEPLOY)
    site("deploy", "x" * 60)
    assert site("runs").out.count("xxx…") == 2

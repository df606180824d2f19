"""docs/limits.md gives the constants' values, and each of its limits is tried."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from nodbot import (
    cards,
    durations,
    inputs,
    loader,
    nesting,
    programs,
    prompts,
    receiving,
    settingsfile,
    steps,
)
from nodbot.cluster import copies
from nodbot.models import asking, exchange
from nodbot.prompts import sandbox
from nodbot.replay import questions, values
from nodbot.runtime import engine, hosting, judge, scheduler, session
from nodbot.store import memory
from nodbot.tools import diffs, linters, patterns, rules, shell, workspace
from nodbot.tools.browsing import addresses, fetching
from nodbot.tools.contracts import expressions
from nodbot.tools.contracts import format as contract_format
from nodbot.tools.contracts.actions import services
from nodbot.tools.documents import nodes
from nodbot.tools.dumps import folders, unpacking
from nodbot.tools.dumps import reading as dump_reading
from nodbot.tools.forges import api as forge_api
from nodbot.tools.forges.github import files as github_files
from nodbot.tools.forges.gitlab import files as gitlab_files
from nodbot.tools.logs import opening, records, sources, templates
from nodbot.tools.logs import reading as log_reading
from nodbot_handlers import handover, holding, pasting, requests, router
from nodbot_handlers.mcp import dialogues, replying, stdio
from nodbot_handlers.notify import group, smtp, webhook
from nodbot_handlers.schedules import cron
from nodbot_handlers.slack import api as slack_api
from nodbot_handlers.web import hooks, strangers, visits
from nodbot_handlers.wecom import pace
from nodbot_handlers.wecom import sending as wecom_sending
from nodbot_handlers.wecom.app import api as wecom_api
from nodbot_handlers.wecom.robot import frames
from tests.limits import capped

ROOT, MB = Path(__file__).parents[2], 2**20
UNITS = {"KB": 2**10, "MB": MB, "GB": 2**30, "minutes": 60, "": 1}


class Case(NamedTuple):
    """A function of `cases.py`, and a pattern for all that it yields."""

    name: str
    said: str


class Row(NamedTuple):
    """`tried` is a case, or the test elsewhere that has the fake which it takes."""

    figures: list
    tried: Case | str


def built_in(file, name):
    """A built-in workflow's module has no name to import it by."""
    source = (ROOT / "workflows" / file).read_text("utf-8")
    line = next(part for part in ast.parse(source).body if name in ast.unparse(part))
    exec(ast.unparse(line), names := {"workspace": workspace})
    return names[name]


ROWS = {
    "A command in chat": Row([router.LONGEST], Case("command", "at most 25,000 characters")),
    "An answer, with its comment": Row(
        [judge.LONGEST], Case("answer", "at most 20,000 characters")
    ),
    "A file from Slack, or those of one message on the pages": Row(
        [requests.LARGEST_UPLOAD_MB * MB],
        "slack/test_commands.py::test_large_file_is_refused_before_it_is_downloaded",
    ),
    "Files in one message on the pages": Row(
        [visits.MOST_FILES], Case("uploads", "Maximum number of files is 20")
    ),
    "A file from WeCom": Row(
        [frames.LARGEST_MB * MB, wecom_api.LARGEST_IN],
        "wecom/test_commands.py::test_a_file_that_cannot_be_had_says_why",
    ),
    "Files that wait for a command, everyone's together": Row(
        [holding.MOST_FILES, holding.ROOM],
        "test_holding.py::test_held_files_expire_and_are_limited",
    ),
    "Standard input, as the file `-`": Row(
        [pasting.LARGEST_PIPED], Case("standard_input", "Save it as a file")
    ),
    "An HTTP body or a hook's": Row([hooks.LARGEST], Case("body", "^413 ")),
    "The time that it takes to arrive": Row(
        [hooks.READ_WITHIN, visits.UPLOAD_WITHIN],
        "web/test_server.py::test_a_body_that_never_ends_is_refused",
    ),
    "A laptop's question": Row(
        [handover.MOST_FILES, handover.LARGEST_MB * MB],
        "laptop/test_relay.py::test_a_malformed_question_is_refused_and_leaves_nothing",
    ),
    "A message from an MCP host": Row([stdio.LARGEST], Case("mcp_message", "^413 |more than 4 MB")),
    "A task for an MCP host, or its value": Row(
        [*{hosting.LONGEST_TASK, hosting.LONGEST_VALUE}],
        Case("mcp_task", "the limit is 400,000 characters"),
    ),
    "Runs that one person or hook starts": Row(
        [engine.MOST_STARTS, engine.WITHIN], Case("starts", "has started 5 runs in 10 minutes")
    ),
    "Runs that take steps at once in `serve`": Row([scheduler.RUNNERS], Case("at_once", "^32$")),
    "Wrong tokens from one address": Row(
        [strangers.FREE_GUESSES],
        "web/test_guard.py::test_guessing_slows_short_tokens_from_that_address_alone",
    ),
    "Messages to one WeCom chat or member": Row(
        [*(most for _, most, _ in pace.WINDOWS)],
        "wecom/test_delivery.py::test_a_flood_stops_under_the_limit_and_replies_still_get_through",
    ),
    "Messages to a WeCom group webhook": Row(
        [group.MOST], "notify/test_group.py::test_the_rate_limit_is_kept_across_processes"
    ),
    "The settings, `.env` or `ca_file`": Row(
        [settingsfile.LARGEST], Case("settings", "is larger than 1 MB")
    ),
    "Nesting in settings, rules, contracts and their targets": Row(
        [nesting.DEEPEST_IN_FILE], Case("nesting_in_files", "nested more than 50 deep")
    ),
    "Values in YAML, with its aliases written out": Row(
        [nodes.MOST_VALUES], Case("aliases", "more than 200,000 values")
    ),
    "A Python file among the workflows": Row(
        [loader.LARGEST], Case("workflow_file", "is larger than 1 MB")
    ),
    "A cron line": Row([cron.LONGEST], Case("cron", "longer than 1000 characters")),
    "A prompt template": Row([prompts.LARGEST], Case("prompt_template", "larger than 256 KB")),
    "Rendering one": Row([sandbox.MOST, sandbox.STEP], Case("rendering", "loops too long")),
    "A file of rules": Row([rules.LARGEST], Case("rules_file", "larger than 256 KB")),
    "A repository's `.nodbot.toml`": Row(
        [rules.LARGEST_OWN], Case("own_rules", "was not used. It is larger than 64 KB")
    ),
    "Its patterns": Row(
        [patterns.LONGEST, rules.OWN_SECONDS],
        "workflows/test_review_rules.py::test_a_broken_or_endless_file_is_reported_and_the_review_goes_on",
    ),
    "A contract, or a value in it": Row(
        [*{nodes.LARGEST // 4, expressions.LONGEST}], Case("contract", "larger than 256 KB")
    ),
    "A contract template": Row(
        [contract_format.MOST_STEPS, expressions.MOST_WORDS],
        Case("contract_steps", "at most 100 items|may have 100 words"),
    ),
    "A file that a contract changes": Row([nodes.LARGEST], Case("target_file", "larger than 1 MB")),
    "Steps in a run, with each `Say` and each member of a `Parallel`": Row(
        [steps.MOST_STEPS], Case("steps", "can take at most (50,000|30) steps")
    ),
    "Messages from a run, where a `key` counts once": Row(
        [steps.MOST_MESSAGES], Case("messages", "can send at most 10 messages")
    ),
    "Attempts in `.retry()`": Row(
        [steps.MOST_ATTEMPTS],
        "runtime/test_steps.py::test_a_misused_step_is_explained_with_its_line",
    ),
    "A length of time": Row(
        [durations.MOST_YEARS],
        "runtime/test_steps.py::test_a_misused_step_is_explained_with_its_line",
    ),
    "An argument, a step's result or a run's": Row(
        [values.LARGEST], Case("value", "it is 33 MB, and the limit is 32 MB")
    ),
    "Nesting in those, in a step's arguments and in an API body": Row(
        [nesting.DEEPEST], Case("nesting_in_values", "nested more than 100 deep")
    ),
    "A run's results and cards together": Row(
        [session.LARGEST], Case("journal", "a run can hold at most")
    ),
    "A card": Row(
        [cards.LARGEST, cards.MOST_PARTS],
        Case("card", "a card can have at most 32 MB of text, and 1,000"),
    ),
    "A question": Row(
        [questions.MOST_OPTIONS, questions.MOST_FIELDS],
        Case("question", "at most 100 options or 50 fields"),
    ),
    "A value in `ctx.memory`": Row(
        [memory.LARGEST, nesting.DEEPEST], Case("memory", "at most 1 MB")
    ),
    "`File.read_text` and `read_bytes`": Row(
        [inputs.LARGEST_READ], Case("whole_file", "larger than 256 MB")
    ),
    "A file that goes with a run to a cluster's workers": Row(
        [copies.LARGEST],
        "cluster/test_copies.py::test_a_worker_that_lacks_a_path_names_itself_and_the_fix",
    ),
    "Output of a linter, a command or a model's program": Row(
        [programs.MOST_OUTPUT], Case("program", "printed more than 4 MB")
    ),
    "A prompt, with its data": Row(
        [asking.LARGEST_PROMPT], Case("prompt", "The prompt is larger than 16 MB")
    ),
    "A model's reply": Row([exchange.LARGEST], Case("model_reply", "larger than 8 MB")),
    "A forge's reply": Row(
        [forge_api.Api.read.__kwdefaults__["most"]],
        Case("forge_reply", "larger than 30 MB|was not the forge's"),
    ),
    "A forge's list": Row([forge_api.MOST_PAGES], Case("forge_pages", "does not come to an end")),
    "A service's reply to a contract": Row(
        [services.LARGEST], "tools/test_actions.py::test_a_reply_must_be_json_of_bounded_size"
    ),
    "Any other HTTP reply": Row([receiving.LARGEST], Case("any_reply", "larger than 64 MB")),
    "The time that any reply's body takes to arrive": Row(
        [receiving.SLOWEST], "test_network.py::test_a_reply_that_only_drips_is_given_up"
    ),
    "A diff": Row([diffs.LARGEST], Case("diff", "larger than 10 MB")),
    "Its files and lines": Row(
        [diffs.MOST_FILES, diffs.MOST_LINES],
        Case("diff_parts", "more than 20,000 files or 1,000,000 lines"),
    ),
    "Files whose lines a forge leaves out": Row(
        [*{github_files.DOWNLOADS, gitlab_files.DOWNLOADS}],
        "tools/test_github.py::test_a_change_with_no_patch_and_no_counts_is_rebuilt_or_listed",
    ),
    "Files for a linter": Row(
        [linters.MOST_FILES, linters.LARGEST], Case("linter_files", "was not given (300|big)")
    ),
    "Unpacked from one log": Row(
        [opening.LEAST, opening.RATIO, opening.MOST],
        "logs/test_opening.py::test_unpacking_is_bounded_in_size_number_and_depth",
    ),
    "Unpacked from dumps": Row([unpacking.MOST], Case("dump_archive", "was cut after")),
    "Archives": Row(
        [opening.MOST_MEMBERS, opening.DEEPEST],
        "logs/test_opening.py::test_unpacking_is_bounded_in_size_number_and_depth",
    ),
    "Log files that are read": Row(
        [sources.MOST_FILES],
        "logs/test_opening.py::test_a_folder_gives_each_ordinary_file_once_and_a_word_on_the_rest",
    ),
    "Files in a folder": Row(
        [sources.MOST_LISTED, folders.MOST_FILES], Case("folder", "has more than 3 files")
    ),
    "A log's line": Row(
        [records.LONGEST_LINE],
        "tools/logs/test_mining.py::test_a_huge_line_is_cut_and_the_next_is_still_read",
    ),
    "A log's stack trace": Row(
        [records.ENDS],
        "tools/logs/test_traces.py::test_an_endless_trace_keeps_its_root_cause_and_says_that_it_was_cut",
    ),
    "A log's distinct templates and traces": Row(
        [templates.MOST, log_reading.TRACES],
        "tools/logs/test_mining.py::test_noise_fills_the_room_for_templates_but_not_that_for_errors",
    ),
    "A debugger's text": Row(
        [dump_reading.LARGEST_TEXT], Case("dump_text", "more than 8 MB of text")
    ),
    "Its folder": Row(
        [workspace.Workspace.limit],
        "tools/test_untrusted.py::test_the_folder_has_a_limit_and_a_full_one_can_be_tidied",
    ),
    "A file for its file tools": Row(
        [workspace.LARGEST_FILE], Case("agent_file", "larger than 10 MB")
    ),
    "A command": Row([shell.LONGEST], Case("agent_command", "1 to 3000 characters")),
    "An address": Row([addresses.LONGEST], Case("agent_address", "at most 2,000 characters")),
    "A page": Row(
        [fetching.LARGEST, fetching.SECONDS],
        "tools/test_untrusted.py::test_a_page_is_bounded_and_must_be_text",
    ),
    "Redirects": Row(
        [built_in("agent/acting.py", "MOST_REDIRECTS")],
        "agent/test_tools.py::test_each_site_is_asked_about_once_and_a_redirect_before_it_is_followed",
    ),
    "Files that it delivers": Row(
        [built_in("agent/desk.py", "MOST_FILES"), built_in("agent/desk.py", "MOST_BYTES")],
        "agent/test_tools.py::test_only_so_many_files_are_sent_and_they_go_with_the_run",
    ),
    "A file to Slack, or a download from the pages": Row(
        [*{slack_api.LARGEST, requests.LARGEST_UPLOAD_MB * MB}],
        Case("outgoing_file", "^10240 MB, and 0 read$"),
    ),
    "A file to WeCom": Row(
        [*{wecom_sending.LARGEST_MB * MB, group.LARGEST_FILE}],
        "wecom/test_delivery.py::test_a_file_that_wecom_would_refuse_is_named",
    ),
    "A notice's files together": Row(
        [webhook.MOST_FILES, smtp.MOST_FILES],
        "notify/test_webhook.py::test_files_past_the_limit_or_gone_are_named_and_text_is_masked",
    ),
    "A notice's text": Row(
        [webhook.LONGEST_TEXT, smtp.LONGEST_TEXT, group.LONGEST_TEXT],
        "notify/test_webhook.py::test_a_huge_card_goes_whole_as_a_file",
    ),
    "A card in an MCP host's dialogue": Row(
        [dialogues.LONGEST], Case("dialogue", "^dialogues: 1 of 2$")
    ),
    "Messages, a card or a result in one MCP reply": Row(
        [replying.LONGEST],
        "mcp/test_tools.py::test_what_is_said_reaches_the_agent_once_whole_and_bounded",
    ),
}
CASES = [row.tried for row in ROWS.values() if isinstance(row.tried, Case)]


def test_the_table_has_each_limit_as_the_code_has_it():
    table = (ROOT / "docs/limits.md").read_text("utf-8").partition("\n## ")[0]
    stated = [
        (what, [int(n.replace(",", "")) * UNITS[unit] for n, unit in figures(limit)])
        for what, limit in re.findall(r"^\| ([^*|][^|]*) \| ([^|]+) \|", table, re.M)[1:]
    ]
    assert stated == [(what, row.figures) for what, row in ROWS.items()]


def figures(text):
    return re.findall(r"(\d+(?:,\d{3})*) ?(KB|MB|GB|minutes|)", text)


def test_the_tests_that_are_pointed_to_exist():
    for file, name in (r.tried.split("::") for r in ROWS.values() if isinstance(r.tried, str)):
        assert f"def {name}(" in (ROOT / "tests" / file).read_text("utf-8"), name


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_past_a_limit_comes_a_clear_refusal_within_the_caps(case, tmp_path):
    said = capped.run(case.name, tmp_path)
    assert said and [text for text in said if not re.search(case.said, text)] == []


def test_the_cap_stops_a_case_that_takes_too_much_memory(tmp_path):
    with pytest.raises(AssertionError, match="MemoryError"):
        capped.run("greedy", tmp_path)

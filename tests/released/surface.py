"""Lists what programs may rely on. `python -m tests.released.surface` adds to the snapshot."""

import argparse
import ast
import dataclasses
import inspect
import json
import os
import re
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import typer

import nodbot
import nodbot.agent
import nodbot.testing
import nodbot_handlers
from nodbot import arguments, bundled, context, prompts
from nodbot.cluster.postgres import tables
from nodbot.definition import COMMANDS, FLAGS, Workflow
from nodbot.prompts.heading import heading
from nodbot.replay import history, report
from nodbot.settings import Settings
from nodbot.tools import rules
from nodbot.tools.box import Toolbox
from nodbot.tools.contracts import actions, audit, checking, commands
from nodbot.tools.contracts.format import TOOLS
from nodbot_handlers import cli, handover, platforms, replies, serve, words
from nodbot_handlers.cli import checkup, init, migrate, output, schedules
from nodbot_handlers.cli import commands as command_line
from nodbot_handlers.cli import prompts as prompts_command
from nodbot_handlers.cli.evaluation import cases, showing
from nodbot_handlers.mcp import replying, tools
from nodbot_handlers.notify import notices, webhook
from nodbot_handlers.router import Router
from nodbot_handlers.web import api, metrics
from tests.released.shapes import REQUIRED, default, of_schema, of_type, signature, source, written

SNAPSHOT = Path(__file__).with_name("surface.txt")
COMMAND = "python -m tests.released.surface"
MODULES = (nodbot, nodbot.testing, nodbot.agent)
# What `Context` hands out, which `__all__` does not name.
PARTS = (context.Run, context.Model, context.Memory, context.Runs)
# The engine's side of public classes. The manual names none of them.
PRIVATE = {
    "checker", "checker_takes_arguments", "kind", "location", "raises", "resolve", "retries",
    "futile", "has_default", "takes_upload", "time_limit", "tool_name",
}  # fmt: skip
HANDED_OUT = (nodbot.Context, nodbot.testing.Run)  # nobody makes one
BUILT_BY_HAND = {
    "json run": [report.report],
    "json run.question": [report._question],
    "json run.steps[]": [report._step],
    "json record": [audit.document],
    "json init": [init.run],
    "json migrate": [migrate.run],
    "json schedules": [schedules._print_times],
    "json prompts": [prompts_command._described, prompts_command._show, prompts_command._copy],
    "json eval": [showing.report],
    "json eval.contenders[]": [showing._contender],
    "json eval.contenders[].cases[]": [showing._verdict],
    "json eval share": [showing._share],
    "json eval fault": [showing._fault],
    "webhook body": [webhook._payload],
    "webhook body.data.question": [webhook._question],
    "webhook header": [webhook._signed],
}
GIVEN = {
    "setting ": Settings,
    "api start": api._Start,
    "api answer": api._Answer,
    "api runs": api._Filters,
    "file rules": rules._OwnFile,
    "file rules.rules[]": rules.Rule,
    "file labels": cases.Labels,
    "laptop question": handover.Handover,
    "laptop standing": handover.Standing,
}
EVERY_ROUTE = f"""
[slack]
bot_token = "xoxb-1"
signing_secret = "signing-secret"
[wecom.app]
corp_id = "corp"
agent_id = 1
secret = "app-secret"
token = "callback-token"
aes_key = "{"a" * 43}"
"""


def _caught_as(name, cls):
    """Python's own bases share a line, since one more changes what `except Exception` swallows."""
    bases = cls.__mro__[1:-1]
    yield f"{name} ({', '.join(b.__name__ for b in bases if b.__module__ == 'builtins')})"
    public = {word for module in MODULES for word in module.__all__}
    yield from (f"{name} is {base.__name__}" for base in bases if base.__name__ in public)


def _members(name, cls):
    fields = {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    ours = [base for base in cls.__mro__ if base.__module__.startswith("nodbot")]
    fields |= {field for base in ours for field in inspect.get_annotations(base)}
    if issubclass(cls, BaseException):
        fields |= set(vars(cls("")))
        yield from _caught_as(name, cls)
    for member in {m for base in ours for m in vars(base)} | fields:
        found = inspect.getattr_static(cls, member, None)
        if not member.startswith("_") and member not in PRIVATE:
            whole = f"{name}.{member}"
            yield from signature(whole, found) if inspect.isfunction(found) else [whole]


def python():
    for module in MODULES:
        for word in module.__all__:
            name, found = f"python {module.__name__}.{word}", getattr(module, word)
            found = found.fn if isinstance(found, Workflow) else found
            made = getattr(found, "__init__", None) if inspect.isclass(found) else found
            ours = inspect.isfunction(made) and made.__module__.startswith("nodbot")
            yield from signature(name, made) if ours and found not in HANDED_OUT else [name]
            if inspect.isclass(found) and not get_origin(found):
                yield from _members(name, found)
    for part in PARTS:
        yield from _members(f"python ctx.{part.__name__.lower()}", part)
    for cls in (nodbot.testing.Harness, nodbot.testing.Run):
        own = re.findall(r"self\.([a-z]\w*)(?=[:,]| =)", inspect.getsource(cls.__init__))
        yield from (f"python nodbot.testing.{cls.__name__}.{name}" for name in own)
    yield from signature("python ctx.tools.http", Toolbox.http)


def _commands(name, command):
    yield name
    for number, p in enumerate(command.params, 1):
        flags = [flag for flag in (*p.opts, *p.secondary_opts) if flag.startswith("-")]
        yield from (f"{name} {word}{REQUIRED * p.required}" for word in flags or [f"#{number}"])
        yield from (f"{name} {word}" for word in re.findall("[a-z]+", p.metavar or "") if not flags)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


def terminal():
    yield from _commands("command nodbot", typer.main.get_command(command_line.cli))
    anywhere = re.findall(r'"(--\w+)"', inspect.getsource(cli._take_options))
    yield from (f"command nodbot {flag}" for flag in anywhere)
    yield from (f"reserved {name}" for name in (*COMMANDS, *(f"--{flag}" for flag in FLAGS)))
    codes = {name: code for name, code in vars(output).items() if type(code) is int}
    yield from (f"exit {code} {name.lower()}" for name, code in codes.items() if name.isupper())
    for package in (nodbot, nodbot_handlers):
        for path in Path(package.__file__).parent.rglob("*.py"):
            read = re.findall(r'environ(?:\.get\(|\[)"(NODBOT_\w+)"', path.read_text("utf-8"))
            yield from (f"environment {name}" for name in read)


def formats():
    for path, model in GIVEN.items():
        yield from (line.replace(" .", " ", 1) for line in of_type(path, model, given=True))
    for path, functions in BUILT_BY_HAND.items():
        lines = (line for function in functions for line in written(path, source(function)))
        yield from (line for line in lines if not line.endswith(".NAME"))
    yield from (f"json run.status: {json.dumps(status)}" for status in replies.STATUSES)
    yield from of_type("json doctor", checkup.Diagnosis)
    yield from of_type("webhook body.type", notices.Event)
    yield from of_type("webhook body.data.card.sections[]", nodbot.Section)
    yield from of_type("webhook body.data.card.buttons[]", nodbot.Button)
    yield from (f"mcp reply.{name}" for name in (*replying._ALWAYS, *replying._ORDER))
    for name in prompts.names():
        variables = heading(prompts.built_in(name).source).variables
        yield from (f"prompt {name} {variable}".strip() for variable in ("", *variables))
    ids = re.findall(r"- id: (\S+)", (bundled.DATA / "rules/checks.yaml").read_text("utf-8"))
    yield from (f"rule {id}" for id in ids)
    for call in ast.walk(source(metrics)):
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "_family":
            name, kind, _, samples = call.args
            labels = sorted(line.partition(".")[2] for line in written("", samples))
            yield f"metric nodbot_{name.value}{{{','.join(labels)}}} {kind.value}"


def contracts():
    for path in bundled.CONTRACTS.glob("*.schema.json"):
        yield from of_schema(f"contract {path.name.split('.')[0]}", json.loads(path.read_bytes()))
    for name, result in TOOLS.items():
        tool, path = actions.find(None, name), f"contract tool {name}"
        for line in of_type("", tool.arguments, given=True):  # a template cannot give all of them
            yield from [path + line] * (re.match(r"\.?(\w*)", line)[1] not in tool.inherited)
        yield from (f"contract result {name}.{field}" for field in result)
    yield from (f"contract value run.{name}" for name in checking.RUN)
    yield from (f"contract result diff.{name}" for name in checking.DIFF)
    yield from (f"contract result confirm.{name}" for name in checking.CONFIRM)
    yield from of_type("result contract", commands._runbook().Result)


def stored():
    """A table is one line, since a database that exists does not gain a column by itself."""
    yield f"stored format {history.FORMAT}"
    yield from (f"stored entry {name[4:]}" for name in vars(history.History) if name[:4] == "_on_")
    for kind, parts in {"table": tables._TABLES, "index": tables._INDEXES}.items():
        yield from (f"postgres {tables.VERSION} {kind} {' '.join(sql.split())}" for sql in parts)


def _workflow(workflow):
    name = f"workflow {workflow.name}"
    yield f"{name} ({'open' if workflow.open else 'closed'})"
    needed = arguments.schema(workflow).get("required", ())
    for number, p in enumerate(workflow.parameters, 1):
        place = "" if p.keyword_only else f"#{number}:"
        unset = "" if p.default is inspect.Parameter.empty else default(p.default)
        yield f"{name} {place}{p.name}{REQUIRED if p.name in needed else unset}"
        # The fields of a `Repo` or a `File` are no part of what is typed.
        for line in of_type("", p.type, given=True):
            yield from [f"{name} {p.name}{line}"] if "." not in line.partition(":")[0] else ()
    returned = get_args(get_type_hints(workflow.fn)["return"])[-1]
    yield from of_type(f"result {workflow.name}", returned)


def served(app):
    setup, router = app.setup(), Router(app)
    yield from (f"chat {name}" for name in router.command_names)
    yield from (f"chat {word} = {meaning}" for word, meaning in words.ALIASES.items())
    for workflow in setup.workflows.commands():
        yield from _workflow(workflow)
    for tool in tools.listed(setup, setup.access.operator()):
        yield f"mcp {tool.name}"  # a workflow's tool has its parameters
        yield from of_schema(f"mcp {tool.name}", tool.name in tools.FOR_RUNS and tool.schema)
    for route in serve._routes(app, router, platforms.configured(app).values()):
        methods = (getattr(route, "methods", None) or {"GET"}) - {"HEAD"}
        if not route.path.startswith("/static/"):
            yield from (f"route {route.path} {method}" for method in methods)


def surface(folder):
    """NODBOT_STATE must not be set."""
    (config := folder / "nodbot.toml").write_text(f'state = "state"\n{EVERY_ROUTE}')
    with closing((app := platforms.make_app(config, print)).store):
        lines = {*python(), *terminal(), *formats(), *contracts(), *stored(), *served(app)}
    return lines - {line.partition(": ")[0] for line in lines if ": " in line}  # said already


def promised():
    return set(SNAPSHOT.read_text("utf-8").splitlines())


def _owner(line):
    return re.sub(r"[ .][^ .]*$", "", line.removesuffix(REQUIRED))


def broken(before, now):
    """What has gone, and what is new but makes something fail that worked."""
    known = {re.split(r" = | \(|: ", line)[0] for line in before}
    known |= set(map(_owner, known))
    demands = {line for line in now - before if line.endswith(REQUIRED) and _owner(line) in known}
    demands |= {line for line in now - before if line.startswith(("reserved ", "postgres "))}
    return sorted([*(f"- {line}" for line in before - now), *(f"+ {line}" for line in demands)])


def complaint(before, now):
    if lines := broken(before, now):
        advice = "This breaks a promise: people rely on these. Keep the old beside the new."
    elif lines := sorted(f"+ {line}" for line in now - before):
        advice = f"These are new, and will be public for ever. If that is meant, run: {COMMAND}"
    return "\n".join([advice, *lines]) if lines else ""


def main(given=None):
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    parser.add_argument("--break-promises", action="store_true", help="drop and change lines too")
    options = parser.parse_args(given)
    os.environ.pop("NODBOT_STATE", None)
    with tempfile.TemporaryDirectory() as name:
        before, now = promised(), surface(Path(name))
    if broken(before, now) and not options.break_promises:
        sys.exit(f"{complaint(before, now)}\nIf these were never released, add --break-promises.")
    SNAPSHOT.write_bytes("".join(f"{line}\n" for line in sorted(now)).encode())
    print(f"{SNAPSHOT.name}: {len(now - before)} lines added, {len(before - now)} removed.")


if __name__ == "__main__":
    main()

"""A bounded task for a model: so many turns, tools that only read, and a typed result."""

import json
from typing import Any

from pydantic import BaseModel, JsonValue

from nodbot import Blocked, Call, Context, Flow, Prompt, StepFailed
from nodbot.tools import prompt_text, t
from nodbot.tools.contracts import reading, rules, using
from nodbot.tools.contracts.actions import failures
from nodbot.tools.contracts.format import ModelStep
from nodbot.tools.contracts.opening import Contract

FINISH = "finish"


class Turn(BaseModel):
    """One call of a tool."""

    tool: str  # any name fits, so that a wrong one is seen, and not sent back to be mended
    arguments: dict[str, JsonValue] = {}


def delegate(
    ctx: Context, contract: Contract, step: ModelStep, data: dict[str, Any], real: dict[str, Any]
) -> Flow[Any]:
    """`real` is `data` for the tools, with files as their real paths."""
    task, calls = step.model, list[dict[str, Any]]()
    offered = {name: contract.tools[name] for name in task.tools}
    schemas = {name: (tool.schema or {}).get("properties", {}) for name, tool in offered.items()}
    tools = [
        _json({"tool": name, "about": tool.about, "arguments": _without(schemas[name], data)})
        for name, tool in offered.items()
        if not rules.objection(contract.rules, name)
    ]
    returns = _json({name: param.model_dump() for name, param in task.returns.items()})
    room = (ctx.model.context if ctx.model else 8192) // task.max_turns
    for left in range(task.max_turns, 0, -1):
        text = prompt_text("contract", task=task.task, tools=tools, returns=returns, turns=left)
        seen = {"data": data, "calls": calls}
        turn = yield from Prompt(text, Turn, data=seen, name=step.id, fresh=True)
        name, told = turn.tool.strip(), ""
        if name.casefold() == FINISH:
            try:
                return _result(step, turn.arguments)
            except reading.Misfit as error:
                told = f"Refused: {error}"
        elif name not in offered or rules.objection(contract.rules, name):
            why = rules.objection(contract.rules, name[:60]) or t(
                "contract.not_offered", name=name[:60]
            )
            raise Blocked(t("contract.model_blocked", step=step.id, why=why, run=ctx.run.id))
        elif left > 1:
            pinned = {key: value for key, value in real.items() if key in schemas[name]}
            use = using.Use(ctx, step.id, name, turn.arguments | pinned, None)
            told = yield from _call(contract, use, list(pinned))
        cut = told if len(told) <= room else f"{told[:room]}… (cut short: ask for a smaller part)"
        calls = [*calls, {"tool": name, "arguments": turn.arguments, "result": cut}]
    yield from Call(using.give_up, ctx, t("contract.out_of_turns", count=task.max_turns)).named(
        step.id
    )
    return (yield from delegate(ctx, contract, step, data, real))


def _call(contract: Contract, use: using.Use, pinned: list[str]) -> Flow[str]:
    call = Call(use.read_for_model, pinned).named(f"{use.step}: {use.tool}")
    try:
        return _json((yield from using.under(contract.rules, call)))
    except StepFailed as failure:
        if failure.type in failures.BLOCKS or failures.kind(failure.type) == "network":
            raise
        return f"Failed: {failure.message}"


def _result(step: ModelStep, given: dict[str, Any]) -> dict[str, Any]:
    result = {}
    for name, param in step.model.returns.items():
        try:
            if param.required and name not in given:
                raise reading.Misfit("it is missing.")
            result[name] = reading.fit(param, given.get(name, param.default))
        except reading.Misfit as error:
            raise reading.Misfit(f"{name}: {error}") from None
    return result


def _without(schema: dict[str, Any], pinned: dict[str, Any]) -> dict[str, Any]:
    return {name: field for name, field in schema.items() if name not in pinned}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

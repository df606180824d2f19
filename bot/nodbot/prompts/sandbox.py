"""Jinja's sandbox, with a bound on the work of one rendering.

It stops a template that was written wrongly. One that is meant to do harm can still take memory,
with `center(10000000000)` say; but whoever can write a template can write a workflow too.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from nodbot.i18n import t

# Work is counted in characters. A turn of a loop, or a call, counts as STEP of them.
MOST, STEP = 4 * 2**20, 100
_LEFT = "work left"  # no template can spell this name


class Runaway(Exception):
    pass


def _spend(context: Context, work: int) -> None:
    context[_LEFT][0] -= work
    if context[_LEFT][0] < 0:
        raise Runaway(t("prompts.runaway"))


def _size(value: object) -> int:
    if isinstance(value, int):
        return value.bit_length()
    return len(value) if isinstance(value, str | list | tuple) else 1


@pass_context
def _sized(context: Context, value: object) -> object:
    _spend(context, _size(value))
    return value


@pass_context
def _stepped(context: Context, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        _spend(context, STEP)
        yield item


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "+"])

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        work = _size(left) + _size(right)
        for one, times in ((left, right), (right, left)):
            if operator == "*" and isinstance(one, str | list | tuple) and isinstance(times, int):
                work += len(one) * max(times, 0)
        if operator == "**" and isinstance(right, int):
            work += _size(left) * max(right, 0)
        _spend(context, work)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _spend(context, STEP)
        return _sized(context, super().call(context, function, *args, **kwargs))


class _Metered(NodeTransformer):
    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_stepped", node.iter)
        elif isinstance(node, nodes.Output):
            node.nodes = [_through("_sized", part) for part in node.nodes]
        elif isinstance(node, nodes.Assign):
            node.node = _through("_sized", node.node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


ENVIRONMENT = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
ENVIRONMENT.filters |= {"_sized": _sized, "_stepped": _stepped}


@lru_cache(64)
def _compiled(source: str) -> Template:
    tree = _Metered().visit(ENVIRONMENT.parse(source))
    return ENVIRONMENT.from_string(tree.set_environment(ENVIRONMENT))


def render(source: str, values: Mapping[str, object]) -> str:
    allowed = MOST + STEP * sum(map(_size, values.values()))
    return _compiled(source).render({**values, _LEFT: [allowed]})

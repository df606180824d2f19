"""Which tools may run and how often, and how an instance tightens that."""

from collections.abc import Iterator, Sequence

from nodbot.i18n import t
from nodbot.tools.contracts.format import SHELL, ModelStep, Rule, Rules, Template, ToolStep
from nodbot.tools.contracts.reading import Mistake

KINDS = ("network", "conflict", "refused", "failed")
_PREVIEWS = 3


def _among(tool: str, names: Sequence[str]) -> bool:
    return tool in names or (SHELL in names and tool.startswith(f"{SHELL}."))


def objection(layers: Sequence[Rules], tool: str) -> str:
    """Why the tool must not run, if it must not."""
    if any(_among(tool, rules.forbidden_tools) for rules in layers):
        return t("contract.forbidden", name=tool)
    if any(r.allowed_tools is not None and not _among(tool, r.allowed_tools) for r in layers):
        return t("contract.not_allowed", name=tool)
    return ""


def _rule(rules: Rules, kind: str) -> Rule:
    return getattr(rules.retry_policy, kind, None) or Rule.model_validate({})


def attempts(layers: Sequence[Rules], kind: str) -> int:
    own = _rule(layers[0], kind).max_attempts or (_PREVIEWS if kind == "conflict" else 1)
    return min(_rule(rules, kind).max_attempts or own for rules in layers)


def blocks(layers: Sequence[Rules], kind: str) -> bool:
    return any(_rule(rules, kind).action == "block" for rules in layers)


def loosened(template: Rules, instance: Rules) -> Iterator[Mistake]:
    """Both always apply, so nothing could be loosened. But whoever tries should be told."""
    for number, tool in enumerate(instance.allowed_tools or ()):
        if objection([template], tool):
            yield Mistake(["allowedTools", number], t("contract.loosens_tools", name=tool))
    for kind in KINDS:
        own, most = _rule(instance, kind), attempts([template], kind)
        if (own.max_attempts or 0) > most:
            text = t("contract.loosens_attempts", name=kind, limit=most)
            yield Mistake(["retryPolicy", kind, "maxAttempts"], text)
        if own.action == "fail" and blocks([template], kind):
            yield Mistake(["retryPolicy", kind, "action"], t("contract.loosens_action", name=kind))


def contradictions(template: Template) -> Iterator[Mistake]:
    """Steps that the template's own rules would block."""
    for number, step in enumerate(template.steps):
        tools = step.model.tools if isinstance(step, ModelStep) else []
        for tool in [step.tool] if isinstance(step, ToolStep) else tools:
            if why := objection([template], tool):
                yield Mistake(["steps", number, "tool"], t("contract.would_block", why=why))

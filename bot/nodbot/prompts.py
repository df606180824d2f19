"""The built-in prompts: Jinja templates in `data/prompts/`."""

from functools import cache
from typing import Any

from nodbot.bundled import DATA


@cache
def _environment() -> Any:
    from jinja2 import FileSystemLoader, StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    return SandboxedEnvironment(
        loader=FileSystemLoader(DATA / "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def render(name: str, /, **values: object) -> str:
    return str(_environment().get_template(f"{name}.md").render(values)).strip()

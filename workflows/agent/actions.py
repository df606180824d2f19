"""What the model may reply: one action. Rules are not here, since a broken one costs a round."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal, Union

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, create_model

from nodbot.tools import Refused, t
from nodbot.tools.functions import Typed, typed


def _lean(schema: dict[str, Any]) -> None:
    """Every prompt carries the schema, so it goes without what tells the model nothing."""
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
        part.pop("discriminator", None)


class Shape(BaseModel):
    model_config = ConfigDict(json_schema_extra=_lean, coerce_numbers_to_str=True, defer_build=True)


class Item(Shape):
    text: str
    status: Literal["pending", "in_progress", "done"]


class Todo(Shape):
    tool: Literal["todo"]
    items: list[Item]


class Bash(Shape):
    tool: Literal["bash"]
    command: str


class WriteFile(Shape):
    tool: Literal["write_file"]
    path: str
    content: str
    append: bool = False


class ReadFile(Shape):
    tool: Literal["read_file"]
    path: str
    offset: int = 0


class EditFile(Shape):
    tool: Literal["edit_file"]
    path: str
    old: str
    new: str


class SearchFiles(Shape):
    tool: Literal["search_files"]
    pattern: str = ""
    path: str = ""


class Fetch(Shape):
    tool: Literal["fetch"]
    url: str


class WebSearch(Shape):
    tool: Literal["web_search"]
    query: str


class Series(Shape):
    name: str
    values: list[FiniteFloat]


class DrawChart(Shape):
    tool: Literal["chart"]
    path: str
    title: str
    labels: list[str]
    series: list[Series]
    kind: Literal["bar", "line"] = "bar"


class Ask(Shape):
    tool: Literal["ask"]
    question: str


class Finish(Shape):
    tool: Literal["finish"]
    answer: str
    reason: str = ""


BUILT_IN: dict[str, type[Shape]] = {
    "todo": Todo, "bash": Bash, "write_file": WriteFile, "read_file": ReadFile,
    "edit_file": EditFile, "search_files": SearchFiles, "fetch": Fetch, "web_search": WebSearch,
    "chart": DrawChart, "ask": Ask, "finish": Finish,
}  # fmt: skip


@lru_cache(maxsize=32)  # each replay would build the schema anew
def offer(search: bool, *functions: Callable[..., Any]) -> tuple[Any, dict[str, Typed]]:
    """The schema of a reply, and the user's tools by name."""
    shapes: list[Any] = [shape for shape in BUILT_IN.values() if search or shape is not WebSearch]
    own: dict[str, Typed] = {}
    for tool in map(typed, dict.fromkeys(functions)):
        if tool.name in BUILT_IN or tool.name in own or "tool" in tool.fields:
            raise Refused(t("agent.tool_clash", name=tool.name))
        own[tool.name] = tool
        fields = {"tool": (Literal[tool.name], ...), **tool.fields}
        about = inspect.getdoc(tool.fn)
        shapes.append(create_model(tool.name, __base__=Shape, __doc__=about, **fields))
    action: Any = Annotated[Union[tuple(shapes)], Field(discriminator="tool")]  # noqa: UP007
    return create_model("Reply", __base__=Shape, action=(action, ...)), own

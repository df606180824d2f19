"""Templates and instances, as they are written. Every key here is public.

`python -m nodbot.tools.contracts.format` writes the JSON Schemas in `data/contracts/` from these.
"""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    WithJsonSchema,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from nodbot.bundled import CONTRACTS
from nodbot.durations import seconds
from nodbot.i18n import sentences, series, suggestion, t

MOST_STEPS = 100
SHELL = "shell"  # in a list of tools: every configured command
# The built-in tools, each with the fields of its result.
TOOLS = {
    "file.read": ("exists", "value", "items"),
    "file.write": (),
    "http.read": ("exists", "value", "items"),
    "http.write": (),
    "http.send": ("status", "body"),
    "git.commit": ("commit",),
    "git.tag": ("tag",),
}
_NAME = r"^[^\W\d_][\w-]{0,59}$"


def fold(key: str) -> str:
    """The same for forbiddenTools, forbidden_tools and Forbidden-Tools."""
    return re.sub(r"[\s_-]", "", key).casefold()


def nearest(word: str, known: Any) -> str:
    """A sentence to follow another: the near name, or else all of them."""
    listed = t("contract.known", names=series(known) or t("common.none"))
    return suggestion(word, known) or sentences(["", listed])


def _wrong(text: str, key: str = "") -> PydanticCustomError:
    return PydanticCustomError("contract", "{text}", {"key": key, "text": text})


def _name(text: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise _wrong(t("contract.bad_name"))
    return text


def _tool(name: str) -> str:
    family, dot, rest = (name := name.strip()).partition(".")
    if ":" in name:
        return name
    return SHELL + dot + rest if family.casefold() == SHELL else name.casefold()


def _duration(value: Any) -> float:
    return seconds(value if isinstance(value, int | float) else str(value))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else [] if value is None else value


_TEXT = {"type": "string"}
Name = Annotated[str, AfterValidator(_name)]
Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Names = Annotated[list[str], BeforeValidator(_listed)]
ToolName = Annotated[
    str,
    AfterValidator(_tool),
    WithJsonSchema({"anyOf": [{"enum": [*TOOLS, SHELL]}, _TEXT | {"pattern": r"^shell\.|:"}]}),
]
Tools = Annotated[list[ToolName], BeforeValidator(_listed)]
Seconds = Annotated[
    float, Field(gt=0), BeforeValidator(_duration), WithJsonSchema({"type": ["string", "number"]})
]
Values = Annotated[dict[str, JsonValue], BeforeValidator(lambda v: {} if v is None else v)]
Type = Literal["string", "integer", "number", "boolean", "file", "any"]


class Shape(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, Shape):
            return data
        known = {fold(name): field.alias for name, field in cls.model_fields.items()}
        if not isinstance(data := {} if data is None else data, dict):
            raise _wrong(t("contract.not_mapping") + nearest("", list(known.values())))
        tidy: dict[str | None, Any] = {}
        for key, value in data.items():
            if fold(key) not in known:
                # To raise here would hide every other mistake. Pydantic reports it with this value.
                hint = nearest(key, list(known.values()))
                tidy[key] = t("contract.unknown_key", name=key[:60], hint=hint)
            elif known[fold(key)] in tidy:
                raise _wrong(t("contract.key_twice", name=key), key)
            else:
                tidy[known[fold(key)]] = value
        return tidy


class Param(Shape):
    type: Annotated[Type, Word] = "string"
    description: str = ""
    default: JsonValue = Field(default=None, description="With one, even null, it may be left out.")
    enum: list[JsonValue] = Field(default=[], description="The only values that it takes.")

    @property
    def required(self) -> bool:
        return "default" not in self.model_fields_set

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        return {k: v for k, v in self if (not self.required if k == "default" else v)}


Params = Annotated[
    dict[
        Name,
        Annotated[
            Param,
            BeforeValidator(
                lambda value: {"type": value} if isinstance(value, str) else value,
                json_schema_input_type=Type | Param,
            ),
        ],
    ],
    BeforeValidator(lambda value: {} if value is None else value),
]


class Rule(Shape):
    max_attempts: int | None = Field(default=None, ge=1, le=10, description="Tries in all.")
    action: Annotated[Literal["fail", "block"], Word] | None = Field(
        default=None, description="How the run stops when no try is left."
    )


class WrongTool(Shape):
    action: Annotated[Literal["block"], Word] = "block"


class RetryPolicy(Shape):
    network: Rule | None = Field(default=None, description="A service was not reached, or is busy.")
    conflict: Rule | None = Field(default=None, description="The value changed after its preview.")
    refused: Rule | None = Field(default=None, description="The system or a service said no.")
    failed: Rule | None = Field(default=None, description="A command, a function or git failed.")
    wrong_tool: WrongTool | None = Field(
        default=None, description="A tool is forbidden or not allowed."
    )


class Rules(Shape):
    allowed_tools: Tools | None = Field(default=None, description="No other tool may run.")
    forbidden_tools: Tools = Field(
        default=[], description="These never run. shell is every command."
    )
    retry_policy: RetryPolicy = Field(default_factory=RetryPolicy)


class Diff(Shape):
    new: JsonValue = Field(description="What the value is to become.")


class Confirm(Shape):
    question: str = ""
    approvers: Names = Field(default=[], description="People or groups. By default, the starter.")
    quorum: int = Field(default=1, ge=1)
    allow_starter: bool = True
    expires: Seconds = 7 * 86400
    remind: Seconds | None = None
    escalate_after: Seconds | None = None
    escalate_to: Names = []
    to: Names = Field(default=[], description="Channels or people who get the card too.")

    @model_validator(mode="after")
    def _both(self) -> "Confirm":
        if bool(self.escalate_after) != bool(self.escalate_to):
            raise _wrong(t("contract.escalate"))
        return self


class Task(Shape):
    task: str = Field(min_length=1, description="Fixed instructions. Values go in `with`.")
    tools: Tools = Field(default=[], description="What it may call. They must only read.")
    returns: Params = Field(min_length=1, description="The fields of its result, as in params.")
    max_turns: int = Field(default=5, ge=1, le=20)


class _Step(Shape):
    id: Name
    if_: str | bool = Field(default=True, alias="if", description="Such as: params.env == 'prod'")


class ToolStep(_Step):
    tool: ToolName
    with_: Values = Field(default={}, alias="with", description="The tool's arguments.")


class DiffStep(_Step):
    diff: Diff = Field(description="Previews a change to what the last tool step read.")


class ConfirmStep(_Step):
    confirm: Confirm = Field(description="Asks a person. The next tool step makes the change.")


class ModelStep(_Step):
    model: Task
    with_: Values = Field(
        default={}, alias="with", description="Its data, and its tools' fixed arguments."
    )


KINDS = ("tool", "diff", "confirm", "model")
AnyStep = ToolStep | DiffStep | ConfirmStep | ModelStep


def _kind(step: Any) -> str | None:
    keys = step if isinstance(step, dict) else dict(step) if isinstance(step, Shape) else ()
    found = [kind for kind in KINDS if kind in map(fold, keys)]
    return f"<{found[0]}>" if len(found) == 1 else None


Step = Annotated[
    Annotated[ToolStep, Tag("<tool>")]
    | Annotated[DiffStep, Tag("<diff>")]
    | Annotated[ConfirmStep, Tag("<confirm>")]
    | Annotated[ModelStep, Tag("<model>")],
    Discriminator(_kind),
]


class Template(Rules):
    """A nodbot contract template. Its file's name is its command."""

    description: str = Field(default="", description="The command's help.")
    params: Params = {}
    steps: list[Step] = Field(min_length=1, max_length=MOST_STEPS)


class Instance(Rules):
    """One change: a template's name and its values. Its rules can only tighten the template's."""

    template: str
    params: Values = {}


def schemas() -> dict[str, str]:
    """The text of each published schema, by its file's name."""
    found = {}
    for shape in (Template, Instance):
        schema: dict[str, Any] = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        schema |= shape.model_json_schema()
        for part in (schema, *schema["$defs"].values()):
            for field in part.get("properties", {}).values():
                field.pop("title", None)
        found[f"{shape.__name__.lower()}.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return found


if __name__ == "__main__":
    for file, text in schemas().items():
        (CONTRACTS / file).write_text(text, "utf-8")

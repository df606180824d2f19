"""What a laptop and the team's server say to each other. Each checks what the other sends.

GET     /api/laptop?to=NAME                     whose token this is, if the names are known
PUT     /api/laptop/questions/KEY               a `Handover` and then its files, as a form
DELETE  /api/laptop/questions/KEY?why=REASON    withdraws it
GET     /api/laptop/verdicts?key=KEY&wait=20    a `Standing` for each key, once there is news
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from nodbot.cards import Tone
from nodbot.i18n import t
from nodbot.replay.questions import MOST_FIELDS, MOST_OPTIONS

PATH = "/api/laptop"
LARGEST_MB, MOST_FILES, MOST_KEYS = 16, 10, 100
LONGEST_WAIT = 20.0  # well within what a proxy lets a request idle

Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[list[Name], Field(max_length=100)]
Text = Annotated[str, Field(max_length=1_000_000)]
Pairs = Annotated[list[tuple[Text, Text]], Field(max_length=1000)]
Seconds = Annotated[float, Field(ge=0, le=100 * 365 * 86400)]


class _Strict(BaseModel):
    """An unknown key is refused: it may be something that the approver was meant to see."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Option(_Strict):
    value: JsonValue
    label: Text = ""


class _Input(_Strict):
    kind: str
    options: list[_Option] = Field([], max_length=MOST_OPTIONS)
    yes: JsonValue = None
    no: JsonValue = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        given, offered = self.model_fields_set, [repr(option.value) for option in self.options]
        chooses, form = self.kind in ("choice", "many"), self.kind == "form"
        if (
            ("options" in given, bool(offered)) != (chooses, chooses)
            or ("fields" in given) != form
            or any(repr(getattr(self, word)) not in offered for word in given & {"yes", "no"})
        ):
            raise ValueError(t("laptop.bad_control"))
        return self


class _Field(_Input):
    kind: Literal["choice", "many", "text", "number", "list", "json"]
    name: Name
    label: Text
    hint: Text
    required: bool
    default: JsonValue


class _Control(_Input):
    kind: Literal["choice", "many", "text", "number", "list", "json", "form"]
    fields: list[_Field] = Field([], min_length=1, max_length=MOST_FIELDS)
    default: Text = ""


class _Section(_Strict):
    title: Text = ""
    text: Text = ""
    code: Text = ""
    tone: Tone = "plain"
    links: Pairs = []


class _File(_Strict):
    """It has no location. Its content is the form's next file."""

    name: Annotated[str, Field(max_length=1000)]


class _Card(_Strict):
    title: Text = ""
    text: Text = ""
    fields: Pairs = []
    sections: list[_Section] = Field([], max_length=1000)
    diff: str = ""
    files: list[_File] = Field([], max_length=MOST_FILES)
    footer: Text = ""
    buttons: JsonValue = Field(None, exclude=True)  # they would run commands as whoever clicks
    url: Text = ""
    tone: Tone = "plain"
    mention: Names = []


class _Shown(_Strict):
    text: Annotated[Text, Field(pattern=r"\S")]
    schema_: dict[str, JsonValue] = Field(alias="schema")
    details: _Card
    control: _Control


class _Policy(_Strict):
    approvers: Names
    quorum: int
    allow_starter: bool
    expires: Seconds | None
    remind: Seconds | None
    escalate_after: Seconds | None
    escalate_to: Names
    to: Names


class _Question(_Strict):
    shown: _Shown
    policy: _Policy
    workflows: Names
    to: Annotated[Names, Field(min_length=1)]


class Handover(_Strict):
    host: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    run: Annotated[str, Field(pattern=r"^[a-z0-9]{1,32}$")]
    command: Annotated[str, Field(max_length=500)]
    question: _Question


class _Person(BaseModel, defer_build=True):
    id: Name
    name: Text


class _Answer(BaseModel, defer_build=True):
    value: JsonValue
    by: _Person
    at: Annotated[float, Field(ge=0, le=2**35)]
    where: Name
    comment: Text
    how: Annotated[str, Field(max_length=200)] = ""


class Asked(BaseModel, defer_build=True):
    """What the server calls the question, where it shows it, and whom it waits for."""

    id: Name
    to: list[Name]
    awaited: list[Name]


class Standing(BaseModel, defer_build=True):
    """`digest` is of the question as it arrived. Only the reply to a PUT has `asked`.

    `detail` is who cancelled it, why it failed, or how long it was open before it expired.
    """

    state: Literal["open", "settled", "expired", "cancelled", "failed", "gone"]
    digest: str = ""
    asked: Asked | None = None
    detail: Text = ""
    answers: list[_Answer] = []

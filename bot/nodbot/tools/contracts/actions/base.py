"""What a tool is, and the arguments of the built-in ones."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from nodbot.context import Context
from nodbot.i18n import t
from nodbot.settings import Settings
from nodbot.tools.contracts.actions.failures import Conflict
from nodbot.tools.documents import Document, Patch, State

Doing = Callable[[Context, Any, str], Any]
Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)


@dataclass(frozen=True)
class Action:
    """`about` is for a model.

    A tool with a `reader` acts on what that one has read, and is given the previewed values. One
    that `writes` compares the old value itself, and needs no `check`: the reader tells whether it
    has happened. A reader can `load` the whole document. `tidy` removes what a kill may have left.
    `vet` gives each argument that a template has fixed and that could never work, and why.
    """

    name: str
    about: str
    arguments: type[BaseModel]
    changes: bool
    run: Doing
    target: Callable[[Context, Any], str]
    check: Doing | None = None
    reader: str | None = None
    load: Callable[[Context, Any], Document] | None = None
    tidy: Callable[[Context, Any], None] | None = None
    vet: Callable[[Settings, dict[str, Any]], Iterator[tuple[str, str]]] | None = None

    @property
    def writes(self) -> bool:
        return issubclass(self.arguments, Change)

    @property
    def inherited(self) -> list[str]:
        """The arguments that come from the query and the diff, and never from `with`."""
        taken = {*HttpKey.model_fields, *FileWrite.model_fields} if self.reader else ()
        return [name for name in self.arguments.model_fields if name in taken]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Arguments(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


class Key(Arguments):
    key: str = Field("", description='Such as menu.items[0].title or hosts["a.example"].port')
    item: str | int | None = Field(
        None, description="With it, the value is whether the list at the key holds this item."
    )

    def read(self, document: Document) -> dict[str, Any]:
        items = {} if self.item is None else {"items": document.items(self.key)}
        return document.get(self.key, self.item)._asdict() | items


class New(Key):
    """`within` is the key's `Document.identity` as it was approved. A revert has a `patch`."""

    value: JsonValue = None
    remove: bool = False
    within: str | None = Field(None, exclude=True)
    patch: Patch | None = Field(None, exclude=True)

    @property
    def new(self) -> State:
        return State(False) if self.remove else State(True, self.value)

    def holds(self, document: Document, state: State) -> bool:
        in_place = self.within is None or self.within == document.identity(self.key)
        return in_place and document.get(self.key, self.item).equals(state)

    def made(self, document: Document) -> Document:
        return document.changed(self.key, self.new, self.item, self.patch)


class Change(New):
    old: JsonValue = Field(description="The value that was previewed.")
    existed: bool = True

    def apply(self, document: Document, where: object) -> Document:
        if not self.holds(document, State(self.existed, self.old)):
            raise Conflict(t("actions.moved", key=self.key, name=where))
        return self.made(document)


class FileKey(Key):
    file: str


class FileWrite(FileKey, Change):
    pass


class Resource(Arguments):
    service: str
    path: str | list[str] = Field(description="Each item of a list is one part, even with a /.")
    query: dict[str, str] = {}


class HttpKey(Resource, Key):
    pass


class HttpWrite(HttpKey, Change):
    method: Annotated[Literal["PUT", "PATCH"], Upper] = "PUT"


class HttpSend(Resource):
    method: Annotated[Literal["POST", "PUT", "PATCH", "DELETE"], Upper] = "POST"
    body: JsonValue = None


class GitCommit(FileKey, New):
    """The key and its new state, as they were written: nothing else is committed."""

    message: str = Field(min_length=1)


class GitTag(Arguments):
    file: str = Field(description="Any file or folder of the checkout. By default, the query's.")
    name: str
    commit: str | None = Field(None, description="By default, HEAD.")
    message: str = ""

"""A request from a known person, as a route's code sees it, and the reading of its body."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from starlette.datastructures import QueryParams, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from nodbot import nesting
from nodbot.i18n import phrase, t
from nodbot.people import Person
from nodbot.replay.history import Json
from nodbot.textfiles import decode
from nodbot_handlers.requests import LARGEST_UPLOAD_MB, Upload
from nodbot_handlers.web import hooks
from nodbot_handlers.web.hooks import Rejection

UPLOAD_WITHIN = 600.0
MOST_FILES, MOST_FIELDS = 20, 500


@dataclass(frozen=True)
class Visit:
    """`params` are the path's. `query` and `form` have `getlist`, for names that are repeated.

    A form sends `csrf` back in a field of that name, and a script in the header X-CSRF-Token.
    `uploads` can be fetched until the route's code returns.
    """

    person: Person
    method: str = "GET"
    path: str = "/"
    params: Mapping[str, str] = field(default_factory=dict)
    query: QueryParams = field(default_factory=QueryParams)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    csrf: str = field(default="", repr=False)
    by_token: bool = False
    form: QueryParams = field(default_factory=QueryParams, repr=False)
    uploads: tuple[Upload, ...] = ()
    body: bytes = field(default=b"", repr=False)

    def json(self) -> Json:
        """The body, whatever its Content-Type says. An empty one is `{}`."""
        try:
            found = nesting.from_json(decode(self.body).strip() or "{}")
            nesting.check(found)
            json.dumps(found, ensure_ascii=False, allow_nan=False).encode()  # as it will be stored
        except ValueError as error:
            raise Rejection(400, t("web.not_json", error=phrase(error))) from None
        return found


async def with_body(visit: Visit, request: Request, files: ExitStack) -> Visit:
    """Large uploads are spooled to disk, and `files` closes them."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        body = await hooks.read(request)
        return replace(visit, body=body, form=form_of(body))
    chunks = hooks.bounded(request, LARGEST_UPLOAD_MB, UPLOAD_WITHIN, spare=2**16)
    parser = MultiPartParser(request.headers, chunks, max_files=MOST_FILES, max_fields=MOST_FIELDS)
    try:
        parts = (await parser.parse()).multi_items()
    except (MultiPartException, FormParserError) as error:  # older Starlettes let the second out
        raise Rejection(400, t("web.bad_form", error=phrase(error))) from None
    uploads = []
    for _, part in parts:
        if isinstance(part, UploadFile):
            files.callback(part.file.close)
            if name := (part.filename or "").replace("\\", "/").rpartition("/")[2]:
                uploads.append(Upload(name[-200:], partial(_chunks, part.file)))
    fields = [(name, part) for name, part in parts if isinstance(part, str)]
    return replace(visit, form=QueryParams(fields), uploads=tuple(uploads))


def form_of(body: bytes) -> QueryParams:
    return QueryParams(body.decode(errors="replace") if body.count(b"&") < 10_000 else "")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, 2**20), b"")

"""Pydantic's complaints, in the reader's language."""

from contextlib import suppress

from pydantic_core import ErrorDetails

from nodbot.i18n import catalogue, phrase, series, t


def reword(error: ErrorDetails) -> str:
    """It never quotes the value, which may be a secret."""
    kind, texts = error["type"], catalogue("validation")
    # Only pydantic's own errors have a url. A validator's, whatever its type, keeps its words.
    if "url" in error and (text := texts.get(kind) or texts.get(kind.partition("_")[0])):
        values = {k: _plain(value) for k, value in error.get("ctx", {}).items()}
        with suppress(KeyError):
            return text.format_map(values)
    return phrase(error["msg"].removeprefix("Value error, "))


def _plain(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).replace("', '", series(["'", "'"])).replace(" or ", t("common.or"))

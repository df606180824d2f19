"""HTML as text to read: its headings, lists, tables and links, without scripts and styles."""

import re
import time
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

from nodbot.i18n import t

SECONDS, _PIECE = 10, 2**16
_UNSEEN = {"script", "style", "template", "svg", "noscript", "iframe", "select"}
_OPENS = {"li": "\n- ", "td": " | ", "th": " | ", "title": "\n# "}
_OPENS |= {f"h{level}": f"\n{'#' * level} " for level in range(1, 7)}
_BLOCKS = {
    *("p", "div", "br", "hr", "tr", "table", "ul", "ol", "dt", "dd", "pre", "blockquote", "title"),
    *("section", "article", "header", "footer", "nav", "main", "aside", "caption", "figcaption"),
    *(f"h{level}" for level in range(1, 7)),
}


def readable(html: str, url: str) -> str:
    reader, deadline = _Reader(url), time.thread_time() + SECONDS
    html += "<p>"  # in place of `close`, which takes quadratic time over tags that never end
    with suppress(AssertionError):  # the parser's way to give up on a broken declaration
        for start in range(0, len(html), _PIECE):
            if time.thread_time() > deadline:
                reader.parts.insert(0, t("tool.slow_page"))
                break
            reader.feed(html[start : start + _PIECE])
    lines = (line.rstrip() for line in "".join(reader.parts).split("\n"))
    return "\n".join(line for line in lines if line.strip("#-| "))


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._url, self._link, self._verbatim = url, "", False
        self._unseen: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen.append(tag)
        elif self._unseen:
            return
        elif tag in _OPENS or tag in _BLOCKS:
            self.parts.append(_OPENS.get(tag, "\n"))
            self._verbatim |= tag == "pre"
        elif tag == "img":
            self.handle_data(dict(attrs).get("alt") or "")
        elif tag == "base":
            self._url = self._target(attrs) or self._url
        elif tag == "a":
            self._link = self._target(attrs)

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            if tag == self._unseen[-1]:
                self._unseen.pop()
        elif tag == "a" and self._link:
            self.parts.append(f" <{self._link}>")
            self._link = ""
        elif tag in _BLOCKS:
            self.parts.append("\n")
            self._verbatim &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._verbatim:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.parts[-1][-1] in " \n" else data
        if data and not self._unseen:
            self.parts.append(data)

    def _target(self, attrs: list[tuple[str, str | None]]) -> str:
        href = (dict(attrs).get("href") or "#").strip()
        with suppress(ValueError):
            target = urljoin(self._url, href)
            if not href.startswith("#") and re.fullmatch(r"https?://.{1,500}", target):
                return target
        return ""

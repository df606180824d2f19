"""The code of the agent's steps. What they give the model is masked, and short enough to show."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nodbot import Context, File
from nodbot.tools import Refused, attachments, functions, shell, workspace
from nodbot.tools.browsing import fetching
from nodbot.tools.browsing.addresses import Address
from nodbot.tools.charts import Chart, draw

from .transcript import cut, head

OVERFLOW = "_overflow"
MOST_HITS, MOST_RESULTS = 200, 10
MOST_FILES, MOST_BYTES = 10, 20 * workspace.MB


@dataclass(frozen=True)
class Delivery:
    files: list[File]
    left_out: int


@dataclass(frozen=True)
class Desk:
    """`most` is how many bytes of one output the model is shown."""

    ctx: Context
    most: int

    @property
    def _folder(self) -> workspace.Workspace:
        return workspace.of_run(self.ctx)

    def _mask(self, text: str) -> str:
        return self.ctx.tools.masker.text(text)

    def keep(self, output: str) -> str:
        """Long output goes to a file. Its path comes first, so that the log keeps it."""
        output = self._mask(output)
        if len(start := head(output, self.most)) == len(output):
            return output
        content = output.encode(errors="replace")
        name = f"{OVERFLOW}/{hashlib.sha256(content).hexdigest()[:8]}.txt"
        try:
            self._folder.write(name, content)
        except Refused as error:
            return f"[Cut, and the rest could not be kept: {error}]\n{start}"
        return f"[Whole output in {name}; {_range(0, start, output)}]\n{start}"

    def keep_result(self, value: object) -> str:
        """It becomes text here, since a set would be spelt another way on each replay."""
        return "Done." if value is None else self.keep(functions.as_text(value))

    def copy_in(self, files: list[File]) -> dict[str, str]:
        """Gives the version of each file that the folder then has."""
        folder, names = self._folder, list[str]()
        for file in files:
            name = workspace.fit(file.name)
            while name.casefold() in map(str.casefold, names):
                name = f"_{name}"
            folder.copy_in(name, file)
            names.append(name)
        return {name: self._version(name) for name in [*names, *_outputs(folder.files())]}

    def read_file(self, path: str, offset: int) -> str:
        text = self._mask(self._folder.read(path))
        offset = min(len(text), max(0, offset if offset >= 0 else len(text) + offset))
        part = head(text[offset:], self.most)
        return part if part == text else f"[{_range(offset, part, text)}]\n{part}"

    def write_file(self, path: str, content: str) -> None:
        self._folder.write(path, content.encode())

    def file_version(self, path: str) -> str:
        return self._folder.version(path)

    def append_file(self, path: str, content: str, version: str) -> None:
        self._folder.append(path, content, version)

    def edit_file(self, path: str, old: str, new: str, version: str) -> None:
        self._folder.edit(path, old, new, version)

    def search_files(self, pattern: str, path: str) -> str:
        if not pattern:
            sizes = self._folder.files(path)
            return self.keep("\n".join(f"{name} ({sizes[name]} bytes)" for name in sizes))
        hits = itertools.islice(self._folder.search(pattern, path, self._mask), MOST_HITS)
        lines = [f"{hit.name} offset {hit.offset}: {cut(hit.line, 300)}" for hit in hits]
        more = [f"(Only the first {MOST_HITS} are listed.)"] * (len(lines) == MOST_HITS)
        return self.keep("\n".join([*lines, *more]) or "No line matches.")

    def chart(self, path: str, chart: Chart) -> dict[str, str]:
        """Gives the key to the texts that no font could draw."""
        self._folder.locate(path, hidden=False)
        picture = draw(chart)
        self._folder.write(path, picture.png)
        return picture.key

    def check_command(self, command: str, allow: list[str]) -> tuple[str, list[str] | None]:
        """How to show it, and its words if it needs no approval."""
        shown = shell.shown(command, self.ctx.tools.masker)
        return shown, shell.allowed(command, allow, self._folder)

    def bash(self, command: str, words: list[str] | None, timeout: float) -> str:
        words = words or shell.in_shell(command)
        ended = shell.run(words, self._folder, self.ctx.tools.masker, timeout)
        parts = [ended.stopped or f"Exit status {ended.status}", ended.out.rstrip("\n")]
        parts += ["stderr:", ended.err.rstrip("\n")] if ended.err else []
        return self.keep("\n".join(filter(None, parts)))

    def fetch(self, address: Address, public_only: bool) -> fetching.Page:
        page = fetching.fetch(self.ctx.tools.network, address, public_only=public_only)
        if page.redirect:
            return page
        note = " (only its beginning: it is too large)" if page.cut else ""
        text = self.keep(f"HTTP {page.status} from {address.url}{note}\n{page.text}")
        return fetching.Page(page.status, text)

    def web_search(self, searxng: str, query: str) -> str:
        found = fetching.search(self.ctx.tools.network, searxng, query)[:MOST_RESULTS]
        texts = [f"{one.title}\n{one.url}\n{cut(self._mask(one.summary), 400)}" for one in found]
        return self.keep("\n\n".join(texts) or "Nothing was found.")

    def deliver(self, written: Sequence[str], given: dict[str, str]) -> Delivery:
        """Copies of what was made. Not all may fit, so the likely report and its charts lead."""
        folder, sent, room = self._folder, dict[str, bytes](), MOST_BYTES
        sizes = folder.files()
        charts = [name for name in reversed(written) if name.lower().endswith(".png")]
        texts = [name for name in reversed(written) if name not in charts]
        others = [n for n in _outputs(sizes) if n not in given or self._version(n) != given[n]]
        made = [n for n in dict.fromkeys([*texts[:1], *charts, *texts, *others]) if sizes.get(n)]
        for name in made:
            if len(sent) < MOST_FILES and sizes[name] <= room:
                with suppress(Refused):
                    if (content := self._fit_to_send(folder.read_bytes(name))) is not None:
                        sent[self._mask(name)] = content
                        room -= sizes[name]
        files = [self.ctx.save(*file) for file in attachments.flattened(sent).items()]
        return Delivery(files, len(made) - len(files))

    def _version(self, name: str) -> str:
        """Nothing, for a file that the file tools cannot read."""
        with suppress(Refused):
            return self._folder.version(name)
        return ""

    def _fit_to_send(self, content: bytes) -> bytes | None:
        """Masking would break an archive or UTF-16, so one that has a secret is held back."""
        text = content.decode(errors="surrogateescape")
        if "\0" not in text:
            return self._mask(text).encode(errors="surrogateescape")
        readings = (text, text.replace("\0", ""))
        return content if all(self._mask(one) == one for one in readings) else None


def _outputs(names: Iterable[str]) -> list[str]:
    """Those nearest the top first."""
    kept = (name for name in names if not name.startswith(f"{OVERFLOW}/"))
    return sorted(kept, key=lambda name: name.count("/"))


def _range(offset: int, part: str, whole: str) -> str:
    end = offset + len(part)
    more = f", read_file on from offset {end}" if end < len(whole) else ""
    return f"characters {offset}-{end} of {len(whole)}{more}"

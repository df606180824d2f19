"""From the files that someone gave to one crash, masked and fit to store."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import unquote_to_bytes

from nodbot.context import Context
from nodbot.errors import Futile, Refused, ServiceError, UsageError
from nodbot.i18n import phrase, series, t
from nodbot.inputs import File, Scope
from nodbot.masking import Masker, map_texts
from nodbot.temporary import private_folder
from nodbot.textfiles import decode
from nodbot.tools.dumps import backtraces, cores, debuggers, minidumps, signatures, texts
from nodbot.tools.dumps.crash import Binary, Crash, Frame
from nodbot.tools.dumps.debuggers import Debugger
from nodbot.tools.dumps.elf import Core
from nodbot.tools.dumps.unpacking import Item, holds_dump, unpack

LARGEST_TEXT = 8 * 2**20
MOST_FRAMES, _LONGEST = 100, 400
_HOME = re.compile(
    r"((?:^|[\\/])(?:home|Users|Documents and Settings)[\\/]+)(?:[^\\/:]{1,64}(?=[\\/])|[^\\/\s]+)",
    re.I,
)


@dataclass(frozen=True)
class Source(File):
    """A file, or a folder to look in."""

    is_folder: bool = False

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> "Source":
        if text and text not in (upload.name for upload in scope.uploads):
            with suppress(UsageError):
                folder = scope.folder(text)
                return cls(folder.name, str(folder.path), is_folder=True)
        file = scope.file(text)
        return cls(file.name, file.location)

    @classmethod
    def inside(cls, folder: Path, path: Path) -> "Source":
        """A name that is not UTF-8 could not be stored as it is."""
        name = os.fsencode(path.relative_to(folder).as_posix())
        readable = str(path) == str(path).encode(errors="replace").decode()
        return cls(decode(name), str(path) if readable else path.as_uri())

    @property
    def path(self) -> Path:
        if self.location.startswith("file://"):
            return Path(os.fsdecode(unquote_to_bytes(self.location.removeprefix("file://"))))
        return super().path


def split(files: list[Source]) -> list[list[Source]]:
    """Each dump, with all the files that are none: any of them may be its executable."""
    dumps = []
    for file in files:
        with suppress(OSError):
            dumps += [file] if holds_dump(file.path) else []
    return [[dump, *(file for file in files if file not in dumps)] for dump in dumps]


def examine(ctx: Context, files: Sequence[File]) -> Crash:
    with private_folder() as folder:
        try:
            dump, others = _choose(files, unpack(files, folder))
            crash = _read(ctx, dump, others, files[0].path.parent, folder)
        except OSError as error:
            problem = phrase(error.strerror or error)
            raise Refused(t("dump.unreadable", name=files[0].name, problem=problem)) from None
        except Refused as error:
            if any(Path(f.location).is_absolute() or "://" in f.location for f in files):
                raise
            raise Futile(str(error)) from None  # an upload stays as it is
    crash.file = dump.name
    if crash.exception or dump.kind != "elf":  # or it was taken from a running program
        crash.signature = signatures.signature(crash)
    own = signatures.own(crash.frames)
    if not crash.module and crash.frames:
        crash.module = (own or crash.frames)[0].module or crash.process
    bare = {f.module: 0 for f in own if f.module and signatures.nameless(f) and "!" not in f.symbol}
    if bare and (dump.kind == "text" or (crash.debugger and not crash.notes)):
        crash.notes.append(t("dump.no_symbols", modules=series(list(bare)[:5])))
    del crash.frames[MOST_FRAMES:]
    return _masked(crash, ctx.tools.masker)


def _choose(files: Sequence[File], items: list[Item]) -> tuple[Item, list[Item]]:
    dumps = [item for item in items if item.kind not in (None, "text")]
    dumps = dumps or [item for item in items if item.kind]
    if len(dumps) > 1:
        raise Refused(t("dump.several", names=series(item.name for item in dumps[:5])))
    if not items:
        raise Refused(t("dump.not_a_dump", name=files[0].name))
    dump = (dumps or items)[0]  # a paste may have lost whatever marks it
    return dump, [item for item in items if item is not dump and not item.kind]


def _read(ctx: Context, dump: Item, others: list[Item], beside: Path, scratch: Path) -> Crash:
    settings = ctx.tools.settings

    def debugger(*families: str) -> Debugger | None:
        return debuggers.find(families, settings.dump, ctx.tools.masker, scratch)

    with dump.path.open("rb") as stream:
        file = Binary(stream, dump.name)
        if dump.kind == "elf":
            searched, allowed = settings.dump.executables, list(settings.folders.values())
            places = cores.Places(others, beside, searched, allowed, ctx.starter.operator)
            return cores.read(Core(file), places, debugger("gdb", "lldb"))
        if dump.kind == "macho":
            check_macho(file)
            if not ctx.starter.operator:  # lldb opens whatever files it names
                raise Refused(t("dump.macho_operator", name=dump.name))
            return _macho(dump, debugger("lldb"))
        if dump.kind == "kernel":
            return _windows(dump, minidumps.kernel(file), debugger("cdb"))
        if dump.kind == "minidump":
            minidump = minidumps.Minidump(file)
            if not minidump.windows:
                return minidump.crash()
            return _windows(dump, minidump.crash(), debugger("cdb"))
        return _text(file, marked=bool(dump.kind))


def _text(file: Binary, marked: bool) -> Crash:
    if marked and file.size > LARGEST_TEXT:
        raise Refused(t("dump.long_text", name=file.name, limit=LARGEST_TEXT >> 20))
    raw = file.read(0, file.size) if file.size <= LARGEST_TEXT else b""
    wide = raw[1:8:2] == bytes(4)  # UTF-16 with no mark
    crash = texts.read(raw.decode("utf-16-le", "replace") if wide else decode(raw))
    if crash.exception or crash.frames or crash.blamed:
        return crash
    if marked:
        raise Refused(t("dump.no_crash_in_text", name=file.name))
    raise Refused(t("dump.not_a_dump", name=file.name))


def _windows(dump: Item, basic: Crash, cdb: Debugger | None) -> Crash:
    """cdb's analysis, or what the dump says by itself if that cannot be had."""
    if not basic.exception:
        return basic  # cdb would make up a breakpoint
    if cdb is None:
        basic.notes.append(t("dump.install_cdb"))
        return basic
    try:
        printed = cdb.analyze(dump.path)
        if not (crash := texts.read(printed)).frames:  # its exit status says nothing
            raise ServiceError(texts.failure(printed))
    except ServiceError as error:
        basic.notes.append(t("dump.debugger_failed", name=cdb.name, error=error))
        return basic
    crash.debugger, crash.kernel = cdb.name, basic.kernel
    crash.exception, crash.message = basic.exception, crash.message or basic.message
    return crash


def check_macho(file: Binary) -> None:
    """Raises if a segment lies past the end."""
    wide = file.read(0, 1) == b"\xcf"
    [count], at = file.unpack("I", 16), 32 if wide else 28
    for _ in range(min(count, 2**16)):
        command, size = file.unpack("II", at)
        if command in (0x1, 0x19):
            file.need(sum(file.unpack("QQ", at + 40) if wide else file.unpack("II", at + 32)))
        at += size


def _macho(dump: Item, lldb: Debugger | None) -> Crash:
    if lldb is None:
        raise ServiceError(t("dump.install_lldb", name=dump.name))
    printed = lldb.backtrace(dump.path, {})
    crash = backtraces.read(texts.tidy(printed))
    if not crash.frames:
        raise ServiceError(t("dump.debugger_failed", name=lldb.name, error=texts.failure(printed)))
    if crash.exception == "SIGSTOP":  # all that lldb can say of a core that records no signal
        aborted = any(frame.symbol == "abort" for frame in crash.frames[:5])
        crash.exception = "SIGABRT" if aborted else None
    crash.debugger = lldb.name
    return crash


def _masked(crash: Crash, masker: Masker) -> Crash:
    def mask(text: str) -> str:
        text = _HOME.sub(r"\1[user]", masker.text(text))
        return "".join(c if c.isprintable() else " " for c in text[:_LONGEST])

    data = map_texts(asdict(crash), mask)
    return Crash(**{**data, "frames": [Frame(**frame) for frame in data["frames"]]})

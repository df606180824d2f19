"""A Linux core's stack: which binaries may be read for it, and what a debugger makes of them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from nodbot.errors import Refused, ServiceError
from nodbot.i18n import series, t
from nodbot.tools.dumps import backtraces, signatures
from nodbot.tools.dumps.crash import Binary, Crash, Frame, frame_at
from nodbot.tools.dumps.debuggers import Debugger
from nodbot.tools.dumps.elf import Core, Elf, Module
from nodbot.tools.dumps.names import plain
from nodbot.tools.dumps.texts import failure, tidy
from nodbot.tools.dumps.unpacking import Item

_LIBRARIES = ("/lib", "/lib32", "/lib64", "/usr/lib", "/usr/lib32", "/usr/lib64")
_MOST_SEARCHED, _GUESSES = 100_000, 3
# The file that matches each module, and how far from its own addresses it was loaded.
_Binaries = dict[Module, tuple[Path, int]]


@dataclass
class Places:
    """Where binaries may come from. The paths in a core are only what its sender says."""

    given: Sequence[Item]
    beside: Path  # the core's own folder
    searched: Sequence[Path]  # by name, to any depth
    allowed: Sequence[Path]  # by the path in the core
    anywhere: bool

    def candidates(self, module: Module, is_program: bool) -> Iterator[Path]:
        yield from (item.path for item in self.given)
        # Without the system's libraries, no stack could be followed out of `abort`.
        roots = [*self.searched, *self.allowed, *([] if is_program else map(Path, _LIBRARIES))]
        roots += [root.resolve() for root in roots]

        def may_open(path: Path) -> bool:
            return self.anywhere or any(map(path.is_relative_to, roots))

        recorded = Path(os.path.normpath(module.path))
        for path in [recorded, self.beside / recorded.name, *self._by_name.get(module.name, ())]:
            with suppress(OSError, ValueError, RuntimeError):
                # By its name first: even a look at //host/share or /net/host reaches that host.
                if path.is_absolute() and may_open(path) and may_open(real := path.resolve()):
                    yield from [real] if real.is_file() else []

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        files = (
            Path(at, n) for root in self.searched for at, _, names in os.walk(root) for n in names
        )
        for path in islice(files, _MOST_SEARCHED):
            found.setdefault(path.name, []).append(path)
        return found


def read(core: Core, places: Places, debugger: Debugger | None) -> Crash:
    crash, modules = core.crash(), core.modules()
    program = next((m for m in modules if m.start <= core.entry < m.end), None)
    crash.process = program.name if program else None
    own = [module for module in modules if not signatures.is_system(module.name)]
    in_code = (word for word in core.stack() if any(m.has_code_at(word) for m in own))
    guesses, printed = list(islice(in_code, _GUESSES)), ""
    crash.frames = [frame_at(core.pc, modules)]
    if debugger is None:
        crash.notes.append(t("dump.install_gdb"))
    else:
        binaries = _binaries(core, modules, program, places, crash.notes.append)
        offsets, names = dict(binaries.values()), {module.name for module in binaries}
        core.write_slim(slim := debugger.scratch / "slim.core")
        try:
            printed = debugger.backtrace(slim, offsets, [address - 1 for address in guesses])
            if not (stack := backtraces.stack(tidy(printed))):
                raise ServiceError(failure(printed))
            crash.frames, crash.debugger = list(_frames(stack, modules, binaries)), debugger.name
        except ServiceError as error:
            crash.notes.append(t("dump.debugger_failed", name=debugger.name, error=error))
        absent = {f.module for f in crash.frames if f.module} - {*names, crash.process}
        if absent:
            crash.notes.append(t("dump.no_library", names=series(sorted(filter(None, absent)))))
    if not signatures.own(crash.frames):
        crash.frames += [_guess(address, modules, printed) for address in guesses]
    return crash


def _binaries(
    core: Core,
    modules: list[Module],
    program: Module | None,
    places: Places,
    note: Callable[[str], None],
) -> _Binaries:
    found, read, other_build = {}, dict[Path, tuple[Elf, object] | None](), False
    for module in (module for module in modules if module.header or module is program):
        wanted = module.header and module.header.identity()
        for path in places.candidates(module, module is program):
            if known := read[path] if path in read else read.setdefault(path, _open(path)):
                offset = module.start - known[0].base
                if known[1] == wanted if wanted else known[0].entry + offset == core.entry:
                    found[module] = path, offset % 2**64
                    break
                other_build |= module is program and path not in (i.path for i in places.given)
    used = {path for path, _ in found.values()}
    unused = [item.name for item in places.given if item.path not in used]
    if unused:
        note(t("dump.mismatch", names=series(unused[:5])))
    if program and program not in found:
        if other_build and not unused:
            note(t("dump.mismatch", names=program.name))
        note(t("dump.no_executable", name=program.name))
    return found


def _open(path: Path) -> tuple[Elf, object] | None:
    with suppress(OSError, Refused), path.open("rb") as file:
        elf = Elf(Binary(file, ""))
        return elf, elf.identity()
    return None


def _frames(
    stack: list[tuple[int, Frame]], modules: list[Module], binaries: _Binaries
) -> Iterator[Frame]:
    for number, (address, frame) in enumerate(stack):
        placed = frame_at(address, modules) if address else frame
        binary = next((binaries[m] for m in binaries if m.start <= address < m.end), None)
        if not signatures.nameless(frame):
            yield Frame(frame.symbol, placed.module, frame.source)
        elif binary and _ends_handler(address, *binary):
            yield Frame("<signal handler called>", placed.module)
        elif placed.module or not number:  # the top may be a call through a bad pointer
            yield placed
            if placed.module and not binary:
                return  # without its file, what a debugger shows below it is noise
        else:
            return


def _ends_handler(address: int, path: Path, offset: int) -> bool:
    """gdb knows this code of x86-64 by itself, and lldb only by a name that is stripped."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        file.seek(address - offset)
        return file.read(9) == bytes.fromhex("48c7c00f0000000f05")
    return False


def _guess(address: int, modules: list[Module], printed: str) -> Frame:
    frame = frame_at(address, modules, guessed=True)
    answer = r"(?:(.+?)(?: \+ \d+)? in section |.*\n *Summary: \w+`(.+?)(?: \+ \d+| at |$))"
    # The byte before it, since a call that never returns may be the last thing in its function.
    found = re.search(rf"{address - 1:#x}\n{answer}", printed, re.M)
    if found and "lldb_unnamed" not in (name := found[1] or found[2]):
        frame.symbol = plain(name)
    return frame

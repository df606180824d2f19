"""Finds and runs cdb, gdb and lldb: in a scratch folder, with scripts and the network off."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nodbot import programs
from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.masking import Masker
from nodbot.settings.dump import DumpSettings, family
from nodbot.tools.dumps.crash import DEEPEST

_USUAL_CDB = (
    ("ProgramFiles(x86)", "Windows Kits/10/Debuggers/x64/cdb.exe"),
    ("ProgramFiles", "Windows Kits/10/Debuggers/x64/cdb.exe"),
    ("LOCALAPPDATA", "Microsoft/WindowsApps/cdbX64.exe"),
)
_ANALYZE = "!analyze -v; .ecxr; kn; q"
_GDB_SETTINGS = (
    "auto-load off",
    "debuginfod enabled off",
    "debug-file-directory",  # or it would look there for an executable, by the core's build id
    "source open off",
    "width 0",
    "print frame-arguments presence",
    "print frame-info location-and-address",
)
_LLDB_SETTINGS = (
    "symbols.enable-external-lookup false",
    "target.load-script-from-symbol-file false",
    "stop-line-count-before 0",
    "stop-line-count-after 0",
    "stop-disassembly-display never",
    'frame-format "frame #${frame.index}: ${frame.pc}{ ${module.file.basename}`'
    '{${function.name-without-args}}}{ at ${line.file.basename}:${line.number}}\\n"',
)


@dataclass
class Debugger:
    program: str
    settings: DumpSettings
    masker: Masker
    scratch: Path

    @property
    def name(self) -> str:
        return family(self.program)

    def analyze(self, dump: Path) -> str:
        """cdb's log, since its piped output loses the ends of lines on multibyte code pages."""
        log = self.scratch / "cdb.log"

        def watch() -> None:
            if log.exists() and log.stat().st_size > 2 * programs.MOST_OUTPUT:
                raise ServiceError(t("rules.too_much_output", limit=programs.MOST_OUTPUT >> 20))

        symbols = ["-y", self.settings.symbols] if self.settings.symbols else ["-netsyms:no"]
        # -sicv: the dump's own record of where its symbols are could name another machine.
        flags = ["-sins", "-sicv", "-lines", "-noshell", "-nosqm", "-logou", str(log)]
        command = [self.program, "-z", str(dump), *symbols, *flags, "-c", _ANALYZE]
        (empty := self.scratch / "empty").mkdir()  # it would run an ntsd.ini that it found
        ended = programs.run(
            command, empty, self.masker, self.settings.timeout, input="q\n", watch=watch
        )
        if ended.stopped:
            raise ServiceError(ended.stopped)
        if not log.exists():
            return ended.out + ended.err
        return log.read_bytes().decode("utf-16", "replace")

    def backtrace(
        self, core: Path, binaries: Mapping[Path, int], guesses: Sequence[int] = ()
    ) -> str:
        """Each binary is loaded at its offset. `guesses` are addresses to look up as well."""
        loaded = {self._plain(path, n): offset for n, (path, offset) in enumerate(binaries.items())}
        command = (self._gdb if self.name == "gdb" else self._lldb)(core, loaded, guesses)
        env = {"HOME": str(self.scratch), "LC_ALL": "C.UTF-8", "DEBUGINFOD_URLS": ""}
        ended = programs.run(command, self.scratch, self.masker, self.settings.timeout, env=env)
        return f"{ended.out}\n{ended.err}"

    def _gdb(self, core: Path, binaries: Mapping[str, int], guesses: Sequence[int]) -> list[str]:
        folders = os.pathsep.join(["/usr/lib/debug", *map(str, self.settings.executables)])
        commands = [f"set debug-file-directory {folders}"]
        commands += [f"add-symbol-file {name} -o {offset:#x}" for name, offset in binaries.items()]
        commands += [f"bt {DEEPEST}"]
        commands += [c for at in guesses for c in (f"echo {at:#x}\\n", f"info symbol {at:#x}")]
        # -iex acts before any file is loaded.
        early = [f"-iex=set {setting}" for setting in _GDB_SETTINGS]
        late = [f"-ex={command}" for command in commands]
        return [self.program, "-nx", "-batch", *early, f"--core={core}", *late]

    def _lldb(self, core: Path, binaries: Mapping[str, int], guesses: Sequence[int]) -> list[str]:
        commands = [f"target modules add {name}" for name in binaries]
        commands += [f"target modules load -f {name} -s {at:#x}" for name, at in binaries.items()]
        commands += [f"bt {DEEPEST}", *(f"image lookup -a {at:#x}" for at in guesses)]
        early = [word for setting in _LLDB_SETTINGS for word in ("-O", f"settings set {setting}")]
        late = [word for command in commands for word in ("-o", command)]
        flags = ["--batch", "--no-lldbinit", "--no-use-colors", "--script-language", "none"]
        return [self.program, *flags, *early, "-c", self._plain(core, -1), *late]

    def _plain(self, path: Path, number: int) -> str:
        """A name that needs no quoting, since a debugger's commands are text."""
        link = self.scratch / f"file{number}"
        try:
            link.symlink_to(path)
        except OSError:  # on Windows it takes a privilege
            shutil.copyfile(path, link)
        return link.name


def find(
    families: Sequence[str], settings: DumpSettings, masker: Masker, scratch: Path
) -> Debugger | None:
    """The configured one if it is of these families, or else the first that is installed."""
    if settings.debugger == "none":
        return None
    if family(settings.debugger) in families:
        return Debugger(settings.debugger, settings, masker, scratch)
    names = list(families)
    if "cdb" in families:
        names += [str(Path(os.environ[root], at)) for root, at in _USUAL_CDB if root in os.environ]
    program = next(filter(None, map(shutil.which, names)), None)
    return Debugger(program, settings, masker, scratch) if program else None

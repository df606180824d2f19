"""The settings of `dump`."""

import re
from pathlib import Path

from pydantic import ValidationInfo, field_validator

from nodbot.i18n import t
from nodbot.settings.fields import Paths, Seconds, Table


def family(program: str) -> str:
    """Which debugger a program is, by its name: `gdb-multiarch` and `cdbX64.exe` count."""
    found = re.search(r"cdb|gdb|lldb", re.split(r"[\\/]", program)[-1].lower())
    return found[0] if found else ""


class DumpSettings(Table):
    debugger: str = ""
    symbols: str = ""
    executables: Paths = []
    timeout: Seconds = 300

    @field_validator("debugger")
    @classmethod
    def _known(cls, program: str, info: ValidationInfo) -> str:
        if program.lower() in ("", "none"):
            return program.lower()
        if not family(program):
            raise ValueError(t("dump.bad_debugger"))
        if not re.search(r"[\\/]", program):
            return program
        folder: Path = (info.context or {}).get("folder", Path())
        return str((folder / Path(program).expanduser()).absolute())

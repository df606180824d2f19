"""Stands in for cdb.exe, and refuses what its documentation says that it would.

It prints `analysis.txt` from beside the program that `install` made, and records its call there.
"""

import json
import os
import sys
import time
from pathlib import Path

SWITCHES = {"-sins", "-sicv", "-lines", "-noshell", "-nosqm", "-netsyms:no", "-netsyms:yes"}
VALUED = {"-z", "-y", "-c", "-logou"}


def install(folder, analysis, name="cdb"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "analysis.txt").write_text(analysis, "utf-8")
    (program := folder / name).write_text(f"#!{sys.executable} -IS\n{Path(__file__).read_text()}")
    program.chmod(0o755)
    return program


def main(here, words):
    options = {}
    while words:
        word = words.pop(0)
        if word not in SWITCHES | VALUED or (word in VALUED and not words):
            sys.exit(f"cdb: Invalid switch '{word}'")
        options[word] = words.pop(0) if word in VALUED else True
    beside = [path.name for path in Path().iterdir()]
    call = {"options": options, "env": dict(os.environ), "beside": beside, "pid": os.getpid()}
    (here / "call.json").write_text(json.dumps(call))
    if not Path(options["-z"]).read_bytes().startswith((b"MDMP", b"PAGEDU")):
        sys.exit("Could not open dump file, Win32 error 0n87")
    commands = [command.strip() for command in options.get("-c", "").split(";")]
    text = (here / "analysis.txt").read_text("utf-8") if "!analyze -v" in commands else ""
    if "-logou" in options:
        Path(options["-logou"]).write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    for line in text.splitlines():  # on a multibyte code page, a piped line loses its end
        print(line if line.isascii() else line[:20].encode("ascii", "ignore").decode())
    if "HANG" in text or ("q" not in commands and sys.stdin.readline() != "q\n"):
        time.sleep(100)
    sys.exit(1)  # its status is no guide


if __name__ == "__main__":
    main(Path(sys.argv[0]).parent, sys.argv[1:])

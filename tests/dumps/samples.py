"""Checks `nodbot run dump` against real samples: python -m tests.dumps.samples FOLDER

FOLDER has, at any depth, `expected.json` files beside the dumps that they describe.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def pairs(expected, result):
    """Each value that is expected, with the one that was found."""
    expected = expected | expected.get("upstream", {}) | expected.get("measured", {})
    frames = result["frames"]
    found = {
        "exception_code": None if result["kernel"] else result["exception"],
        "bugcheck_code": result["exception"] if result["kernel"] else None,
        "faulting_module": result["module"],
        "top_frame": frames[0]["symbol"] if frames else None,
        "blamed_symbol": result["blamed"],
        "process_name": result["process"],
        "bucket": result["bucket"],
        "frame_count": len(frames),
        "managed_exception": result["reason"],
        "accessed_address": result["address"],
        "crashed": bool(result["exception"]),
    }
    yield from ((name, expected[name], found[name]) for name in found if name in expected)
    if addresses := expected.get("frame_addresses"):  # a module starts at a multiple of 64 KB
        yield "frame_addresses", [a[-4:] for a in addresses], [f["symbol"][-4:] for f in frames]
    if said := expected.get("assertion"):
        yield "assertion", f"{said['expression']} in {said['function']}", result["message"]


def main(folder):
    checked = wrong = 0
    with TemporaryDirectory() as state:
        (config := Path(state, "nodbot.toml")).touch()
        env = os.environ | {"NODBOT_STATE": state, "NODBOT_CONFIG": str(config)}
        for listing in sorted(folder.rglob("expected.json")):
            for name, expected in json.loads(listing.read_bytes()).items():
                if not (path := listing.parent / name).is_file() or "exception_code" not in str(
                    expected
                ):
                    continue
                command = [
                    sys.executable,
                    "-m",
                    "nodbot_handlers.cli",
                    "run",
                    "dump",
                    path,
                    "--json",
                ]
                run = json.loads(subprocess.run(command, env=env, capture_output=True).stdout)
                found = (
                    [*pairs(expected, run["result"])]
                    if run["result"]
                    else [("error", None, run["error"])]
                )
                misses = [
                    f"{key}: {got!r}, not {want!r}" for key, want, got in found if want != got
                ]
                checked, wrong = checked + len(found), wrong + len(misses)
                print(name, "; ".join(misses) or "ok")
    print(f"{checked - wrong} of {checked} values are as expected")
    return bool(wrong or not checked)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

"""A stand-in for the cursor-agent, claude and codex programs, by the name that it is run under.

It refuses a command line that would leave the real one its tools, or that holds a prompt. Beside
it, `plan.json` says what to answer, and `seen.json` is what it was given.
"""

import json
import os
import sys
from pathlib import Path

NAME, FOLDER = Path(sys.argv[0]).name, Path(sys.argv[0]).parent
PRINT = [("-p",), ("--output-format", "json")]
NEEDED = {
    "cursor-agent": [*PRINT, ("--mode", "ask"), ("--trust",)],
    "claude": [
        *PRINT,
        *[("--tools", ""), ("--strict-mcp-config",), ("--setting-sources=",)],
        ("--no-session-persistence",),
    ],
    "codex": [
        *[("exec",), ("--json",), ("--sandbox", "read-only"), ("--skip-git-repo-check",)],
        *[("--ephemeral",), ("--ignore-user-config",), ("-",)],
        *[("-c", "features.shell_tool=false"), ("-c", 'web_search="disabled"')],
    ],
}
NEEDED["agent"] = NEEDED["cursor-agent"]


def options(words):
    while words:
        takes = words[0] in ("--output-format", "--mode", "--tools", "--sandbox", "-c", "--model")
        yield tuple(words[: 1 + takes])
        words = words[1 + takes :]


def events(reply, failure):
    if NAME == "codex":
        yield {"type": "thread.started", "thread_id": "t"}
        yield {"type": "error", "message": "Reconnecting... 1/5"}
        if failure:
            yield {"type": "turn.failed", "error": {"message": failure}}
            return
        for kind, text in [
            ("agent_message", "Looking."),
            ("agent_message", reply),
            ("reasoning", "Hm"),
        ]:
            yield {"type": "item.completed", "item": {"id": "i", "type": kind, "text": text}}
        usage = {"input_tokens": 130, "cached_input_tokens": 100, "output_tokens": 7}
        yield {"type": "turn.completed", "usage": usage}
    elif NAME == "claude":
        usage = {"input_tokens": 10, "cache_creation_input_tokens": 20, "output_tokens": 7}
        usage = dict.fromkeys(usage, 0) if failure else usage | {"cache_read_input_tokens": 100}
        result = {"is_error": bool(failure), "result": failure or reply, "usage": usage}
        yield {"type": "result", "subtype": "success", **result}
    elif failure:
        print(f"\x1b[31mError: {failure}\x1b[0m", file=sys.stderr)
    else:
        usage = {
            "inputTokens": 10,
            "outputTokens": 7,
            "cacheReadTokens": 100,
            "cacheWriteTokens": 20,
        }
        yield {
            "type": "result",
            "subtype": "success",
            "is_error": False,
            "result": reply,
            "usage": usage,
        }


def main():
    given = list(options(sys.argv[1:]))
    for option in given:
        harmless = option[0] == "--model" or (
            option[0] == "-c" and option[1].endswith(("=false", "=0"))
        )
        if option not in NEEDED[NAME] and not harmless:
            sys.exit(f"error: unknown option {option}")
    if missing := set(NEEDED[NAME]) - set(given):
        sys.exit(f"unsafe without {missing}")
    if NAME == "claude" and not os.environ.get("CLAUDE_CODE_DISABLE_ATTACHMENTS"):
        sys.exit("unsafe: @PATH in the prompt would be read")
    seen = {"prompt": sys.stdin.read(), "env": dict(os.environ), "args": sys.argv[1:]}
    seen |= {"folder": str(Path.cwd()), "files": [path.name for path in Path().iterdir()]}
    (FOLDER / "seen.json").write_text(json.dumps(seen))
    plan = json.loads((FOLDER / "plan.json").read_text())
    print("A new version is available.")
    for event in events(plan.get("reply", ""), plan.get("failure")):
        print(json.dumps(event, ensure_ascii=False))
    sys.exit(1 if "failure" in plan else 0)


if __name__ == "__main__":
    main()

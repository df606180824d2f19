"""A change with every kind of file that trips diff readers, and what git itself says of it."""

from pathlib import Path

import pytest
import stamina

from nodbot.masking import Masker
from nodbot.network import Network
from nodbot.settings.reading import validate
from nodbot.tools.box import Toolbox
from nodbot.tools.reviews.spots import Places
from tests.support import Checkout

TOKEN = "glpat" + "-" + "Zk3vQ8mW1xTb7RcN5yLd"
KEY_LINES = [
    f"MIIEvQ{n}IBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8c" for n in range(10, 30)
]
KEY = "\n".join(
    ["-----BEGIN " + "PRIVATE KEY-----", *KEY_LINES, "dn/RsYE=", "-----END " + "PRIVATE KEY-----\n"]
)


@pytest.fixture
def no_pauses():
    with stamina.set_testing(True, attempts=100, cap=True):
        yield


def toolbox(**settings):
    found = validate(settings, Path.cwd() / "nodbot.toml")
    return Toolbox(found, Network(found.network), Masker(found.secret_values()))


def numbered(word, count=20):
    return "".join(f"{word} {n}\n" for n in range(count))


def new_file(path, text):
    """The diff that adds a file."""
    rows = text.removesuffix("\n").split("\n")
    head = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return (f"{head}@@ -0,0 +1,{len(rows)} @@\n" + "".join(f"+{row}\n" for row in rows)).encode()


def awkward(path):
    """A checkout whose branch `feature` holds the change."""
    checkout = Checkout(path)
    git = checkout.git
    same = {
        "old name.txt": numbered("renamed"),
        "旧.txt": numbered("moved"),
        "source.txt": numbered("copied"),
        "run.sh": "echo\n",
        "gone.txt": "bye\n",
        "gone-empty": "",
        "to-link": "text\n",
    }
    edits = {
        "logo.png": (b"\x89PNG\0a", b"\x89PNG\0b"),
        "crlf.txt": ("a\r\nb\r\n", "a\r\nc\r\n"),
        "to-crlf.txt": ("a\n", "a\r\n"),
        "no-newline.txt": ("a\nb", "a\nc"),
        "gbk.txt": ("你好\n旧的一行\n".encode("gbk"), "你好\n新的一行\n".encode("gbk")),
        "converted.txt": ("订单编号\n".encode("gbk"), "订单编号\n"),
        "breaks.txt": ("a\fb\n", "a\fb\nc\rd\u2028e\x85\n\f\n"),
        "中文 名.txt": ("一\n", "二\n"),
        "a b/c b/d.txt": ("1\n", "2\n"),
        'quo"te\\\ttab.txt': ("1\n", "2\n"),
        "dashes.sql": ("-- a/x\n--\n-- \n", "++ b/x\n@@ -1 +1 @@\ndiff --git a/x b/x\n"),
        "two-hunks.txt": (numbered("h", 40), "top\n" + numbered("h", 40) + "\nend\n"),
    }
    for name, content in (same | {name: pair[0] for name, pair in edits.items()}).items():
        checkout.write(name, content)
    git("add", "-A")
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    git("commit", "-qm", "base")
    git("checkout", "-qb", "feature")
    for name in ("old name.txt", "旧.txt", "gone.txt", "gone-empty", "to-link"):
        (path / name).unlink()
    added = {
        "new name.txt": numbered("renamed") + "more\n",
        "新.txt": numbered("moved"),
        "copy.txt": numbered("copied"),
        "新 empty": "",
        "new b/blob.bin": b"\0\1",
    }
    for name, content in (added | {name: pair[1] for name, pair in edits.items()}).items():
        checkout.write(name, content)
    (path / "run.sh").chmod(0o755)
    (path / "to-link").symlink_to("run.sh")
    (path / "link").symlink_to("crlf.txt")
    git("add", "-A")
    git("update-index", "--add", "--cacheinfo", f"160000,{'2' * 40},module")
    git("commit", "-qm", "Change it all\n\n--- not a diff\n+++ at all\n- a list")
    (path / "module").mkdir()
    return checkout


def git_says(checkout, *args):
    """By path: the status, old path, lines added and removed, and whether it is binary."""
    names = iter(checkout.git("diff", "-z", "--name-status", *args).split("\0")[:-1])
    rows = checkout.git("diff", "-z", "--numstat", *args).split("\0")
    counts = iter(row.split("\t")[:2] for row in rows if row.count("\t") >= 2)
    found = {}
    for status in names:
        old = next(names) if status[0] in "RC" else None
        added, removed = next(counts)
        numbers = (0, 0, True) if added == "-" else (int(added), int(removed), False)
        found[next(names)] = (status[0], old, *numbers)
    return found


def we_say(files):
    return {f.path: (f.status, f.old_path, f.added, f.removed, f.binary) for f in files}


def anchors_of(file):
    """Of each line of its diff, as a finding there would get them."""
    places = Places(file)
    return [place.anchor for text in places.texts for place in places.with_text(text)]

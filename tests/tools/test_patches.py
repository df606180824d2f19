import codecs
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodbot.errors import Refused
from nodbot.tools.diffs import LARGEST
from nodbot.tools.patches import parse
from tests.tools.support import awkward, git_says, new_file, numbered, we_say

SMALL = (
    "diff --git a/订单.py b/订单.py\nindex 1..2 100644\n--- a/订单.py\n+++ b/订单.py\n"
    "@@ -7,3 +7,3 @@ def pay():\n # 退款金额\n\x20\n-a = 1\n+a = 2\n"
)


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return awkward(tmp_path_factory.mktemp("awkward"))


def output(checkout, *args):
    return subprocess.run(args, cwd=checkout.path, capture_output=True).stdout


@pytest.mark.parametrize(
    "command",
    [
        "diff",
        "diff --binary",
        "diff --no-prefix",
        "diff --color=always",
        "diff -U0",
        "diff --stat -p",
        "diff --src-prefix=before/ --dst-prefix=after/",
        "-c core.quotepath=false diff",
        "-c diff.suppressBlankEmpty=true diff",
        "format-patch --stdout",
        "log -p",
    ],
)
def test_a_saved_diff_agrees_with_git(repo, command):
    files = parse(output(repo, "git", *command.split(), "main..feature"))
    assert we_say(files) == git_says(repo, "main..feature")
    assert {file.status for file in files} == set("AMDRT")


def test_a_copy_is_not_a_rename(repo):
    options = ("-C", "--find-copies-harder", "main..feature")
    found = we_say(parse(output(repo, "git", "diff", *options)))
    assert found == git_says(repo, *options)
    assert found["copy.txt"] == ("C", "source.txt", 0, 0, False)


def test_lines_keep_their_text_and_their_numbers(repo):
    files = {f.path: f for f in parse(output(repo, "git", "diff", "main..feature"))}

    def added(path):
        return [(x.number, x.text) for x in files[path].lines() if x.mark == "+"]

    assert added("gbk.txt") == [(2, "新的一行")]
    assert added("breaks.txt") == [(2, "c\rd\u2028e\x85"), (3, "\f")]
    assert added("to-crlf.txt") == [(1, "a\r")]
    assert added("two-hunks.txt") == [(1, "top"), (42, ""), (43, "end")]
    assert files["converted.txt"].patch.endswith("-订单编号\n+订单编号\n")
    assert (files["run.sh"].old_mode, files["run.sh"].new_mode) == ("100644", "100755")


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SMALL.encode(),
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", "\r\n").encode("utf-16"),
        SMALL.encode("gbk"),
        SMALL.replace("\n \n", "\n\n").encode(),
        SMALL.replace("\n", "  \n").encode(),
        SMALL.rstrip().encode(),
        f"Please look:\n\n```diff\n{SMALL}```\n".encode(),
    ],
    ids=["bom", "crlf", "powershell", "gbk", "trimmed", "padded", "no-final-newline", "pasted"],
)
def test_a_diff_reads_the_same_however_it_was_saved(saved):
    assert parse(saved) == parse(SMALL.encode())
    assert parse(saved)[0].path == "订单.py"


def test_a_series_of_commits_gives_each_file_once(checkout):
    checkout.commit("base", {"a.txt": numbered("a")})
    checkout.commit("one", {"a.txt": numbered("a") + "x\n", "new.txt": "1\n"})
    checkout.git("mv", "a.txt", "b.txt")
    checkout.commit("two", {"new.txt": "1\n2\n"})
    mail = output(checkout, "git", "format-patch", "--stdout", "--cover-letter", "HEAD~2")
    assert we_say(parse(mail)) == git_says(checkout, "HEAD~2")


def test_plain_diff_u_is_read(checkout):
    for name, text in {
        "old/x.py": "1\n",
        "new/x.py": "2\n",
        "old/gone": "1\n",
        "new/a b": "1\n",
    }.items():
        checkout.write(name, text)
    checkout.write("old/pic", b"\0a")
    checkout.write("new/pic", b"\0b")
    assert we_say(parse(output(checkout, "diff", "-ruN", "old", "new"))) == {
        "a b": ("A", None, 1, 0, False),
        "gone": ("D", None, 0, 1, False),
        "pic": ("M", None, 0, 0, True),
        "x.py": ("M", None, 1, 1, False),
    }
    without_lines = parse(output(checkout, "diff", "-ru", "old", "new"))
    assert [f.path for f in without_lines if f.skip == "missing"] == ["new/a b", "old/gone"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Dear team,\n--- \nhello\n", "not a unified diff"),
        ("\n", "not a unified diff"),
        ("1c1\n< a\n---\n> b\n", "not a unified diff"),
        ("diff --cc a.py\n@@@ -1 -1 +1 @@@\n", "combined diff"),
        (SMALL.removesuffix("+a = 2\n"), "cut off or damaged at line 8"),
        (SMALL + "+one too many\n", "damaged at line 10"),
        (SMALL + "\n+one too many\n", "damaged at line 11"),
        (SMALL + "words\n@@ -20 +20 @@\n-a\n+b\n", "damaged at line 11"),
        (SMALL + "diff --git a/b b/b\nindex 1..2 100644\n", "cut off"),
    ],
)
def test_what_is_no_whole_diff_is_an_error(text, said):
    with pytest.raises(Refused, match=said):
        parse(text.encode())


def test_a_diff_past_the_limit_is_refused():
    with pytest.raises(Refused, match="larger than 10 MB"):
        parse(new_file("big", "x" * LARGEST))


@settings(max_examples=150)
@given(st.lists(st.sampled_from(SMALL.encode().split(b"\n")) | st.binary(max_size=8), max_size=14))
def test_any_bytes_give_files_or_a_refusal(rows):
    try:
        files = parse(b"\n".join(rows) + b"\n")
    except Refused as refusal:
        assert "diff" in str(refusal)
    else:
        assert all(file.added == sum(x.mark == "+" for x in file.lines()) for file in files)

import pytest

from nodbot.errors import Refused, ServiceError
from nodbot.tools import changes
from nodbot.tools.diffs import LARGEST, FileDiff
from tests.support import Checkout
from tests.tools.support import (
    KEY,
    KEY_LINES,
    TOKEN,
    awkward,
    git_says,
    new_file,
    numbered,
    toolbox,
    we_say,
)


def test_two_revisions_agree_with_git_whatever_the_user_configured(tmp_path):
    repo = awkward(tmp_path / "repo")
    plain = changes.between(toolbox(), repo.path, "main", "feature")
    assert we_say(plain.files) == git_says(repo, "main", "feature")

    (tmp_path / "attributes").write_text("*.txt -diff\n")
    repo.write(".git/info/attributes", "*.sql diff=loud\n")
    with (repo.path / ".git/config").open("a") as config:
        config.write(
            "[diff]\nnoprefix\nmnemonicPrefix\nrelative\nsuppressBlankEmpty\nexternal = false\n"
            "submodule = log\nignoreSubmodules = all\nrenames = false\nrenameLimit = 1\n"
            'context = 0\nalgorithm = patience\n[diff "loud"]\ntextconv = rev\n'
            "[color]\nui = always\n[core]\nbigFileThreshold = 1\n"
            f"attributesFile = {tmp_path}/attributes\n"
        )
    assert changes.between(toolbox(), repo.path, "main", "feature") == plain
    repo.git("reset", "-q", "--soft", "main")
    assert changes.uncommitted(toolbox(), repo.path) == plain


def test_uncommitted_is_staged_unstaged_and_untracked_and_writes_nothing(checkout):
    checkout.commit("base", {"staged": "1\n", "edited": "1\n", "same": "", ".gitignore": "*.log\n"})
    checkout.write("staged", "2\n")
    checkout.git("add", "staged")
    for name in ("edited", "new dir/*[x].txt", "ignored.log"):
        checkout.write(name, "3\n")
    (checkout.path / "same").touch()
    Checkout(checkout.path / "nested")

    def state():
        return {p: p.read_bytes() for p in (checkout.path / ".git").rglob("*") if p.is_file()}

    before = state()
    files = changes.uncommitted(toolbox(), checkout.path).files
    assert {f.path: (f.status, f.added, f.skip) for f in files} == {
        "edited": ("M", 1, None),
        "staged": ("M", 1, None),
        "new dir/*[x].txt": ("A", 1, None),
        "nested": ("A", 0, "missing"),
    }
    assert state() == before


def test_an_unborn_branch_has_only_new_files(checkout):
    assert changes.uncommitted(toolbox(), checkout.path).files == []
    checkout.write("a.py", "1\n")
    assert we_say(changes.uncommitted(toolbox(), checkout.path).files) == {
        "a.py": ("A", None, 1, 0, False)
    }


def test_a_merge_in_conflict_shows_its_markers(checkout):
    checkout.commit("base", {"a": "1\n"})
    checkout.git("checkout", "-qb", "other")
    checkout.commit("theirs", {"a": "2\n"})
    checkout.git("checkout", "-q", "main")
    checkout.commit("ours", {"a": "3\n"})
    checkout.git("-c", "alias.m=!git merge other; true", "m")
    found = changes.uncommitted(toolbox(), checkout.path).findings
    assert [(f.rule, f.line) for f in found] == [("conflict-marker", 1), ("conflict-marker", 5)]


def test_a_revision_is_never_an_option(checkout, tmp_path):
    head = checkout.commit()
    with pytest.raises(ServiceError):
        changes.between(toolbox(), checkout.path, f"--output={tmp_path}/made", head)
    assert not (tmp_path / "made").exists()


def test_too_much_is_refused(checkout):
    checkout.write("dump.sql", ("x" * 1023 + "\n") * (LARGEST // 1000))
    with pytest.raises(Refused, match="larger than 10 MB"):
        changes.uncommitted(toolbox(), checkout.path)


def test_a_secret_is_masked_wherever_it_is_and_reported_only_where_it_is_added(checkout):
    body = numbered("    line", 6)
    checkout.commit("base", {"a.py": f"header = '{TOKEN}h'\n{body} '{TOKEN}c'\n '{TOKEN}r'\n"})
    checkout.write(
        "a.py", f"header = '{TOKEN}h'\n{body} '{TOKEN}c'\n '{TOKEN}a'\n 'our-own-value'\n"
    )
    change = changes.uncommitted(toolbox(secrets={"ours": "our-own-value"}), checkout.path)
    assert TOKEN not in repr(change) and "our-own-value" not in repr(change)
    assert change.diff.count("[masked]") == 5
    assert [(f.line, f.title) for f in change.findings] == [
        (9, "Secret in the code: GitLab token"),
        (10, "Secret in the code: secret from nodbot's settings"),
    ]


def test_the_half_of_a_secret_that_git_puts_in_a_hunk_header_is_dropped(checkout):
    top = f"{'x' * 55} = '{TOKEN}'\n" + numbered("    line", 6)
    checkout.commit("base", {"a.py": top})
    checkout.write("a.py", top + "more\n")
    assert TOKEN[:12] in checkout.git("diff")
    assert TOKEN[:12] not in changes.uncommitted(toolbox(), checkout.path).diff


def test_a_private_key_is_one_finding_and_keeps_its_line_count():
    change = changes.from_diff(toolbox(), new_file("deploy.txt", KEY + "<<<<<<< HEAD\n"))
    assert "MIIE" not in repr(change) and "RsYE" not in repr(change)
    assert [(f.rule, f.line) for f in change.findings] == [("secret", 2), ("conflict-marker", 24)]


@pytest.mark.parametrize("at", [0, 10, 19])
def test_a_key_is_masked_when_a_hunk_shows_only_part_of_it(checkout, at):
    checkout.commit("base", {"deploy.pem": KEY})
    checkout.write("deploy.pem", KEY.replace(KEY_LINES[at], KEY_LINES[at][::-1]))
    diff = changes.uncommitted(toolbox(), checkout.path).diff
    assert "[masked]" in diff and "MIIE" not in diff and "EIIM" not in diff


@pytest.mark.parametrize(
    ("path", "top", "skip"),
    [
        ("web/package-lock.json", "", "lock"),
        ("uv.lock", "", "lock"),
        ("app.min.js", "", "generated"),
        ("api.go", "// Code generated by protoc. DO NOT EDIT.", "generated"),
        ("docs/a/b.js", "", "ignored"),
    ],
)
def test_files_that_no_model_reads_are_searched_for_secrets_and_conflicts(path, top, skip):
    tools = toolbox(review={"ignore": "docs/"})
    text = f"{top}\n{TOKEN}\n<<<<<<< HEAD\ndebugger;\n" + "x\n" * 1000
    change = changes.from_diff(tools, new_file(path, text))
    assert change.files[0].skip == skip
    assert [f.rule for f in change.findings] == ["secret", "conflict-marker"]
    assert TOKEN not in change.diff


def test_an_attribute_hides_no_text_from_the_rules(checkout):
    base = checkout.commit("base", {".gitattributes": "*.lock -diff\n*.png binary\n"})
    checkout.write("yarn.lock", f"<<<<<<< HEAD\n{TOKEN}\n")
    checkout.write("logo.png", b"\x89PNG\0")
    before = changes.uncommitted(toolbox(), checkout.path)
    checkout.git("add", "-A")
    change = changes.between(toolbox(), checkout.path, base, checkout.git("write-tree"))
    assert change == before and we_say(change.files) == git_says(checkout, "--cached")
    assert [f.rule for f in change.findings] == ["conflict-marker", "secret"]
    assert TOKEN not in change.diff and "PNG" not in change.diff


def test_a_lock_file_whose_lines_are_missing_is_not_passed_off_as_searched():
    change = changes.from_files(toolbox(), [FileDiff("uv.lock", skip="missing")])
    assert change.files[0].skip == "missing"


def test_what_is_only_staged_is_not_overlooked(checkout):
    checkout.commit("base", {"undone.py": "1\n", "mended.py": "1\n", "untracked": "1\n"})
    checkout.write("undone.py", "breakpoint()\n")
    checkout.write("mended.py", f"'{TOKEN}'\nbreakpoint()\n")
    checkout.git("add", "-A")
    checkout.git("rm", "-q", "--cached", "untracked")
    checkout.write("undone.py", "1\n")
    checkout.write("mended.py", "breakpoint()\n")
    change = changes.uncommitted(toolbox(), checkout.path)
    assert [(f.path, f.status) for f in change.files] == [
        ("mended.py", "M"),
        ("undone.py", "M"),
        ("untracked", "D"),
    ]
    assert change.only_staged == ["undone.py", "untracked"]
    assert [(f.place, f.title) for f in change.findings] == [
        ("mended.py:1", "Secret in the code: GitLab token (only in the staged version)"),
        ("mended.py:1", "Debugger left in"),
        ("undone.py:1", "Debugger left in (only in the staged version)"),
    ]


def test_adding_a_generated_comment_does_not_hide_a_file(checkout):
    checkout.commit("base", {"auth.py": "a\n"})
    checkout.write("auth.py", "# @generated\na\n")
    assert changes.uncommitted(toolbox(), checkout.path).files[0].skip is None


def test_a_new_file_outside_a_sparse_checkout_is_read(checkout):
    checkout.commit("start", {"in/a": "a\n", "out/b": "b\n"})
    checkout.git("sparse-checkout", "set", "--sparse-index", "in")
    checkout.write("other/c", "c\n")
    assert [f.path for f in changes.uncommitted(toolbox(), checkout.path).files] == ["other/c"]


def test_edits_inside_a_submodule_are_named_as_not_read(checkout):
    lib = Checkout(checkout.path / "lib")
    lib.commit("start", {"a": "one\n"})
    checkout.commit()
    lib.write("built.o", "")
    assert changes.uncommitted(toolbox(), checkout.path).files == []
    lib.write("a", "two\n")
    [file] = changes.uncommitted(toolbox(), checkout.path).files
    assert (file.path, file.skip) == ("lib", "missing")

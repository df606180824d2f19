import itertools
from pathlib import Path

import pytest

from nodbot.errors import Refused, UsageError
from nodbot.inputs import Scope
from nodbot.people import Person
from nodbot.tools.diffs import LARGEST
from nodbot.tools.targets import Target, read_change
from tests.tools.support import toolbox

OPERATOR, MEI = Person("login:op", "op"), Person("slack:U1", "mei")
FORGES = {"work": {"kind": "gitlab", "url": "https://git.example.com/lab", "token": "t"}}
SHOP = {"shop": {"forge": "work", "project": "web/shop"}}
TWO = SHOP | {"mr2": {"forge": "work", "project": "web/api"}}
HUB = {"work": {"kind": "github", "url": "https://github.com", "token": "t"}}
PULL = "https://github.com/web/shop/pull/123"
PAGE = "https://git.example.com/lab/web/shop/-/merge_requests/123"


def resolve(text, person=MEI, cwd=None, repos=SHOP, channel=None, forges=FORGES):
    settings = toolbox(forges=forges, repos=repos).settings
    return Target.resolve(text, Scope(settings, person, cwd or Path("/"), channel))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "MR-123",
            "mr123",
            "MR 123",
            "Mr #123",
            "MR !123",
            "MR–123",
            "!123",
            "123",
            "#123",
            "`MR-123`",
        ),
        *("ＭＲ－１２３", "！１２３", "MR-123.", "MR-123。", "(!123)", "“MR-123”", "MR-123!"),
        *("PR-123", "shop#123"),
        *("shop!123", "SHOP !123", "shop MR-123", "shop 123", "web/shop!123", "shop！123"),
        *(PAGE, f"{PAGE}/diffs?commit_id=1#note_2", f"{PAGE}.", f"<{PAGE}|!123>", PAGE.upper()),
        *(f"{PAGE}.diff", PAGE.replace("/-/", "/"), PAGE.replace(".com", ".com:443")),
    ],
)
def test_a_merge_request_is_understood_as_people_type_it(text):
    assert resolve(text) == Target("mr", "shop!123", "work", "web/shop", 123)


@pytest.mark.parametrize(
    "text",
    [
        *("PR-123", "pr 123", "pr123", "PR #123", "#123", "＃１２３", "pull request 123", "(#123)"),
        *("shop#123", "Shop #123", "shop PR-123", "Web/Shop#123", "MR-123", "shop!123"),
        *(PULL, f"{PULL}/files", f"{PULL}/commits/1a2b", f"{PULL}#discussion_r1", f"{PULL}?w=1"),
        *(f"<{PULL}|#123>", f"{PULL}.diff", PULL.replace("//", "//www."), f"{PULL}。"),
    ],
)
def test_a_pull_request_is_understood_as_people_type_it(text):
    assert resolve(text, forges=HUB) == Target("mr", "shop#123", "work", "web/shop", 123)


@pytest.mark.parametrize("wrong", [("pull", "issues"), (".com", ".com.example.org"), ("123", "1x")])
def test_another_address_is_no_pull_request(wrong):
    with pytest.raises(UsageError, match="not the address"):
        resolve(PULL.replace(*wrong), forges=HUB)


def test_the_name_of_a_target_resolves_whatever_its_repository_is_called():
    names = [
        ".github",
        "pr",
        "mr",
        "PR-1",
        "7",
        "c#",
        "a!b#1",
        "my shop",
        "商城（旧）",
        "Pr",
        "a..b",
    ]
    repos = {name: {"forge": "work", "project": f"web/{at}"} for at, name in enumerate(names)}
    for forges, sign in ((FORGES, "!"), (HUB, "#")):
        scope = Scope(toolbox(forges=forges, repos=repos).settings, MEI)
        for name, typed in itertools.product(names, "!#"):
            target = Target.resolve(f"{name}{typed}12", scope)
            assert (target.name, target.project) == (f"{name}{sign}12", repos[name]["project"])


def test_the_sign_says_which_forge_has_a_project_that_is_not_configured():
    forges = FORGES | {"hub": HUB["work"]}
    for text, forge in {"a/b#1": "hub", "a/b PR-1": "hub", "a/b!1": "work"}.items():
        assert resolve(text, OPERATOR, forges=forges).forge == forge


def test_a_bare_number_means_the_channels_repository():
    assert resolve("7", repos=TWO, channel="mr2").project == "web/api"
    assert resolve("mr2!7", repos=TWO).name == "mr2!7"
    with pytest.raises(UsageError, match="Say which repository: shop, mr2"):
        resolve("7", repos=TWO)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "Name a merge request"),
        ("main..feature", "only in a terminal"),
        ("/etc/passwd", "only in a terminal"),
        ("MR-0", "numbered from 1"),
        ("MR-" + "9" * 30, "Name a merge request"),
        ("shpo!1", "Did you mean shop"),
        ("hr/pay!1", "No repository is called hr/pay"),
        (PAGE.replace("web/shop", "hr/pay"), r"hr/pay is not under \[repos\]"),
        (PAGE.replace("git.example.com", "git.example.com.example.org"), "not the address"),
        (PAGE.replace("git.example.com", "git.example.com@example.org"), "not the address"),
        (PAGE.replace(".com", ".com:8443"), "not the address"),
        (PAGE.replace(".com", ".com:port"), "not the address"),
        (PAGE.replace("/lab", "/label"), "not the address"),
        (PAGE.replace("merge_requests", "issues"), "not the address"),
    ],
)
def test_from_chat_only_a_configured_projects_merge_request_is_taken(text, said):
    with pytest.raises((UsageError, Refused), match=said):
        resolve(text)


def test_the_operator_may_name_any_project_of_a_configured_forge():
    for text in ("hr/pay!123", PAGE.replace("web/shop", "hr/pay")):
        assert resolve(text, OPERATOR) == Target("mr", "hr/pay!123", "work", "hr/pay", 123)
    with pytest.raises(UsageError, match="not the address"):
        resolve(PAGE.replace("git.", "other."), OPERATOR)


def test_a_range_is_what_the_branch_adds(checkout):
    base = checkout.commit("base", {"a": "1\n"})
    checkout.git("checkout", "-qb", "fix/123")
    head = checkout.commit("ours", {"ours": "1\n"})
    checkout.git("checkout", "-q", "main")
    checkout.commit("theirs", {"theirs": "1\n"})
    checkout.git("checkout", "-q", "fix/123")
    for text in (
        "main..fix/123",
        "main...fix/123",
        "main..",
        "main .. fix/123.",
        "ｍａｉｎ．．fix/123",
    ):
        target = resolve(text, OPERATOR, checkout.path)
        assert (target.base, target.head) == (base, head)
    assert [file.path for file in read_change(toolbox(), target).files] == ["ours"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("mian..main", "no branch, tag or commit mian. Did you mean main"),
        ("--output=made..main", "no branch, tag or commit --output=made"),
        ("main..@{u}", "no upstream"),
        ("main..alone", "share no history"),
        ("main", "nothing to review. Give"),
        ("..", "nothing to review. Give"),
        ("../gone.patch", "no file ../gone.patch"),
        ("big.diff", "larger than 10 MB"),
    ],
)
def test_a_bad_local_target_is_refused_before_a_run_starts(checkout, text, said):
    checkout.commit()
    checkout.git("checkout", "-q", "--orphan", "alone")
    checkout.commit("unrelated")
    with (checkout.path / "big.diff").open("wb") as file:
        file.truncate(LARGEST + 1)
    with pytest.raises((UsageError, Refused), match=said):
        resolve(text, OPERATOR, checkout.path)


def test_outside_a_checkout_there_is_nothing_uncommitted():
    with pytest.raises(UsageError, match="not in a git checkout"):
        resolve("", OPERATOR)


@pytest.mark.parametrize(("content", "said"), [("", "is empty"), ("notes", "not a unified diff")])
def test_a_file_that_is_no_diff_is_never_no_changes(tmp_path, content, said):
    (tmp_path / "my ｆix 2").write_text(content)
    with pytest.raises(Refused, match=f"my ｆix 2: .*{said}"):
        read_change(toolbox(), resolve("my ｆix 2", OPERATOR, tmp_path))

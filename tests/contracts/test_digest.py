"""The digest tells what contracts have changed."""

from tests.contracts.support import approved


def test_a_digest_lists_changes_and_reverts_but_no_preview_or_value(office):
    change = ("change-setting", "menu.yaml", "admin.icon", "cogwheel")
    office.start(*change, dry_run=True)
    made = approved(office.start(*change))
    office.wait("1m")
    back = approved(office.start("revert", made.id))
    office.wait("1m")
    digest = office.start("digest")
    found = [(one["run"], one["workflow"], one["target"]) for one in digest.result["changed"]]
    target = "menu.yaml › admin.icon"
    assert found == [(back.id, "revert", target), (made.id, "change-setting", target)]
    told = str(digest.said)
    assert ("2 changes by contracts" in told, "cogwheel" in told) == (True, False)

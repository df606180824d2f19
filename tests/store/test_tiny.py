import json

import pytest
from tinydb import TinyDB

from nodbot.store.tiny import Damaged, Database

DOCUMENTS = [{"n": 1}, {"n": 2, "text": "第二\n}}\n"}, {"nested": {"a": {"b": {}}}}, {"n": 4}]


def write(path, documents):
    db = Database(path, "journal")
    for document in documents:
        db.rows.insert(document)
    return path.read_bytes()


def stock(path):
    with TinyDB(path, access_mode="r") as db:
        return db.table("journal").all()


def assert_mends(path, expected):
    db = Database(path, "journal")
    assert db.rows.all() == expected
    db.rows.insert({"after": True})
    assert stock(path) == [*expected, {"after": True}]


def test_stock_tinydb_reads_the_file(tmp_path):
    write(tmp_path / "j", DOCUMENTS)
    assert stock(tmp_path / "j") == DOCUMENTS


def test_an_insert_rewrites_no_acknowledged_byte(tmp_path):
    before = write(tmp_path / "a", DOCUMENTS[:3])
    assert write(tmp_path / "b", DOCUMENTS).startswith(before.removesuffix(b"}}\n"))


def test_a_file_cut_at_every_byte_opens_with_its_whole_lines(tmp_path):
    whole = write(tmp_path / "whole", DOCUMENTS)
    for cut in range(len(whole) + 1):
        (tmp_path / "j").write_bytes(whole[:cut])
        assert_mends(tmp_path / "j", DOCUMENTS[: max(0, whole[:cut].count(b"\n") - 1)])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_an_insert_torn_at_every_byte_loses_only_itself(tmp_path, count):
    old, new = (
        write(tmp_path / "old", DOCUMENTS[:count]),
        write(tmp_path / "new", DOCUMENTS[: count + 1]),
    )
    for cut in range(len(old) - 3, len(new) + 1):
        landed = new[:cut].count(b"\n") > count + 1
        killed = new[:cut] + old[cut:]
        zeros_after = killed.ljust(len(new), b"\0")
        for torn in (killed, zeros_after):
            (tmp_path / "j").write_bytes(torn)
            assert_mends(tmp_path / "j", DOCUMENTS[: count + landed])


def test_a_power_cut_that_kept_only_the_end_of_an_insert_loses_only_that_insert(tmp_path):
    old, new = write(tmp_path / "old", DOCUMENTS[:2]), write(tmp_path / "new", DOCUMENTS[:3])
    for cut in range(len(old) + 1, len(new)):
        (tmp_path / "j").write_bytes(old.ljust(cut, b"\0") + new[cut:])
        assert_mends(tmp_path / "j", DOCUMENTS[:2])


@pytest.mark.parametrize("line", [1, 2, 3, 4, 5])
def test_damage_in_any_line_is_no_torn_tail(tmp_path, line):
    lines = write(tmp_path / "j", DOCUMENTS).split(b"\n")
    lines[line - 1] = lines[line - 1].replace(b"{", b"#", 1)
    (tmp_path / "j").write_bytes(b"\n".join(lines))
    with pytest.raises(Damaged, match=str(line)):
        Database(tmp_path / "j", "journal").rows.all()


def test_a_view_catches_up_with_what_another_added(tmp_path):
    write(tmp_path / "j", DOCUMENTS[:1])
    one, other = Database(tmp_path / "j", "journal"), Database(tmp_path / "j", "journal")
    for number, db in enumerate([one, other, one, one, other]):
        db.file.catch_up()
        db.rows.insert({"n": number})
    assert list(json.loads((tmp_path / "j").read_text())["journal"]) == list("123456")

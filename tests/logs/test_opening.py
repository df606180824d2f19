"""Archives, encodings and the files that a name stands for."""

import bz2
import gzip
import io
import lzma
import os
import random
import sys
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress

import pytest

from nodbot.tools.logs import decoding, opening, sources
from nodbot.tools.logs.decoding import Text
from nodbot.tools.logs.opening import Opener
from nodbot.tools.logs.sources import Source

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXT = "".join(f"10:00:{n % 60:02} ERROR 订单 {n} 磁盘已满，請重試 上ਊ\n" for n in range(40))
GBK = TEXT.replace("ਊ", "")
RAW = TEXT.encode()


def read(content):
    opener = Opener()
    found = {
        reader.name: None if (text := Text(reader)).binary else b"".join(text.blocks()).decode()
        for reader in opener.streams("x", io.BytesIO(content), len(content))
    }
    return found, list(opener.notes)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(made := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return made.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return made.getvalue()


@pytest.fixture(params=[101, opening.BLOCK])
def any_block(request, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK", request.param * 3)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_encoding_and_line_end_gives_the_same_text(any_block, end):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        assert read(TEXT.replace("\n", end).encode(encoding)) == ({"x": TEXT}, []), encoding
    assert read(GBK.replace("\n", end).encode("gbk"))[0] == {"x": GBK}


def test_lines_are_decoded_one_by_one_however_late_they_come():
    ascii = "10:00:00 INFO fine\n" * 60_000
    mixed = ascii.encode() + GBK.encode("gbk") + RAW + "磁盘已满".encode()[:-1] + b"\n"
    assert read(mixed)[0]["x"] == f"{ascii}{GBK}{TEXT}磁盘已\ufffd\n"
    western = "ERROR Größe überschritten für Müller\nWARN opération échouée, déjà créé\n"
    assert read(western.encode("cp1252"))[0]["x"] == western


def test_a_progress_bar_adds_no_line_and_a_hole_is_no_text():
    assert read(b"a\n10%\r100%\nb")[0]["x"] == "a\n10% 100%\nb"
    assert read("\ufeffa\u00a0b\n\ufeffc".encode())[0]["x"] == "a b\nc"
    assert read(bytes(200_000) + RAW)[0]["x"] == TEXT


def test_what_is_not_text_is_known():
    for content in (random.Random(1).randbytes(3000), bytes(500), b"\x7fELF\2\1\1" + bytes(9)):
        assert read(content)[0] == {"x": None}


def test_archives_are_known_by_content_and_may_be_nested():
    half = RAW.index(b"\n", 99) - 2
    for packed in (
        gzip.compress(RAW[:half]) + gzip.compress(RAW[half:]) + bytes(9),
        bz2.compress(RAW),
        lzma.compress(RAW, preset=0),
        zstd.compress(RAW[:half]) + zstd.compress(RAW[half:]),
        b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd.compress(RAW),  # from pzstd
    ):
        assert read(packed) == ({"x": TEXT}, [])
    inner = zipped({"b": gzip.compress(RAW), "dir/": b"", "__MACOSX/._b": b"\0\5"})
    assert read(gzip.compress(tarred({"./a": RAW * 99, "in": inner, "c": b"c" * 512}))) == (
        {"x/a": TEXT * 99, "x/in/b": TEXT, "x/c": "c" * 512},
        [],
    )
    chinese = zipped({"1234": RAW}).replace(b"1234", "日志".encode("gbk"))
    assert read(chinese)[0] == {"x/日志": TEXT}


def test_damage_is_reported_and_what_comes_before_it_is_read():
    whole = "".join(f"line {n}\n" for n in range(30_000))
    found, [note] = read(gzip.compress(whole.encode())[:-500])
    assert whole.startswith(found["x"]) and len(found["x"]) > len(whole) * 0.98
    assert note.startswith("x is cut short")
    assert read(zipped({"a": RAW})[:-30]) == ({}, [note])
    assert read(zstd.compress(RAW)[:-9])[1] == [note]
    assert read(b"\x28\xb5\x2f\xfd\0\xa8\x09\0\0x") == ({"x": ""}, [note])  # needs 2 GB to unpack
    locked = bytearray(zipped({"a": RAW, "b": RAW}))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    assert read(locked) == ({"x/b": TEXT}, ["x/a needs a password. Unpack it first."])
    for other in (b"7z\xbc\xaf\x27\x1c", zipped({"a": RAW}, zipfile.ZIP_BZIP2)):
        assert "packed in a way that is not read" in read(other)[1][0]


def test_no_damage_to_an_archive_raises():
    rng, inner = random.Random(2), {"a": RAW[:300], "b": gzip.compress(RAW[:300])}
    outer = zipped(inner)
    for whole in (outer, tarred(inner)[:2048], gzip.compress(outer, 0), zstd.compress(outer)):
        for _ in range(150):
            broken = bytearray(whole)
            for _ in range(rng.randint(1, 3)):
                broken[rng.randrange(len(broken))] = rng.choice([0, 255, rng.randrange(256)])
            assert len(read(broken[: rng.choice([None, rng.randrange(len(broken))])])[0]) <= 2


def test_unpacking_is_bounded_in_size_number_and_depth(monkeypatch):
    monkeypatch.setattr(opening, "MOST", opening.MB)
    monkeypatch.setattr(opening, "MOST_MEMBERS", 3)
    big = b"some line\n" * 300_000
    for bomb in (
        gzip.compress(big, 1),
        zstd.compress(big),
        zipped({"a": big, "b": big}),
        gzip.compress(tarred({"a": big})),
    ):
        found, notes = read(bomb)
        assert notes == [
            "x was cut after 1 MB had been unpacked. Unpack it to have all of it read."
        ]
        assert 0.9 < sum(map(len, found.values())) / opening.MB < 1.3
    found, notes = read(zipped(dict.fromkeys("abcde", RAW)))
    assert (len(found), notes) == (3, ["Only the first 3 files in archives were read."])
    deep = RAW
    for _ in range(5):
        deep = gzip.compress(deep)
    assert read(deep) == ({}, ["x is packed more than 4 layers deep. Unpack it first."])


def test_memory_does_not_grow_even_with_one_endless_line():
    packed = io.BytesIO(gzip.compress(b"x" * 2**20, 1) * 30)
    tracemalloc.start()
    try:
        size = sum(len(b) for r in Opener().streams("x", packed, 0) for b in Text(r).blocks())
        assert (size, tracemalloc.get_traced_memory()[1] < 4 * 2**20) == (30 * 2**20, True)
    finally:
        tracemalloc.stop()


def listed(source, **options):
    notes = []
    return [file.name for file in sources.find([source], notes.append, **options)], notes


def test_a_folder_gives_each_ordinary_file_once_and_a_word_on_the_rest(tmp_path, monkeypatch):
    (top := tmp_path / "logs").mkdir()
    for name in ("logs/a.log", "logs/sub/b.log", "logs/.git/c", "logs/.hidden", "secret"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    for name, target in {"current": "a.log", "out": "../secret", "loop": ".", "gone": "x"}.items():
        (top / name).symlink_to(target)
    with suppress(AttributeError):
        os.mkfifo(top / "pipe")
    names, notes = listed(Source("app", str(top), fence=str(top)), rotated=False)
    assert names == ["app/a.log", "app/sub/b.log"]
    assert notes[:3] == [
        "app/gone: No such file or directory.",
        "app/loop is a link to a folder. Name it to have it read.",
        "app/out is a link that leads out of the configured folder.",
    ]
    assert all("app/pipe is a pipe" in note for note in notes[3:])
    monkeypatch.setattr(sources, "MOST_FILES", 1)
    os.utime(top / "a.log", (1, 1))
    names, notes = listed(Source("app", str(top), fence=str(top)), rotated=False)
    assert (names, notes[-1]) == (["app/sub/b.log"], "Of 2 files, only the newest 1 were read.")


def test_a_followed_file_brings_those_that_it_was_rotated_to(tmp_path):
    old = ["app.log.1", "app.log.2.gz", "app.log-20260305", "app.1.log", "app-2026-03-05.0.log.gz"]
    for name in ("app.log", "app-2.log", "app.log.lock", "apple.log", *old):
        (tmp_path / name).write_text("x")
    source = Source("app.log", str(tmp_path / "app.log"))
    assert sorted(listed(source, rotated=True)[0]) == sorted(["app.log", *old])
    assert listed(source, rotated=False)[0] == ["app.log"]

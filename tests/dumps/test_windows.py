"""Windows dumps, by themselves and through a stand-in for cdb; and files that are none."""

import gzip
import json
import zipfile
from io import BytesIO

import psutil
import pytest

from nodbot.errors import Refused, SettingsError
from nodbot.tools.dumps import minidumps, unpacking
from nodbot.tools.dumps.crash import Binary
from tests.dumps.inputs import SYMBOLS, analysis, kernel_dump, macho_core, minidump, symbols, triage
from tests.fakes import cdb
from tests.logs.test_opening import zstd


def zipped(method=zipfile.ZIP_DEFLATED, **members):
    with zipfile.ZipFile(out := BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def test_with_no_debugger_a_minidump_gives_its_exception_module_and_offset(saved):
    run = triage(saved(minidump()))
    result = run.result
    assert (result["exception"], result["module"], symbols(result)) == (
        "c0000005",
        "till.exe",
        ["till.exe+0x1234"],
    )
    assert "write to 0x10" in run.said[0]
    assert "install cdb" in run.said[0]
    assert triage(saved(minidump(base=0x7FF600000000))).result["signature"] == result["signature"]
    assert triage(saved(minidump(pc=0x1238))).result["signature"] != result["signature"]


@pytest.mark.parametrize(("cpu", "width"), [(0, 4), (12, 8)])
def test_frame_pointers_are_followed_but_not_in_a_circle(saved, cpu, width):
    words = [0x9000 + 2 * width, 0x402000, 0x9000, 0x403000]
    result = triage(saved(minidump(cpu=cpu, words=words, fp=0x9000))).result
    assert symbols(result) == ["till.exe+0x1234", "till.exe+0x2000", "till.exe+0x3000"]


def test_exceptions_that_the_system_raises_are_told_apart_by_the_stack(saved):
    one, other = (
        triage(saved(minidump(0xE06D7363, pc=2**20 + 8, words=[7, 0x400000, 0x502000, caller])))
        for caller in (0x402000, 0x403000)
    )
    assert symbols(one.result) == ["KERNELBASE.dll+0x8", "till.exe+0x2000"]
    assert "till.exe+0x2000 (a guess)" in one.said[0]
    assert one.result["signature"] != other.result["signature"]


def test_a_dump_with_no_crash_says_so_and_asks_no_model(saved):
    run = triage(saved(minidump(None)), replies=[])
    assert [run.result[key] for key in ("exception", "module", "signature", "frames")] == [
        None,
        None,
        None,
        [],
    ]
    assert run.said[0].startswith("No crash is recorded in crash.dmp")
    assert "prompt" not in [step["kind"] for step in run.steps]


def test_breakpad_on_linux_gives_a_signal(saved):
    assert triage(saved(minidump(11, platform=0x8201))).result["exception"] == "SIGSEGV"


@pytest.mark.parametrize("wide", [True, False])
def test_a_kernel_dump_gives_its_bugcheck(saved, wide):
    run = triage(saved(kernel_dump(wide)))
    assert (run.result["exception"], run.result["parameters"][:3]) == ("d1", ["8", "2", "0"])
    assert run.said[0].startswith("Bugcheck d1\nWindows stopped: a driver")


def test_a_minidump_that_is_cut_anywhere_is_refused():
    whole = minidump()
    for length in range(6, len(whole), 7):
        with pytest.raises(Refused, match="cut short"):
            minidumps.Minidump(Binary(BytesIO(whole[:length]), "x"))


BAD = {
    "empty": (b"", "is not a crash dump"),
    "prose": (b"Dear team,\nit crashed.\n", "is not a crash dump"),
    "picture": (b"\x89PNG" + bytes(range(256)) * 9, "is not a crash dump"),
    "heading": (b"STACK_TEXT:\n", "neither an exception nor a stack"),
    "cut": (minidump()[:900], "is cut short: it has 900 bytes"),
    "cut kernel": (kernel_dump()[:-1], "is cut short"),
    "cut macho": (macho_core()[:-1], "is cut short"),
    "no streams": (minidump()[:8].ljust(99, b"\0"), "is damaged"),
    "cut gzip": (gzip.compress(minidump())[:-9], "cut short or damaged"),
    "cut zip": (zipped(a=minidump())[:-30], "cut short or damaged"),
    "other zip": (zipped(a="text"), "is not a crash dump"),
    "bzip2": (zipped(zipfile.ZIP_BZIP2, a=minidump()), "packed in a way that is not read"),
    "zip that leads before its start": (zipped(a=minidump())[:-3] + b"\1\0\0", "or damaged"),
    "cut zstd": (zstd.compress(minidump())[:-9], "cut short or damaged"),
    "lz4": (b"\x04\x22\x4d\x18" + bytes(9), "Unpack it"),
    "two": (zipped(a=minidump(), b=minidump()), "several dumps here: a, b"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_wrong_file_gets_a_clear_error(saved, name):
    content, words = BAD[name]
    run = triage(saved(content))
    assert (run.status, words in run.error, "Error" in run.error) == ("failed", True, False)


def test_an_archive_is_opened_up_to_a_size_and_its_names_lead_nowhere(saved, monkeypatch):
    packed = [
        gzip.compress(minidump() + bytes(2**21)),
        zipped(notes="x", **{"../../up.dmp": minidump() + bytes(2**21)}),
    ]
    results = [triage(saved(content)).result for content in packed]
    assert [(r["file"], r["module"]) for r in results] == [
        ("crash.dmp", "till.exe"),
        ("up.dmp", "till.exe"),
    ]
    monkeypatch.setattr(unpacking, "MOST", 2**20)
    assert all("had been unpacked" in triage(saved(content)).error for content in packed)


@pytest.mark.parametrize("path", ["", "C:\\pdb files;srv*C:\\cache*https://symbols.example.com"])
def test_cdb_is_found_and_run_with_scripts_off_and_its_log_is_read(
    saved, tmp_path, monkeypatch, path
):
    kit = tmp_path / "Windows Kits/10/Debuggers/x64"
    cdb.install(kit, analysis(), "cdb.exe")
    monkeypatch.setenv("ProgramFiles(x86)", str(tmp_path))
    monkeypatch.setenv("_NT_SYMBOL_PATH", "srv*https://elsewhere.example.com")
    saved(".shell calc", "ntsd.ini")
    result = triage(saved(minidump(), "a b;q.dmp"), symbols=path).result
    assert (result["debugger"], result["module"], symbols(result)) == ("cdb", "till", SYMBOLS)
    assert "收银" in result["frames"][0]["source"]
    call = json.loads((kit / "call.json").read_text())
    options = call["options"]
    assert {"-noshell", "-sins", "-sicv"} <= set(options)
    assert (options.get("-y", ""), "-netsyms:no" in options) == (path, not path)
    assert (call["beside"], "_NT_SYMBOL_PATH" in call["env"]) == ([], False)


@pytest.mark.parametrize(
    ("printed", "timeout", "words"),
    [("HANG", 1.5, "1.5s"), ("Could not open dump file", 60, "Could not open")],
)
def test_when_cdb_hangs_or_fails_the_dump_still_speaks(saved, tmp_path, printed, timeout, words):
    program = cdb.install(tmp_path / "kit", printed)
    result = triage(saved(minidump()), debugger=str(program), timeout=timeout).result
    [note] = result["notes"]
    assert (note.startswith("cdb gave no stack"), words in note) == (True, True)
    assert symbols(result) == ["till.exe+0x1234"]
    assert not psutil.pid_exists(json.loads((program.parent / "call.json").read_text())["pid"])


def test_a_debugger_that_is_not_there_or_is_none(saved):
    [note] = triage(saved(minidump()), debugger="/nowhere/cdb.exe").result["notes"]
    assert "/nowhere/cdb.exe" in note
    with pytest.raises(SettingsError, match="cdb, gdb or lldb"):
        triage(saved(minidump()), debugger="windbg")


def test_a_macos_core_goes_to_lldb_for_the_operator_only(saved, tmp_path):
    result = triage(saved(macho_core())).result
    assert (result["debugger"], symbols(result)) == ("lldb", ["0x0000000100001234"])
    assert "bot's terminal" in triage("in/crash.dmp", by="mei", folders={"in": tmp_path}).error

"""Real cores of a small C program, through real gdb and lldb."""

import gzip
import os
import shutil
import subprocess
import tarfile
import zipfile
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodbot.errors import Refused
from nodbot.tools.dumps.crash import Binary
from nodbot.tools.dumps.elf import Core, Elf
from nodbot.tools.recognising import workflow_for
from tests.dumps.inputs import symbols, triage

PROGRAM = """\
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
void charge(int *);
void store(int *at, const char *word) { *at = *word; }
void give_up(void) { abort(); }
int pong(int n);
int ping(int n) { volatile char pad[2000]; pad[0] = n; return pong(n + 1) + pad[0]; }
int pong(int n) { volatile char pad[1000]; pad[0] = n; return ping(n + 1) + pad[0]; }
void *worker(void *unused) { store(0, "x"); return 0; }
void on_crash(int number) { abort(); }
int main(int count, char **words) {
    static char own[1 << 16];
    stack_t other = {own, 0, sizeof own};
    struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
    pthread_t thread;
    mmap(0, 4096, PROT_READ, MAP_PRIVATE, open(*words, 0), 0);  /* as Rust's backtraces do */
    switch (words[1][0]) {
    case 'h': sigaltstack(&other, 0); sigaction(SIGSEGV, &action, 0);
    case 'n': store(0, getenv("TILL_KEY"));
    case 'a': give_up();
    case 'o': ping(0);
    case 'l': charge(0);
    case 't': pthread_create(&thread, 0, worker, 0); pthread_join(thread, 0);
    }
}
"""
LIBRARY = "void charge(int *at) { *at = 1; }"
BOTH = pytest.mark.parametrize("debugger", ["gdb", "lldb"])


class Lab:
    def __init__(self, folder):
        self.folder, self.program = folder, folder / "till"
        packed = "-Wl,-z,noseparate-code"  # with two segments in its first page, as lld links
        self._run("gcc", "-g", "-shared", "-fPIC", packed, "-xc", "-", "-olibpay.so", input=LIBRARY)
        (folder / "till.c").write_text(PROGRAM)
        self._run(
            "gcc", "-g", "-pthread", "till.c", "-otill", "-L.", "-lpay", f"-Wl,-rpath,{folder}"
        )
        self._run("strip", "till", "-ostripped")
        self.core = cache(self._core)

    def _run(self, *command, **options):
        subprocess.run(
            command, cwd=self.folder, check=True, capture_output=True, text=True, **options
        )

    def _core(self, how):
        """Each is loaded at random addresses."""
        commands = [
            "set disable-randomization off", "set auto-solib-add off",
            "set env TILL_KEY in-the-environment",
            "set exec-wrapper prlimit --stack=262144", "run", *["continue"] * (how == "handled"),
            f"generate-core-file {how}.core",
        ]  # fmt: skip
        self._run("gdb", "-nx", "-batch", *(f"-ex={c}" for c in commands), "--args", "./till", how)
        return self.folder / f"{how}.core"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    made = Lab(tmp_path_factory.mktemp("lab"))
    yield made
    shutil.rmtree(made.folder)


def own(result):
    frames = [frame for frame in result["frames"] if frame["module"] in ("till", "libpay.so")]
    return [frame["symbol"] for frame in frames if frame["symbol"] != "_start"]


def from_chat(lab, tmp_path, how, *others, **dump):
    """As someone in chat, who may name only what is in their folder."""
    (inbox := tmp_path / "in").mkdir(exist_ok=True)
    names = [f"in/{Path(shutil.copy(file, inbox)).name}" for file in (lab.core(how), *others)]
    return triage(*names, by="mei", folders={"in": inbox}, **dump)


def test_each_crash_has_its_own_signature_whichever_debugger_reads_it(lab):
    crashes = {
        "null": ("SIGSEGV", {"store", "main"}, "That points to a null pointer."),
        "abort": ("SIGABRT", {"give_up", "main"}, "SIGABRT in give_up\nThe program aborted"),
        "overflow": ("SIGSEGV", {"ping", "pong"}, "so this is a stack overflow"),
        "thread": ("SIGSEGV", {"store", "worker"}, "SIGSEGV in store"),
        "handled": ("SIGABRT", {"on_crash", "store", "main"}, "SIGABRT in store"),
    }
    signatures = set()
    for how, (signal, functions, words) in crashes.items():
        runs = [triage(lab.core(how), **dump) for dump in ({}, {"debugger": "lldb"})]
        for run, debugger in zip(runs, ("gdb", "lldb"), strict=True):
            result = run.result
            assert (result["exception"], result["module"], result["debugger"]) == (
                signal,
                "till",
                debugger,
            )
            assert (set(own(result)), result["notes"]) == (functions, []), (how, debugger)
            assert words in run.said[0]
            assert "in-the-environment" not in str(run._history.entries)
        assert runs[0].result["signature"] == runs[1].result["signature"], how
        signatures.add(runs[0].result["signature"])
    assert len(signatures) == len(crashes)


@pytest.mark.parametrize("how", ["null", "overflow"])
def test_stripped_there_are_offsets_and_the_signature_outlasts_random_addresses(lab, how):
    one, other = (
        triage(lab.core(name), lab.folder / "stripped", debugger="lldb")
        for name in (how, f"{how}2")
    )
    assert all(symbol.startswith("till+0x") for symbol in own(one.result))
    assert "Symbols are missing for till" in one.said[0]
    assert one.result["signature"] == other.result["signature"]
    assert ("frames repeat" in one.said[0]) == (how == "overflow")


def test_a_wrong_executable_is_not_believed(lab, tmp_path):
    with lab.program.open("rb") as file:
        build = Elf(Binary(file, "")).identity()
    (wrong := tmp_path / "till").write_bytes(
        lab.program.read_bytes().replace(build, bytes(len(build)))
    )
    run = from_chat(lab, tmp_path, "abort", wrong)
    assert "till does not match the core" in run.said[0]
    assert "The executable till is missing" in run.said[0]
    assert (run.result["exception"], run.result["module"]) == ("SIGABRT", "till")
    assert [symbol[:7] for symbol in own(run.result)] == ["till+0x"]


@BOTH
def test_from_chat_the_paths_in_a_core_are_followed_only_into_configured_folders(
    lab, tmp_path, debugger
):
    outside = from_chat(lab, tmp_path, "library", lab.program, debugger=debugger)
    assert symbols(outside.result)[0].startswith("libpay.so+0x")
    assert "The stack stops in libpay.so" in outside.said[0]
    (builds := tmp_path / "builds/v1").mkdir(parents=True)
    for name in ("till", "libpay.so"):
        shutil.copy(lab.folder / name, builds)
    inside = from_chat(lab, tmp_path, "library", debugger=debugger, executables=str(builds.parent))
    assert (own(inside.result), inside.result["module"]) == (["charge", "main"], "libpay.so")


@BOTH
def test_a_debugger_opens_no_file_that_a_core_names(lab, tmp_path, debugger):
    """Opening a pipe with no writer never ends. Its name is in the core's notes and memory."""
    with suppress(FileExistsError):
        os.mkfifo(lab.folder / "libpay.pi")
    crafted = lab.core("null").read_bytes().replace(b"libpay.so", b"libpay.pi")
    (core := tmp_path / "core").write_bytes(crafted)
    result = triage(core, debugger=debugger, timeout=30).result
    assert (own(result), result["notes"]) == (["store", "main"], [])


def test_a_link_leads_out_of_no_configured_folder(lab, tmp_path):
    (builds := tmp_path / "builds").mkdir()
    (builds / "till").symlink_to(lab.program)
    run = from_chat(lab, tmp_path, "null", executables=str(builds), debugger="lldb")
    assert "The executable till is missing" in run.said[0]


def test_no_script_runs(lab, tmp_path, own_home, monkeypatch):
    ran, program = tmp_path / "ran", shutil.copy(lab.program, tmp_path)
    for folder in (tmp_path, own_home):
        (folder / ".gdbinit").write_text(f"set auto-load safe-path /\nshell touch {ran}\n")
        (folder / ".lldbinit").write_text(f"platform shell touch {ran}\n")
    (tmp_path / "till-gdb.py").write_text(f"open({str(ran)!r}, 'w')")
    (tmp_path / "till-gdb.gdb").write_text(f"shell touch {ran}\n")
    monkeypatch.chdir(tmp_path)
    for debugger in ("gdb", "lldb"):
        assert own(triage(lab.core("null"), program, debugger=debugger).result)[0] == "store"
    assert not ran.exists()


def test_a_core_and_its_executable_in_one_archive_in_any_order(lab, tmp_path):
    with zipfile.ZipFile(packed := tmp_path / "both.zip", "w") as archive:
        archive.write(lab.program, "bin/my 'till'; v2")
        archive.write(lab.core("null"), "core")
    run = triage("in/both.zip", by="mei", folders={"in": tmp_path}, debugger="lldb")
    assert (own(run.result), run.result["notes"]) == (["store", "main"], [])
    packed.write_bytes(gzip.compress(lab.core("null").read_bytes(), 1))
    assert own(triage(lab.program, packed, debugger="lldb").result) == ["store", "main"]
    with tarfile.open(packed, "w:gz", compresslevel=1) as archive:
        archive.add(lab.program, "till")
        archive.add(lab.core("null"), "core")
    assert workflow_for(packed) == "dump"
    run = triage("in/both.zip", by="mei", folders={"in": tmp_path}, debugger="lldb")
    assert (own(run.result), run.result["file"]) == (["store", "main"], "core")


def test_an_executable_is_found_beside_its_core(lab, tmp_path):
    (inbox := tmp_path / "in").mkdir()
    shutil.copy(lab.program, inbox)
    assert own(from_chat(lab, tmp_path, "null", debugger="lldb").result) == ["store", "main"]


def test_a_core_of_a_running_program_is_no_crash(lab, saved):
    data = bytearray(lab.core("null").read_bytes())
    status = Core(Binary(BytesIO(data), ""))._note(1)
    data[data.rindex(status) + 12] = 19  # SIGSTOP, as gcore records
    run = triage(saved(bytes(data)), replies=[], debugger="lldb")
    assert (run.result["exception"], run.result["signature"], run.result["seen"]) == (None, None, 0)
    assert run.said[0].startswith("No crash is recorded") and "0 store" in run.said[0]


def test_with_no_debugger_a_core_gives_its_signal_and_says_what_to_install(lab, monkeypatch):
    core = lab.core("abort")
    monkeypatch.setenv("PATH", "")
    run = triage(core)
    assert (run.result["exception"], run.result["module"]) == ("SIGABRT", "till")
    assert "install gdb or lldb" in run.said[0]


def test_a_cut_core_and_an_executable_alone_are_refused(lab, saved):
    assert "is cut short" in triage(saved(lab.core("null").read_bytes()[:200_000])).error
    assert "till is not a crash dump" in triage(lab.program).error


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(-16000, 1500), st.integers(0, 255)), max_size=30))
def test_a_damaged_core_is_read_or_refused(lab, edits):
    data = bytearray(lab.core("null").read_bytes())
    for at, byte in edits:  # the headers are at its start, and the notes at its end
        data[at] = byte
    with suppress(Refused):
        core = Core(Binary(BytesIO(data), "x"))
        core.crash(), core.modules(), core.write_slim(slim := lab.folder / "slim")
        assert slim.stat().st_size < 2**29

"""Dumps and debugger output of our own making."""

import struct

from nodbot.testing import Harness

ANALYSIS = """\
0:004> !analyze -v
*******************************************************************************
*                        Exception Analysis                                   *
*******************************************************************************

KEY_VALUES_STRING: 1

    Key  : Analysis.CPU.mSec
    Value: 1200

COMMENT:  "C:\\Users\\mei\\procdump.exe" --token 'its-a-launch-argument'

till!Basket::total+0x2c:
00007ff7`10a0102c 8b4108          mov     eax,dword ptr [rcx+8] ds:00000000`00000008=????????

EXCEPTION_RECORD:  (.exr -1)
ExceptionAddress: 00007ff710a0102c (till!Basket::total+0x000000000000002c)
   ExceptionCode: c0000005 (Access violation)
NumberParameters: 2
   Parameter[0]: 0000000000000000
   Parameter[1]: 0000000000000008

PROCESS_NAME:  till.exe

ERROR_CODE: (NTSTATUS) 0xc0000005 - 0x%p 指令引用了 0x%p 内存。

STACK_TEXT:
{stack}

SYMBOL_NAME:  till!Basket::total+2c

MODULE_NAME: till

FAILURE_BUCKET_ID:  NULL_CLASS_PTR_READ_c0000005_till.exe!Basket::total

Followup:     MachineOwner
---------
"""
SITES = [
    "till!Basket::total+0x2c [C:\\Users\\Mei Lin\\收银\\basket.cpp @ 41]",
    "till!std::_Func_impl<void (__cdecl&)(int),`anonymous namespace'::Pay>::_Do_call+0x11",
    "till!main+0x90",
    "kernel32!BaseThreadInitThunk+0x14",
]
SYMBOLS = [site.partition("+0x")[0] for site in SITES]


def stack(*sites):
    a = "00000000`00000000"
    return "\n".join(
        f"000000a1`0014f{n:03x} 00007ff7`10a01090 : {a} {a} {a} {a} : {site}"
        for n, site in enumerate(sites)
    )


def analysis(*sites):
    return ANALYSIS.replace("{stack}", stack(*sites or SITES))


def minidump(
    code=0xC0000005,
    *,
    cpu=9,
    base=0x400000,
    pc=0x1234,
    words=(),
    fp=0,
    parameters=(1, 16),
    platform=2,
):
    """`pc` is an offset into till.exe. kernelbase.dll is 1 MB above it, and the stack at 0x9000."""
    body = bytearray(32 + 12 * 4)

    def add(data):
        body.extend(data)
        return len(data), len(body) - len(data)

    def module(path, start):
        name = path.encode("utf-16-le")
        return struct.pack("<QI8xI84x", start, 0x10000, add(struct.pack("<I", len(name)) + name)[1])

    word, places = {
        0: ("I", (0xB8, 0xC4, 0xB4)),
        9: ("Q", (0xF8, 0x98, 0xA0)),
        12: ("Q", (0x108, 0x100, 0xF0)),
    }[cpu]
    registers = bytearray(0x300)
    for at, value in zip(places, (base + pc, 0x9000, fp), strict=True):
        struct.pack_into(f"<{word}", registers, at, value)
    context = add(registers)
    modules = module("C:\\Users\\mei\\till.exe", base) + module(
        "C:\\Windows\\System32\\KERNELBASE.dll", base + 2**20
    )
    streams = {
        7: add(struct.pack("<H18xI32x", cpu, platform)),
        4: add(struct.pack("<I", 2) + modules),
    }
    if code is not None:
        given = (*parameters, *[0] * 15)[:15]
        streams[6] = add(
            struct.pack("<I4xI20xI4x15QII", 1, code, len(parameters), *given, *context)
        )
    memory = struct.pack(f"<{len(words)}{word}", *words) + "KEY=from-the-environment".encode(
        "utf-16-le"
    )
    streams[3] = add(
        struct.pack("<II20xQIIII", 1, 1, 0x9000, len(memory), len(body) + 52, *context)
    )
    add(memory)
    struct.pack_into("<4sIII", body, 0, b"MDMP", 0xA793, len(streams), 32)
    for number, (kind, place) in enumerate(streams.items()):
        struct.pack_into("<III", body, 32 + 12 * number, kind, *place)
    return bytes(body)


def kernel_dump(wide=True):
    data = bytearray(b"PAGE" * 0x900)
    if wide:
        struct.pack_into("<4s48xI4x4Q", data, 4, b"DU64", 0xD1, 8, 2, 0, 0xFFFFF80012345678)
    else:
        struct.pack_into("<4s32x5I", data, 4, b"DUMP", 0xD1, 8, 2, 0, 0x82345678)
    struct.pack_into("<I", data, 0xF98 if wide else 0xF88, 4)
    struct.pack_into("<I", data, 0x2004 if wide else 0x1004, len(data))
    return bytes(data)


def macho_core():
    segment = struct.pack("<II16s4Q4I", 0x19, 72, b"", 0x9000, 4096, 4096, 4096, 3, 3, 0, 0)
    registers = [0] * 21
    registers[7], registers[16] = 0x9100, 0x100001234
    thread = struct.pack("<4I21Q", 4, 184, 4, 42, *registers)
    header = struct.pack("<8I", 0xFEEDFACF, 0x1000007, 3, 4, 2, 72 + 184, 0, 0)
    return (header + segment + thread).ljust(8192, b"\0")


def triage(*files, by=None, replies=None, folders=None, **dump):
    settings = {"dump": dump, "folders": {k: str(v) for k, v in (folders or {}).items()}}
    return Harness(replies=replies, settings=settings).start("dump", list(map(str, files)), by=by)


def symbols(result):
    return [frame["symbol"] for frame in result["frames"]]

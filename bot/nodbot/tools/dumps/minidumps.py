"""What a Windows dump says by itself, with no debugger."""

from dataclasses import dataclass
from itertools import islice

from nodbot.tools.dumps import signatures
from nodbot.tools.dumps.crash import Binary, Crash, Frame, base_name, frame_at, signal_name

_THREADS, _MODULES, _MEMORY, _EXCEPTION, _SYSTEM, _ALL_MEMORY = 3, 4, 5, 6, 7, 9
_ASSERTION = 0x47670002  # Breakpad's
_LINUX = (0x8201, 0x8203)  # and Android, as Breakpad numbers them
# By processor: a word's layout, and where a context has the instruction, stack and frame pointers.
_REGISTERS = {
    0: ("I", 0xB8, 0xC4, 0xB4),
    5: ("I", 0x40, 0x38, None),
    9: ("Q", 0xF8, 0x98, None),
    12: ("Q", 0x108, 0x100, 0xF0),
    0x8003: ("Q", 0x108, 0x100, 0xF0),
}
_STACK, _GUESSES = 2**16, 3


@dataclass
class _Module:
    name: str
    start: int
    end: int
    system: bool


class Minidump:
    """Making one checks that the file is whole."""

    def __init__(self, file: Binary) -> None:
        self._file = file
        self._streams: dict[int, tuple[int, int]] = {}
        count, directory = file.unpack("II", 8)
        for kind, size, at in file.table("III", directory, count):
            if size:
                file.need(at + size)
                self._streams.setdefault(kind, (size, at))
        if _SYSTEM not in self._streams:
            raise file.damaged()
        self._processor, platform = file.unpack("H18xI", self._streams[_SYSTEM][1])
        self.windows = platform < 0x8000
        self._linux = platform in _LINUX
        self._threads = self._list(_THREADS, "I20xQIIII", 48)
        self._memory = [*(row[1:4] for row in self._threads), *self._list(_MEMORY, "QII", 16)]
        if _ALL_MEMORY in self._streams:
            count, at = file.unpack("QQ", table := self._streams[_ALL_MEMORY][1])
            for start, size in file.table("QQ", table + 16, count):
                self._memory.append((start, size, at))
                at += size
        ends = [at + size for _, size, at in self._memory if at]
        file.need(max([0, *ends, *(at + size for *_, size, at in self._threads)]))
        self._modules = [self._module(*row) for row in self._list(_MODULES, "QI8xI84x", 108)[:4096]]

    def crash(self) -> Crash:
        file = self._file
        crash = Crash(process=self._modules[0].name if self._modules else None)
        if _EXCEPTION not in self._streams:
            return crash
        at = self._streams[_EXCEPTION][1]
        code, address, count, *parameters, context = file.unpack("8xI12xQI4x15Q4xI", at)
        crash.exception, crash.overflow = f"{code:08x}", code == 0xC00000FD
        if self._linux:
            crash.exception = signal_name(code)
            crash.address = hex(address) if crash.exception in ("SIGSEGV", "SIGBUS") else None
        narrow = 2**32 if self._processor in (0, 5) else 2**64  # some writers extend the sign
        crash.take_parameters([value % narrow for value in parameters[:count]])
        if _ASSERTION in self._streams:
            texts = file.unpack("256s256s", self._streams[_ASSERTION][1])
            crash.message = " in ".join(filter(None, map(_text, texts))) or None
        known = context and self._processor in _REGISTERS
        crash.frames = self._walk(context) if known else [frame_at(address, self._modules)]
        crash.module = next((frame.module for frame in crash.frames if frame.module), None)
        return crash

    def _list(self, kind: int, layout: str, width: int) -> list[tuple[int, ...]]:
        if kind not in self._streams:
            return []
        size, at = self._streams[kind]
        [count] = self._file.unpack("I", at)
        padded = size == 8 + count * width
        return self._file.table(layout, at + (8 if padded else 4), count)

    def _module(self, start: int, size: int, name: int) -> _Module:
        [length] = self._file.unpack("I", name)
        path = _text(self._file.read(name + 4, min(length, 2048)))
        system = "\\windows\\" in path.casefold() or signatures.is_system(base_name(path))
        return _Module(base_name(path), start, start + size, system)

    def _walk(self, context: int) -> list[Frame]:
        """By frame pointers, where the processor keeps them. The record's own address may be 0."""
        word, *places = _REGISTERS[self._processor]
        pc, sp, fp = (self._file.unpack(word, context + at)[0] if at else 0 for at in places)
        width = 4 if word == "I" else 8
        words = self._stack(sp, word, width)
        frames = [frame_at(pc, self._modules)]
        while 0 <= (index := (fp - sp) // width) < len(words) - 1 and len(frames) < 256:
            if not (caller := frame_at(words[index + 1], self._modules)).module:
                break
            frames.append(caller)
            fp = words[index] if words[index] > fp else -1
        own = [module for module in self._modules if not module.system]
        if not {frame.module for frame in frames} & {module.name for module in own}:
            # Or every C++ exception and every abort would look the same. A header holds no code.
            code = (w for w in words for m in own[:256] if m.start + 0x1000 <= w < m.end)
            frames += [frame_at(word, own, guessed=True) for word in islice(code, _GUESSES)]
        return frames

    def _stack(self, sp: int, word: str, width: int) -> list[int]:
        for start, size, at in self._memory:
            if at and start <= sp < start + size:
                count = min(start + size - sp, _STACK) // width
                return list(self._file.unpack(f"{count}{word}", at + sp - start))
        return []


def kernel(file: Binary) -> Crash:
    """The header has the bugcheck. Where it happened takes a debugger."""
    wide = file.read(0, 8) == b"PAGEDU64"
    file.need(header := 0x2000 if wide else 0x1000)
    if file.unpack("I", 0xF98 if wide else 0xF88) == (4,):  # a small dump, which gives its size
        file.need(file.unpack("I", header + 4)[0])
    code, *parameters = file.unpack("I4x4Q", 0x38) if wide else file.unpack("5I", 0x28)
    if code == int.from_bytes(b"PAGE", "little"):  # the filler, never overwritten
        raise file.damaged()
    return Crash(f"{code:x}", kernel=True, parameters=[f"{value:x}" for value in parameters])


def _text(raw: bytes) -> str:
    return raw.decode("utf-16-le", "replace").partition("\0")[0]

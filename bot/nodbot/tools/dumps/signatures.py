"""What makes two crashes the same: the exception, and the first few frames of the program's own.

The system's frames are left out wherever they stand. They differ with its version, its symbols
and the processor, and they are alike for every abort.
"""

import hashlib
import re
from collections import Counter

from nodbot.tools.dumps.crash import Crash, Frame, base_name
from nodbot.tools.dumps.names import stable

SIGNIFICANT, SIGNIFICANT_NAMELESS = 5, 12  # with no names, plumbing cannot be told from the rest
_DEEP = 100
_SYSTEM = re.compile(
    r"(?:nt|hal|ntoskrnl|ntkrnlmp|ntdll|kernel32|kernelbase|user32|win32u|ucrtbased?|wow64\w*"
    r"|msvc[rp]\w*|vcruntime\w*|(?:core)?clr|mscorwks|verifier)(?:\.dll|\.exe)?"
    r"|(?:ld|libc|libm|libpthread|libgcc_s|libstdc\+\+|libc\+\+(?:abi)?|lib[a-z]{1,2}san)[.-].*"
    r"|libsystem_.*|(?:lib)?dyld.*",
    re.I,
)
# For a program that is linked statically, and for text that names no modules.
_PLUMBING = re.compile(
    r"_*+(?:GI_.*|libc_.*|pthread_kill.*|raise|gsignal|abort|assert_fail.*|w?assert|assert_rtn"
    r"|malloc_printerr|int_(?:free|malloc|realloc).*|(?:stack_chk|fortify|chk)_fail|kernel_vsyscall"
    r"|cxa_(?:re)?throw|terminate|(?:std|cxxabiv1|gnu_cxx|sanitizer|rustc)::.*"
    r"|<?core::(?:panicking|ptr|ops|hint|option|result|slice|str|iter|fmt|intrinsics|mem|num)::.*"
    r"|<?alloc::(?:alloc|vec|raw_vec|boxed|string|sync|rc|collections)::.*|panic_abort::.*"
    r"|<\S+ as core::slice::.*|c?free|[mc]alloc|realloc|execute_native_thread_routine"
    r"|CxxThrowException|invoke_watson|invalid_parameter.*|report_\w*failure|purecall|.*FailFast.*"
    r"|(?:mem|str)[a-z]+_(?:sse|avx|evex).*|rust_panic.*|rust_begin_unwind|runtime\..*"
    r"|[a-z]{1,2}san(?:_|::).*|g_assertion_.*|(?<=_)(?:start|clone)|clone3|start_thread"
    r"|scrt_common_main.*|invoke_main|\w*CRTStartup)"
)
# Above one of these is a handler, which runs alike after every crash.
_DISPATCH = re.compile(r"<signal handler called>|_sigtramp|__restore_rt|KiUserExceptionDispatch\w*")
# A lambda may be inlined into the library's frame that calls it, which alone then names it.
_CALLS_LAMBDA = re.compile(
    r"std::(?:_Function_handler|thread::_State_impl)<.*?(\w+)(?:\([^()]*\))?::[<{']lambda"
)


def function(frame: Frame) -> str:
    name = frame.symbol.removeprefix(f"{frame.module}!")[:400]
    if owner := _CALLS_LAMBDA.match(name):
        return f"a lambda in {owner[1]}"
    if name == "operator()" or name.endswith("(anonymous)"):  # many functions are called so
        return f"{name} at {base_name(frame.source or '')}"
    return stable(name)


def nameless(frame: Frame) -> bool:
    return bool(re.search(r"(?:^|\+)0x[0-9a-f]+$", frame.symbol))


def is_system(module: str | None) -> bool:
    return bool(_SYSTEM.fullmatch(module or ""))


def own(frames: list[Frame]) -> list[Frame]:
    """The program's own frames, from the fault down."""
    return [frame for frame in _placed(frames) if not is_system(frame.module)]


def _placed(frames: list[Frame]) -> list[Frame]:
    handled = [n for n, frame in enumerate(frames[:64]) if _DISPATCH.fullmatch(function(frame))]
    below = frames[handled[-1] + 1 :] if handled else frames
    return [
        frame
        for frame in below
        if not frame.symbol.startswith("0x") and not _PLUMBING.fullmatch(function(frame))
    ]


def signature(crash: Crash) -> str | None:
    """None if nothing says where it happened: an exception alone would join unrelated crashes."""
    frames = own(crash.frames) or _placed(crash.frames)
    keys = [f"{(frame.module or '').casefold()}!{function(frame)}" for frame in frames]
    if not frames and crash.blamed:
        frames, keys = [Frame(crash.blamed)], [crash.blamed]
    if not frames:
        return None
    counts = Counter(keys)
    most = max(counts.values())
    endless = len(crash.frames) >= _DEEP or frames[-1] in crash.frames[-1:]
    if most > 2 and (crash.overflow or (endless and counts[keys[-1]] > 2)):
        # The stack runs out anywhere in the cycle, or in something that the cycle calls.
        places = sorted(key for key, count in counts.items() if count >= max(2, most // 4))
    else:
        places = list(counts)[: SIGNIFICANT_NAMELESS if nameless(frames[0]) else SIGNIFICANT]
    how = [] if crash.overflow else [crash.reason or "", crash.access or ""]
    if crash.frames and crash.frames[0].symbol.startswith("0x"):
        how.append("a call to nowhere")
    text = "\n".join([crash.exception or "", *how, *places])
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]

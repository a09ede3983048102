# -- base
import ctypes
import os
import sys
import time
import traceback
import typing
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref
from ctypes import c_void_p as Handle

ANY = None
differences = 0
try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    print(f"this needs an NVIDIA driver: {error}", file=sys.stderr)
    sys.exit(2)


class Thread:
    """Has the driver's functions as methods, and calls them on one thread."""

    def __init__(self, is_main: bool = False) -> None:
        self.pool = None if is_main else ThreadPoolExecutor(1)

    def __getattr__(self, name: str) -> typing.Any:
        function = getattr(driver, name)
        return lambda *arguments: self.pool.submit(function, *arguments).result() if self.pool else function(*arguments)


def check(got: int, expected: typing.Any) -> None:
    global differences
    differs = expected is not ANY and got != expected
    differences += differs
    caller = traceback.extract_stack(limit=2)[0]
    print(f"line {caller.lineno}: {caller.line} got {got}" + (", which DIFFERS" if differs else ""), flush=True)


def new_process() -> bool:
    """Forks, and returns True in the child. The parent goes on once the child has called finish()."""
    global differences
    child = os.fork()
    status = os.waitpid(child, 0)[1] if child else 0
    if os.WIFSIGNALED(status):
        print(f"the process died of signal {os.WTERMSIG(status)}", flush=True)
    differences += status != 0
    return child == 0


def finish() -> None:
    os._exit(int(differences > 0))


# -- kernels
PTX = b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nop() { ret; }\n"


# -- spin
# One thread that stays busy for 2,000,000,000 cycles, which is about a second.
SPIN_PTX = b""".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nop() { ret; }
.visible .entry spin() { .reg .u64 a, b; .reg .pred p; mov.u64 a, %clock64;
L: mov.u64 b, %clock64; sub.u64 b, b, a; setp.lt.u64 p, b, 2000000000; @p bra L; ret; }
"""


# -- time_launches
def time_launches(thread: Thread, kernel: Handle, stream: Handle) -> int:
    start, result = time.perf_counter(), 0
    for _ in range(100):
        result = result or thread.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, None, None)
        result = result or thread.cuStreamSynchronize(stream)
    print(f"a launch and its sync: {(time.perf_counter() - start) * 1e4:.1f} us")
    return result


# -- no_call
def no_call(thread: Thread) -> int:
    """The step makes no driver call here, so it cannot fail."""
    return 0


# -- as_runtime
def as_runtime(result: int) -> int:
    """The runtime reports CONTEXT_IS_DESTROYED as INVALID_CONTEXT."""
    return 201 if result == 709 else result


# -- current_is
def current_is(thread: Thread, expected: typing.Any) -> bool:
    current = Handle()
    thread.cuCtxGetCurrent(byref(current))
    return current.value == getattr(expected, "value", None)


# -- stack_is
def stack_is(thread: Thread, restore: bool, expected: typing.Any) -> bool:
    """Bottom first. No call lists a stack, so it is popped, and pushed back if asked."""
    top, stack = Handle(), []
    while thread.cuCtxPopCurrent_v2(byref(top)) == 0:
        stack.append(top.value)
    stack.reverse()
    for context in stack if restore else []:
        thread.cuCtxPushCurrent_v2(Handle(context))
    return stack == [getattr(context, "value", None) for context in expected]


# -- is_active
def is_active(thread: Thread, device: int) -> bool:
    flags, active = ctypes.c_uint(), ctypes.c_int()
    thread.cuDevicePrimaryCtxGetState(device, byref(flags), byref(active))
    return active.value != 0


# -- capture_status
def capture_status(thread: Thread, stream: Handle) -> int:
    """0 for none, 1 for active and 2 for broken."""
    status = ctypes.c_int()
    thread.cuStreamIsCapturing(stream, byref(status))
    return status.value


# -- release_all
def release_all(thread: Thread, device: int) -> int:
    """No call reads the primary's reference count, so its references are counted by releasing them."""
    count = 0
    while thread.cuDevicePrimaryCtxRelease_v2(device) == 0:
        count += 1
    return count


# -- shut_down_cuda
# C's exit handlers run newest first. Ours is older than CUDA's, so it runs after that one, and holds the exit up.
libc = ctypes.CDLL(None)
shut_down = os.pipe()


@ctypes.CFUNCTYPE(None, Handle)  # type: ignore[untyped-decorator]
def after_cuda(_: int) -> None:
    os.write(shut_down[1], b".")
    while True:
        libc.pause()


def outlive_cuda() -> None:
    libc.__cxa_atexit(after_cuda, None, None)


def shut_down_cuda() -> None:
    ThreadPoolExecutor(1).submit(libc.exit, 0)
    os.read(shut_down[0], 1)

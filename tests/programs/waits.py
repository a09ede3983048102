"""Threads that wait, on the stand-in. usage: waits.py CASE. Those that hang print "ready", and go on at a line."""
import ctypes as C
import os
import signal
import sys
import threading
import time

import driver
import indexer
from driver import check, cu, make

primary = driver.retain_primary()
check(cu.cuCtxSetCurrent(primary))
sleep, side, own = indexer.kernel(), indexer.stream(), indexer.stream()
CALLBACK = C.CFUNCTYPE(None, C.c_void_p)
# handshake.h describes these three.
standin = C.CDLL("libcuda.so.1")
will_wait = standin.standin_will_wait
await_waiters = standin.standin_await_waiters
ready_after_waiters = standin.standin_ready_after_waiters


def start(work):
    thread = threading.Thread(target=lambda: check(cu.cuCtxSetCurrent(primary)) or work(), name=work.__name__)
    thread.start()
    return thread


def launch(stream, milliseconds):
    check(cu.cuLaunchKernel(sleep, milliseconds, 1, 1, 1, 1, 1, 0, stream, None, None))


def hang():
    def metrics():
        will_wait()
        cu.cuCtxSynchronize()  # waits

    def checkpointer():
        will_wait()
        cu.cuEventSynchronize(event)  # waits

    event = make(cu.cuEventCreate, 0)
    indexer.then(side, C.CDLL(None).getchar)  # blocks
    check(cu.cuEventRecord(event, side))
    check(cu.cuStreamWaitEvent(None, event, 0))  # links
    start(metrics)
    # An object whose dict has been asked for keeps its attributes elsewhere.
    thread = start(checkpointer)
    vars(thread)["extra"] = 1
    ready_after_waiters(3)
    will_wait()
    cu.cuStreamSynchronize(None)  # waits
    print("done", flush=True)
    sys.stdin.readline()


def habit():
    def loop(stream):
        for turn in range(300):
            if turn < 299:
                launch(stream, 0)  # expected
                cu.cuStreamSynchronize(stream)  # expected
            else:
                will_wait()
            if turn in (0, 299):
                launch(stream, 60000 if turn else 0)  # blocks
                cu.cuStreamSynchronize(stream)  # waits

    def worker():
        loop(side)

    start(worker)
    ready_after_waiters(2)
    loop(own)


def lock():
    def tidy():
        will_wait()
        cu.cuMemFree_v2(scratch)  # holds

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    scratch = driver.allocate(8 << 20)
    indexer.then(side, C.CDLL(None).getchar)  # blocks
    start(tidy)
    # It is ready twice: once the free waits, and once the launch does. The launch is made at a signal.
    ready_after_waiters(1)
    signal.sigwait([signal.SIGUSR1])
    ready_after_waiters(2)
    will_wait()
    cu.cuLaunchKernel(sleep, 0, 1, 1, 1, 1, 1, 0, own, None, None)  # waits


def reset():
    def closer():
        cu.cuDevicePrimaryCtxReset_v2(0)  # holds

    def ask():
        cu.cuDevicePrimaryCtxGetState(0, C.byref(C.c_int()), C.byref(C.c_int()))

    for _ in range(600):
        ask()
    indexer.then(side, C.CDLL(None).getchar)  # blocks
    start(closer)
    ready_after_waiters(1)
    will_wait()
    while True:
        ask()


def deadlock(library=C.PyDLL):
    def publish(_):
        await_waiters(1)  # starves
        # This stands for work, so that a wait that lets the GIL go is long enough to be seen.
        time.sleep(0.1)

    callback = CALLBACK(publish)
    synchronize = library("libcuda.so.1").cuCtxSynchronize
    indexer.then(side, callback)  # blocks
    ready_after_waiters(1)
    will_wait()
    synchronize()  # waits


def gil_let_go():
    deadlock(C.CDLL)


def gil_held_for_a_kernel():
    launch(own, 600)
    C.PyDLL("libcuda.so.1").cuCtxSynchronize()


def free_behind_kernel():
    scratch = driver.allocate(8 << 20)
    for _ in range(2):
        indexer.run(sleep, side, 0)
        indexer.wait(side)
    indexer.run(sleep, side, 500)  # culprit
    cu.cuMemFree_v2(scratch)


def default_behind_blocking():
    host, buffer = C.create_string_buffer(8), driver.allocate(8)
    indexer.run(sleep, indexer.stream(non_blocking=False), 500)  # culprit
    cu.cuMemcpyDtoH_v2(host, buffer, C.c_size_t(8))


def server_behind_neighbour():
    def index():
        is_steady.wait()
        indexer.run(sleep, side, 500)  # culprit

    is_steady = threading.Event()
    start(index)
    for request in range(40):
        if request == 28:
            is_steady.set()
        launch(own, 0)
        cu.cuCtxSynchronize()
        # This is the pace at which requests arrive.
        time.sleep(0.025)


def own_work():
    start(lambda: indexer.run(sleep, side, 0)).join()
    launch(own, 500)
    cu.cuCtxSynchronize()


def own_work_through_a_library():
    indexer.run(sleep, side, 500)
    cu.cuCtxSynchronize()


def own_work_beside_a_neighbours():
    start(lambda: indexer.run(sleep, side, 700)).join()
    launch(own, 300)
    cu.cuStreamSynchronize(own)
    indexer.wait(side)


def two_contexts(at_once=True):
    def plugin():
        context = driver.create_context()  # culprit
        kernel = indexer.kernel()
        for _ in range(30):
            indexer.run(kernel, None, 20)
            indexer.wait(None)
        check(cu.cuCtxDestroy_v2(context))

    thread = start(plugin)
    if not at_once:
        thread.join()
    for _ in range(30):
        launch(own, 20)
        cu.cuStreamSynchronize(own)


def contexts_in_turn():
    two_contexts(at_once=False)


def free_in_callback():
    def release(staging):
        cu.cuMemFreeHost(C.c_void_p(staging))  # culprit

    callback = CALLBACK(release)
    for _ in range(3):
        indexer.then(side, callback, make(cu.cuMemAllocHost_v2, C.c_size_t(4096)).value)
        indexer.wait(side)


def rank():
    if os.environ["RANK"] == "1":
        indexer.then(side, C.CDLL(None).getchar)
        ready_after_waiters(1)
        will_wait()
        cu.cuCtxSynchronize()  # waits
    signal.pause()  # barrier


globals()[sys.argv[1]]()

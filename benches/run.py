"""Measures every speed and memory target, each beside its baseline in the same run.

usage: python3 benches/run.py CTXTOP [PART...]

The parts are calls, torch, whole, races, overruled, switched, startup, screen and triad, which need a GPU, and storm,
blocks, replay and job, which need none. The PyTorch parts need torchvision too, and `overruled` needs CuPy. A baseline
that is not installed is reported as missing.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from statistics import mean, median, stdev

from screen import Screen

HERE = Path(__file__).resolve().parent
STANDIN = HERE.parent / "tests" / "standin"
CTXTOP = str(Path(sys.argv[1]).resolve())
SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)
WATCH = [CTXTOP, "run", "--report", os.devnull, "--"]
# The measured process keeps one core to itself. ctxtop may use any.
PIN = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
# Each of torch_loops.py's loops, how often it runs in a short round, and its limit.
LOOPS = [("launch", 2000, "+3%"), ("train", 10, "+1%"), ("train-small", 10, "+5%"), ("resnet18", 3, "+5%")]
TENSORS = [CTXTOP, "run", "--tensors", "--report", os.devnull, "--"]


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def seconds(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def report(what: str, figure: str, target: str = "") -> None:
    print(f"{what:54}{figure}{f'   (target: {target})' if target else ''}", flush=True)


def build_calls(real: bool) -> list[str]:
    standin = WORK / "standin"
    if not standin.exists():
        standin.mkdir()
        flags = ["-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-ldl", "-pthread"]
        run("cc", STANDIN / "cuda.c", *flags, "-o", standin / "libcuda.so.1")
        run("cc", "-O2", f"-I{STANDIN}", HERE / "calls.c", standin / "libcuda.so.1", "-pthread", "-o", WORK / "calls")
    return [*([] if real else ["env", f"LD_LIBRARY_PATH={standin}"]), str(WORK / "calls")]


def watchers() -> dict[str, list[str]]:
    """Each way of running a program, as a prefix for its command."""
    # With no reader, so that the agent's cost can be told from ctxtop's own.
    alone = ["sh", "-c", 'eval "$("$0" env)" && exec "$@"', CTXTOP]
    found = {"bare": [], "bare again": [], "agent alone": alone, "ctxtop": WATCH}
    places = [Path("/usr/local/cuda/lib64"), *(Path(place) / "nvidia" for place in sys.path)]
    cupti = next((path for place in places for path in place.glob("**/libcupti.so.*")), None)
    if cupti:
        run(
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            HERE / "cupti.c",
            cupti,
            f"-Wl,-rpath,{cupti.parent}",
            "-o",
            WORK / "cupti.so",
        )
        found["CUPTI"] = ["env", f"CUDA_INJECTION64_PATH={WORK / 'cupti.so'}"]
    else:
        report("CUPTI", "missing")
    return found


def calls() -> None:
    program, ways = build_calls(real=True), watchers()
    best: dict[str, dict[str, float]] = {way: {} for way in ways}
    for _ in range(5):
        for way, prefix in ways.items():
            for name, figure in (line.split() for line in run(*prefix, *PIN, *program).splitlines()):
                best[way][name] = min(float(figure), best[way].get(name, float("inf")))
    for name, target in {"get": "+15", "set": "+15", "pair": "+100", "launch": ""}.items():
        added = ", ".join(f"{way} {best[way][name] - best['bare'][name]:+.1f}" for way in list(ways)[1:])
        report(f"native {name}, ns", f"bare {best['bare'][name]:.1f}; {added}", target)


def spread(ratios: list[float]) -> str:
    """The mean of one ratio for each process, with its standard error."""
    error = f" ±{stdev(ratios) / len(ratios) ** 0.5:.1%}" if len(ratios) > 1 else ""
    return f"{mean(ratios) - 1:+.1%}{error}"


def start_loops(stack: ExitStack, prefix: list[str]) -> subprocess.Popen[str]:
    command = [*prefix, sys.executable, str(HERE / "torch_loops.py")]
    return stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, text=True))


def ask(process: subprocess.Popen[str], request: str) -> float:
    assert process.stdin and process.stdout
    print(request, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def warm_and_pin(process: subprocess.Popen[str], request: str = "train 3") -> None:
    ask(process, request)
    pid = process.pid
    while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        pid = int(children[0])
    os.sched_setaffinity(pid, {int(PIN[-1])})


def ask_all(processes: list[subprocess.Popen[str]], request: str) -> None:
    with ThreadPoolExecutor(len(processes)) as pool:
        list(pool.map(partial(ask, request=request), processes))


def compare(
    started: list[tuple[str, subprocess.Popen[str]]], request: str, rounds: int
) -> tuple[float, dict[str, list[float]]]:
    """The bare figure, and each process's figure over that of the bare ones in the same round."""
    rows = [{p: ask(p, request) for _, p in Random(turn).sample(started, len(started))} for turn in range(rounds)]
    bare = [median(row[process] for way, process in started if way == "bare") for row in rows]
    ratio = {p: median(row[p] / base for row, base in zip(rows, bare, strict=True)) for _, p in started}
    base = mean(ratio[process] for way, process in started if way == "bare")
    others = [way for way in dict(started) if way != "bare"]
    return median(bare), {way: [ratio[p] / base for its, p in started if its == way] for way in others}


def blocks() -> None:
    pools = HERE.parent / "tests" / "pools"
    build_calls(real=False)
    driver = WORK / "standin" / "libcuda.so.1"
    run("cc", "-shared", "-fPIC", pools / "c10.c", "-Wl,-soname,libc10.so", "-o", WORK / "libc10.so")
    run("cc", "-shared", "-fPIC", pools / "c10_cuda.c", WORK / "libc10.so", driver, "-o", WORK / "libc10_cuda.so")
    linked = [WORK / "libc10_cuda.so", driver, f"-Wl,-rpath-link,{WORK}"]
    run("cc", "-O2", f"-I{STANDIN}", HERE / "blocks.c", *linked, "-o", WORK / "blocks")
    program = ["env", f"LD_LIBRARY_PATH={WORK}:{driver.parent}", WORK / "blocks"]
    for count in (1_000_000, 10_000_000):
        added = (int(run(*TENSORS, *program, count)) - int(run(*WATCH, *program, count))) / 1024
        report(f"{count:,} live blocks under --tensors", f"{added:.0f} MiB more at most", "160 MiB")


def switched() -> None:
    with ExitStack() as stack:
        started = [start_loops(stack, WATCH) for _ in range(8)]
        ask_all(started, "train 3")
        for process in started:
            warm_and_pin(process)
        # ResNet-50 takes too much of the GPU's memory for all the processes that `torch` starts.
        for name, count, target in [*LOOPS, ("resnet50", 1, "+1%")]:
            ratios = [ask(process, f"{name} {count} 40") for process in started]
            whole = median(ask(process, f"{name} {count}") for process in started)
            report(f"PyTorch {name}, hooks in and out of one process", f"{spread(ratios)} of {whole:.0f} ns", target)


def whole() -> None:
    """Whole processes beside a bare control, at each depth and under PyTorch's own history."""
    ways = {"bare": [], "bare again": [], "ctxtop": WATCH, "--tensors": TENSORS, "history": ["env", "HISTORY=1"]}
    with ExitStack() as stack:
        started = [(way, start_loops(stack, prefix)) for _ in range(6) for way, prefix in ways.items()]
        for request in ("launch 2000", "resnet18 3"):
            ask_all([process for _, process in started], request)
        for _, process in started:
            warm_and_pin(process, "launch 1")
        for request, rounds in [("launch 2000", 24), ("resnet18 20", 8)]:
            bare, found = compare(started, request, rounds)
            added = ", ".join(f"{way} {spread(ratios)}" for way, ratios in found.items())
            report(f"PyTorch {request}, whole processes, ns", f"bare {bare:.0f}; {added}")


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def races() -> None:
    """The cost of `--races` once its measurements are over, beside that of PyTorch's own sanitizer."""
    checked = [CTXTOP, "run", "--races", "--report", os.devnull, "--"]
    ways = [("bare", []), ("--races", checked)] * 3 + [("PyTorch's sanitizer", ["env", "TORCH_CUDA_SANITIZER=1"])]
    with ExitStack() as stack:
        started = [(way, start_loops(stack, prefix)) for way, prefix in ways]
        ask_all([process for _, process in started], "resnet18 5")
        bare, found = compare(started, "resnet18 10", 4)
        added = ", ".join(f"{way} {mean(ratios):.2f} times" for way, ratios in found.items())
        report("PyTorch resnet18, ns", f"bare {bare:.0f}; {added}", "2 times")
        process = dict(started)["--races"]
        for more, steps in [(255, 300), (2700, 3000)]:
            ask(process, f"resnet18 {more}")
            figures = f"program {ask(process, 'memory 1'):.0f}, ctxtop {resident_mib(process.pid):.0f}"
            report(f"memory after {steps} steps under --races, MiB", figures, "no growth")


def overruled() -> None:
    """A program that meets its fault at each turn of a loop, beside the mended one at the same depth."""

    def turn(fault: str, is_mended: bool) -> float:
        options = [*(["--races"] if fault == "race" else []), *([] if is_mended else ["--overrule", "*"])]
        program = [sys.executable, HERE / "faulty_loops.py", fault, *(["mended"] if is_mended else [])]
        return float(run(CTXTOP, "run", *options, "--report", os.devnull, "--", *program))

    for fault in ("reset", "displaced", "displaced-and-read", "race"):
        mended = turn(fault, is_mended=True)
        ratio = turn(fault, is_mended=False) / mended
        report(f"a loop with {fault}, ns", f"mended {mended:.0f}; overruled {ratio:.2f} times", "2 times")


def torch() -> None:
    ways = watchers()
    # One process differs from the next by a few percent, so there are several of each.
    copies = {way: 1 if way == "CUPTI" else 8 for way in ways}
    if shutil.which("compute-sanitizer"):
        ways["compute-sanitizer"], copies["compute-sanitizer"] = ["compute-sanitizer", "--log-file", os.devnull], 1
    with ExitStack() as stack:
        started = [
            (way, start_loops(stack, ways[way]))
            for copy in range(max(copies.values()))
            for way in ways
            if copy < copies[way]
        ]
        quick = [(way, process) for way, process in started if way != "compute-sanitizer"]
        measure = partial(compare, quick)
        for way, process in started:
            warm_and_pin(process, "train 3" if way != "compute-sanitizer" else "launch 3")
        for name, count, target in LOOPS:
            for size, rounds in [(count, 30), (count * 10, 3)]:
                bare, found = measure(f"{name} {size}", rounds)
                added = ", ".join(f"{way} {spread(ratios)}" for way, ratios in found.items())
                report(f"PyTorch {name} x{size}, ns", f"bare {bare:.0f}; {added}", target)
        sanitised = [ask(process, "launch 2000") for way, process in started if way == "compute-sanitizer"]
        report("PyTorch launch under compute-sanitizer, ns", f"{sanitised[0]:.0f}" if sanitised else "missing")
        bare, found = measure("pair 5000", 5)
        report("Python push and pop, ns", f"bare {bare:.0f}; ctxtop {(mean(found['ctxtop']) - 1) * bare:+.0f}")
        bare, found = measure("memory 1", 1)
        added = ", ".join(f"{way} {(mean(ratios) - 1) * bare:+.1f}" for way, ratios in found.items())
        report("PyTorch private and shared memory, MiB", f"bare {bare:.0f}; {added}", "+16")


def startup() -> None:
    program = [*build_calls(real=True), "idle"]
    # An idle GPU takes long, and erratically so, to wake for its first process.
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    pairs = [(seconds(*program), seconds(*WATCH, *program)) for _ in range(9)]
    added = median(watched - bare for bare, watched in pairs)
    report(
        "start and end of a CUDA program, ms",
        f"bare {median(bare for bare, _ in pairs) * 1e3:.0f}; ctxtop {added * 1e3:+.0f}",
        "+50",
    )


def screen() -> None:
    for name, drawn in {CTXTOP: b"quit", "nvtop": b"Quit"}.items():
        if not shutil.which(name):
            report(name, "missing")
            continue
        frames = []
        for _ in range(5):
            with Screen([name]) as shown:
                frames.append(shown.until(drawn, shown.started))
        with Screen([name]) as shown:
            shown.drain(2)
            idle = f"idle {shown.cpu_percent(8):.2f}% and {shown.resident_mib():.0f} MiB"
            users = run("nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader").split()
            idle += f", {len(users)} processes with a context"
        report(Path(name).name, f"first frame {median(frames):.0f} ms, {idle}", "50 ms, 0.5%" if name == CTXTOP else "")
    script = WORK / "busy.ctx"
    script.write_text("a: cudaSetDevice 0\na: bench start\nb@w: create c\nb@w: bench spin\nsay Busy.\n")
    with Screen([CTXTOP, "play", str(script)]) as shown:
        shown.until(b"quit", shown.started)
        shown.press(b"    ", b"Busy.")
        keys = [shown.press(b"?", b"Help" if at % 2 == 0 else b"restart") for at in range(40)]
    report("key to frame while the GPU is busy, ms", f"median {median(keys):.1f}, worst {max(keys):.1f}", "16")


def triad() -> None:
    script = WORK / "triad.ctx"
    script.write_text("a: cudaSetDevice 0\na: bench\n")
    report(
        "benchmark kernel", run(CTXTOP, "check", "--backend", "gpu", script).splitlines()[0].split(": ")[1], "the copy"
    )


def storm() -> None:
    trace = WORK / "storm.trace"
    for pairs in (10_000_000, 100_000_000):
        said = run(
            CTXTOP, "run", "--trace", trace, "--report", "/dev/stdout", *build_calls(real=False), "storm", 64, pairs
        )
        lost = "events were lost" if "overwritten" in said else "nothing lost"
        report(f"64 threads, {pairs:,} pairs", f"trace of {trace.stat().st_size:,} bytes, {lost}", "10 MB")


def replay() -> None:
    trace = WORK / "long.trace"
    for events in (1_000_000, 10_000_000):
        run(CTXTOP, "run", "--trace", trace, "--report", os.devnull, *build_calls(real=False), "events", events)
        rates, seeks = [], []
        for _ in range(5):
            with Screen([CTXTOP, "replay", str(trace)]) as shown:
                rates.append(events / shown.until(b"quit", shown.started) / 1e3)
                seeks += [shown.press(key, b"\x1b") for key in [b"["] * 19 + [b"]"] * 19]
                memory = shown.resident_mib()
        rate = f"{median(rates):.1f} M events/s ({min(rates):.1f} to {max(rates):.1f})"
        figures = f"{rate}, worst seek {max(seeks):.0f} ms, {memory:.0f} MiB"
        report(f"replay of {events:,} events", figures, "2 M/s, 100 ms")


def job() -> None:
    usual = HERE.parent / "tests" / "formats" / "v2" / "four_frameworks_libraries.trace"
    for count in (512, 5120):
        folder = WORK / f"job{count}"
        folder.mkdir()
        for task in range(count):
            shutil.copy(usual, folder / f"{task}.trace")
        for form in ("text", "json"):
            start = time.perf_counter()
            process = subprocess.Popen([CTXTOP, "report", "--format", form, folder], stdout=subprocess.DEVNULL)
            memory = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
            figures = f"{time.perf_counter() - start:.1f} s, {memory:.0f} MiB"
            report(f"{count} traces as {form}", figures, "5 s, 500 MiB" if count == 512 else "linear")


PARTS: list[Callable[[], None]] = [
    *(calls, torch, whole, races, overruled, switched, startup, screen, triad),
    *(storm, blocks, replay, job),
]

for part in PARTS:
    if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
        part()

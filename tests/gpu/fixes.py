"""On a real GPU, with nothing else on it: each fix that names an API is applied to its workload, which must then work.

usage: fixes.py CTXTOP FOLDER [NAME...]   The changed programs and their traces are left in FOLDER.
"""

import sys

from watching import FOLDER, WORKLOADS, check, check_together, watch

FIRST = "import torch\n"


def variable(name, value):
    return FIRST, f"import os\nos.environ['{name}'] = '{value}'\n{FIRST}"


# For each fix: its workload, the words in the advice, and the text of the program with what replaces it.
FIXES = {
    "from_external": (
        "reports/op_missed_by_capture",
        "cupy.cuda.Stream.from_external(torch.cuda.current_stream())",
        "    view *= 0",
        "    with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):\n        view *= 0",
    ),
    "current_stream": (
        "reports/extension_on_default_stream",
        "getCurrentCUDAStream",
        "0, None, None, None",
        "0, driver.C.c_void_p(torch.cuda.current_stream().cuda_stream), None, None",
    ),
    "thread_local": (
        "reports/capture_hit_by_prefetch_thread",
        'capture_error_mode="thread_local"',
        "CUDAGraph())",
        'CUDAGraph(), capture_error_mode="thread_local")',
    ),
    "collect_first": (
        "reports/collector_frees_in_capture",
        "gc.collect()",
        "with torch.cuda.graph(torch.cuda.CUDAGraph()):\n    del solver",
        "del solver\ngc.collect()\nwith torch.cuda.graph(torch.cuda.CUDAGraph()):",
    ),
    "wait_stream": ("reports/side_stream_never_joined", "wait_stream", "turn == 0", "True"),
    "last_error": (
        "reports/host_memory_pinned_twice",
        "cudaGetLastError()",
        'print(f"pinning',
        'from ctypes import CDLL\nCDLL(f"libcudart.so.{torch.version.cuda[:2]}").cudaGetLastError()\nprint(f"pinning',
    ),
    "set_device": (
        "faulty/worker_without_context",
        "cudaSetDevice",
        "driver.allocate(1 << 20)",
        "__import__('cupy').cuda.runtime.setDevice(0) or driver.allocate(1 << 20)",
    ),
    "let_go_of_the_gil": (
        "waits/callback_waits_for_gil",
        "ctypes.CDLL",
        "minicache.flush()",
        "minicache.C.CDLL('libcuda.so.1').cuCtxSynchronize()",
    ),
    "free_async": ("waits/free_stalls_server", "cudaFreeAsync", "Memory(8 << 20)", "malloc_async(8 << 20)"),
    "eager": (
        "waits/first_launch_stalls_copier",
        "CUDA_MODULE_LOADING=EAGER",
        *variable("CUDA_MODULE_LOADING", "EAGER"),
    ),
    "oom_preallocate": ("memory/oom_jax_took_the_card", "XLA_PYTHON_CLIENT_PREALLOCATE=false", '"true"', '"false"'),
    "oom_fraction": (
        "memory/oom_jax_took_the_card",
        "XLA_CLIENT_MEM_FRACTION",
        *variable("XLA_CLIENT_MEM_FRACTION", "0.1"),
    ),
    "oom_empty_cache": (
        "memory/oom_then_cleanup",
        "torch.cuda.empty_cache()",
        "try:",
        "activations = None\ntorch.cuda.empty_cache()\ntry:",
    ),
    "oom_free_all_blocks": (
        "memory/oom_cupy_keeps_its_pool",
        "cupy.get_default_memory_pool().free_all_blocks()",
        "del scratch",
        "del scratch\ncupy.get_default_memory_pool().free_all_blocks()",
    ),
    "oom_expandable": (
        "memory/oom_fragments",
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
        *variable("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"),
    ),
}


def notable(report):
    return [each for each in report["findings"] if each["level"] != "note" or "seconds" in each]


def fix(name):
    workload, advice, old, new = FIXES[name]
    text = (WORKLOADS / f"{workload}.py").read_text()
    faulty, fixed = FOLDER / f"{name}_before.py", FOLDER / f"{name}_after.py"
    faulty.write_text(text)
    fixed.write_text(text.replace(old, new))
    is_advised = any(advice in each["fix"] for each in notable(watch(faulty)[1]))
    done, report = watch(fixed)
    works = done.returncode == 0 and not notable(report) and "deprecated" not in done.stderr
    left = [each["summary"] for each in notable(report)]
    return is_advised and works, f"advised: {is_advised}; then {done.stdout[-80:]!r} {done.stderr[-300:]} {left}"


alone = [name for name in FIXES if name.startswith("oom_") or name in ("eager", "free_async")]
results = [check_together([(fix, name) for name in FIXES if name not in alone])]
results += [check((fix, name)) for name in alone]
sys.exit(not all(results))

"""A plug-in with a static runtime is loaded, used and unloaded three times, beside CuPy."""
import _ctypes
import ctypes
import subprocess
import tempfile

import cupy

SOURCE = '__global__ void nop() {}\nextern "C" int work() { nop<<<1, 1>>>(); return cudaDeviceSynchronize(); }'
x = cupy.arange(8)
with tempfile.NamedTemporaryFile("w", suffix=".cu") as source, tempfile.TemporaryDirectory() as folder:
    print(SOURCE, file=source, flush=True)
    subprocess.run(["nvcc", source.name, "-shared", "-Xcompiler", "-fPIC", "-o", f"{folder}/libfilter.so"], check=True)
    for _ in range(3):
        plugin = ctypes.CDLL(f"{folder}/libfilter.so")
        print(plugin.work())
        _ctypes.dlclose(plugin._handle)
print(x.get().sum())

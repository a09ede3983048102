"""A table keeps only the array interface of each CuPy temporary, so CuPy's pool gives every column the same block.

After https://github.com/NVIDIA/cudf/issues/2779
"""
import sys

import cupy
from numba import cuda

FIXED = "fixed" in sys.argv


def column(array):
    return cuda.from_cuda_array_interface(array.__cuda_array_interface__, owner=array if FIXED else None)


cupy.full(1000, 9.0).get()  # loads the kernel
table = {}
for name, value in (("age", 1.0), ("height", 2.0), ("weight", 3.0)):
    table[name] = column(cupy.full(1000, value))  # culprit: stale-tensor
print("expected [1.0, 2.0, 3.0], got", [each.copy_to_host()[0].item() for each in table.values()])

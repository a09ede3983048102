"""Prints src/capture/signatures.txt: which arguments of each driver function are handles.

usage: python3 tools/signatures.py PATH/TO/cuda.h
"""

import re
import sys
from pathlib import Path

ROLES = {
    "CUcontext": "c",
    "CUdeviceptr": "m",
    "CUstream": "s",
    "CUevent": "e",
    "CUmodule": "o",
    "CUfunction": "f",
}
RECORDED_ARGUMENTS = 11
# The agent copies the handles in these calls' structures into the last recorded arguments.
FROM_STRUCTURES = {"cuLaunchKernelEx": "----------s", "cuMemcpy2D": "---------mm", "cuMemcpy3D": "---------mm"}


def role(parameter: str) -> str:
    return "-" if "*" in parameter else ROLES.get(parameter.split()[0], "-")


def signatures(header: str) -> dict[str, str]:
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    found: dict[str, str] = {}
    for name, parameters in re.findall(r"CUresult CUDAAPI (cu\w+)\s*\(([^()]+)\);", header):
        roles = "".join(map(role, parameters.split(","))).ljust(RECORDED_ARGUMENTS, "-")
        extra = next((extra for prefix, extra in FROM_STRUCTURES.items() if name.startswith(prefix)), "")
        if "Batch" not in name and extra:
            roles = "".join(max(pair) for pair in zip(roles, extra, strict=False))
        found.setdefault(name.removesuffix("_ptsz").removesuffix("_ptds"), roles[:RECORDED_ARGUMENTS].rstrip("-"))
    return {
        name: roles
        for name, roles in found.items()
        if roles and ("_" not in name or found.get(name.split("_")[0]) != roles)
    }


if __name__ == "__main__":
    for function, letters in sorted(signatures(Path(sys.argv[1]).read_text()).items()):
        print(function, letters)

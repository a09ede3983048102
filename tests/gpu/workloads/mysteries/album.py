"""The trace of the challenge `lost-kernel`."""
import cupy
import driver

cu = driver.cu


def read_tags(picture):
    cu.cuCtxPushCurrent_v2(tagger)
    cu.cuMemFree_v2(driver.make(cu.cuMemAlloc_v2, 4096))
    cu.cuCtxPopCurrent_v2(None)


def find_faces(picture):
    cu.cuCtxPushCurrent_v2(finder)
    if picture == "landscape":
        return
    cu.cuMemFree_v2(driver.make(cu.cuMemAlloc_v2, 4096))
    cu.cuCtxPopCurrent_v2(None)


pixels = cupy.ones(1 << 20)
pixels.fill(1)
tagger = driver.make(cu.cuCtxCreate_v2, 0, 0)
cu.cuCtxPopCurrent_v2(None)
finder = driver.make(cu.cuCtxCreate_v2, 0, 0)
cu.cuCtxPopCurrent_v2(None)
for picture in ["portrait", "landscape"]:
    find_faces(picture)
    read_tags(picture)
    pixels.fill(2)

"""A plug-in's early return skips its pop, so the stack grows and CuPy lands in the wrong context."""
import cupy
import driver

x = cupy.ones(1 << 20)
private = driver.create_context()
kernel = driver.load_kernel()
driver.make(driver.cu.cuCtxPopCurrent_v2)


def process(frame):
    driver.check(driver.cu.cuCtxPushCurrent_v2(private))  # culprit: unbalanced-stack
    if not frame:
        return
    driver.launch(kernel)
    driver.make(driver.cu.cuCtxPopCurrent_v2)


for frame in ("first", "", "second", "", ""):
    process(frame)
print("plug-in's context left current:", driver.current() == private.value)
print("sum:", cupy.ones(1 << 20).get().sum())

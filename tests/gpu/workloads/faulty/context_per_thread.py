"""Each request's thread creates a context, and ends without destroying it."""
import threading

from cuda.bindings import driver


def handle():
    driver.cuCtxCreate(None, 0, 0)  # culprit: context-leak
    driver.cuMemFree(driver.cuMemAlloc(1 << 20)[1])


driver.cuInit(0)
for _request in range(5):
    thread = threading.Thread(target=handle)
    thread.start()
    thread.join()

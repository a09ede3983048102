"""CuPy destroys a stream that another library had noted down for freeing its buffer later."""
import faulthandler

import cupy
import minitensor

faulthandler.enable()
stream = cupy.cuda.Stream(non_blocking=True)
buffer = minitensor.Buffer(1 << 20, stream.ptr)
stream.synchronize()
del stream  # culprit: stale-handle
print("freeing on the dead stream: an error or a crash should follow", flush=True)
try:
    buffer.free()
    print("the driver accepted the stale handle")
except RuntimeError as error:
    print("minitensor:", error)

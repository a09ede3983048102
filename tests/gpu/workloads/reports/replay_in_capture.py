"""A session replays its own graph inside its caller's capture. After microsoft/onnxruntime#32081."""
import cupy

stream, x = cupy.cuda.Stream(non_blocking=True), cupy.ones(8)
x += 1
with stream:
    stream.begin_capture()
    x += 1
    inner = stream.end_capture()
    stream.begin_capture()
    try:
        inner.launch()  # culprit: capture-broken
    finally:
        stream.end_capture()

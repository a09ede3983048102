"""A Python stream callback needs the GIL, while an extension holds the GIL and waits for that stream."""
import faulthandler
import time

import cupy
import minicache


def publish(message):
    time.sleep(1)  # any I/O would do: it lets go of the GIL, and needs it back
    print(message)


stream = cupy.cuda.Stream()
stream.launch_host_func(publish, "stored")
print("flushing: a hang is ended after 6 s, with both stacks", flush=True)
faulthandler.dump_traceback_later(6, exit=True)
minicache.flush()  # culprit: callback-deadlock
faulthandler.cancel_dump_traceback_later()
print("no deadlock")

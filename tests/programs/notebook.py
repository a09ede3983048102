"""Runs cells on a real kernel. The third calls a function from the second, which resets the device. Later ones free
a buffer twice, under a magic.

It then prints "ready", and ends at a line.
"""
from jupyter_client.manager import start_new_kernel

CELLS = [
    "import driver\ndriver.cu.cuCtxSetCurrent(driver.retain_primary())\nx = driver.allocate(64)",
    "\n\ndef tidy():\n    driver.cu.cuDevicePrimaryCtxReset_v2(0)",
    "tidy()",
    "driver.cu.cuMemsetD8_v2(x, 0, 1)",
    (
        "%%time\ndriver.retain_primary(); timed = driver.allocate(64)\ndriver.cu.cuMemFree_v2(timed)\n"
        "driver.cu.cuMemFree_v2(timed)"
    ),
    "%%capture\n\ncaptured = driver.allocate(64)\ndriver.cu.cuMemFree_v2(captured)\n",
    "driver.cu.cuMemFree_v2(captured)",
]

manager, client = start_new_kernel()
for cell in CELLS:
    client.execute_interactive(cell)
print("\nready", flush=True)
input()
client.stop_channels()
manager.shutdown_kernel()

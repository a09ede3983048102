"""A worker thread calls the driver although the context is current on the main thread only."""
import threading

import driver

driver.check(driver.cu.cuCtxSetCurrent(driver.retain_primary()))
worker = threading.Thread(target=lambda: driver.allocate(1 << 20))  # culprit: no-current-context
worker.start()
worker.join()

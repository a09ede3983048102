"""An installed package loses its buffer to a reset made in a generator, on a thread, in a method with a wide name."""
import atexit
import threading

import driver
import unheard_of


class Tidy:
    def schließen_閉(self):
        yield driver.cu.cuDevicePrimaryCtxReset_v2(0)  # culprit python


buffer = unheard_of.start()
atexit.register(unheard_of.stop)
thread = threading.Thread(target=lambda: list(Tidy().schließen_閉()))
thread.start()
thread.join()
print(unheard_of.read(buffer))

"""The trace of the challenge `vanished-array`."""
import cupy
import driver

cu = driver.cu


class Scaler:
    def open(self):
        self.context = driver.make(cu.cuDevicePrimaryCtxRetain, 0)

    def close(self):
        cu.cuDevicePrimaryCtxRelease_v2(0)


class Encoder:
    def close(self):
        cu.cuDevicePrimaryCtxRelease_v2(0)


image = cupy.cuda.alloc(1 << 20)
scaler, encoder = Scaler(), Encoder()
scaler.open()
image.memset(0, 256)
scaler.close()
image.memset(1, 256)
encoder.close()
image.memset(2, 256)

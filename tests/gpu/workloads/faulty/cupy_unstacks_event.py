"""CuPy's Device.use() replaces the program's context, whose event then cannot be recorded."""
import cupy
import driver

driver.create_context()
event = driver.make(driver.cu.cuEventCreate, 0)
cupy.cuda.Device(0).use()  # culprit: context-displaced
driver.check(driver.cu.cuEventRecord(event, None))

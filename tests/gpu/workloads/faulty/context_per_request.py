"""Each request creates a context, pops it and forgets it: about 0.5 GiB a time."""
import driver

for _request in range(5):
    driver.create_context()  # culprit: context-leak
    driver.allocate(1 << 20)
    driver.make(driver.cu.cuCtxPopCurrent_v2)

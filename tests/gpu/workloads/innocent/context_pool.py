"""Three contexts are made up front and used in turn, until the process ends."""
import driver

pool = []
for _ in range(3):
    context = driver.create_context()
    pool.append((context, driver.load_kernel()))
    driver.make(driver.cu.cuCtxPopCurrent_v2)
for request in range(9):
    context, kernel = pool[request % 3]
    driver.check(driver.cu.cuCtxPushCurrent_v2(context))
    driver.launch(kernel)
    driver.make(driver.cu.cuCtxPopCurrent_v2)
print("done")

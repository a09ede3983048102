// Unloads the driver and loads it again, and only then uses a buffer after a reset.
#include <dlfcn.h>
#include <stdio.h>

#define CALL(name, ...) ((int (*)())dlsym(driver, #name))(__VA_ARGS__)

int main(void) {
  void *context, *buffer, *driver = dlopen("libcuda.so.1", RTLD_NOW);
  CALL(cuInit, 0), dlclose(driver);
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  CALL(cuInit, 0), CALL(cuDevicePrimaryCtxRetain, &context, 0), CALL(cuCtxSetCurrent, context), CALL(cuMemAlloc_v2, &buffer, 64L);
  CALL(cuDevicePrimaryCtxReset_v2, 0);
  printf("%d\n", CALL(cuMemsetD8_v2, buffer, 0, 1L));
}

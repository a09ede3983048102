// A stripped program whose static runtime finds the driver by name, and unloads after it has shut down.
#include <dlfcn.h>
#include <stdlib.h>

static int (*unload)(void *);
static void tear_down(void) { unload(&unload); }

int main(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  int (*start)(unsigned) = dlsym(driver, "cuInit");
  unload = dlsym(driver, "cuModuleUnload");
  return atexit(tear_down) + start(0);
}

// Another tool that was named in CUDA_INJECTION64_PATH first.
#include <stdio.h>

int InitializeInjection(void) { return puts("the earlier tool ran") >= 0; }

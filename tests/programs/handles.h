// The cases of kinds.c that are about stale handles, leftover errors and the environment.


static char host[8192];

static int stale_buffer(void) {
  cudaMalloc(&buffer, 64);
  if (faulty) cudaFree(buffer);  // culprit stale-buffer
  return cuMemsetD8_v2(buffer, 0, 1);
}

static int stale_stream(int (*use)(void *)) {
  void *stream;
  cudaSetDevice(0), cuStreamCreate(&stream, 0), cuMemAllocAsync(&buffer, 64, stream), captured_kernel = load("nop");
  for (int turn = 0; turn < 2; turn++) {
    if (faulty && turn) cuStreamDestroy_v2(stream);  // culprit stale-launch, culprit stale-free, culprit stale-question
    use(stream);
  }
  return 0;
}

static int free_on(void *stream) { return cuMemFreeAsync(buffer, stream) ?: cuMemAllocAsync(&buffer, 64, stream); }
static int ask_about(void *stream) { return cuStreamIsCapturing(stream, &(int){0}); }
static int stale_launch(void) { return stale_stream(queue_on); }
static int stale_free(void) { return stale_stream(free_on); }
static int stale_question(void) { return stale_stream(ask_about); }

// The stand-in accepts a destroyed event here, as a real driver may.
static int stale_event(void) {
  void *event;
  cudaSetDevice(0), cuEventCreate(&event, 0), cuEventQuery(event);
  if (faulty) cuEventDestroy_v2(event);  // culprit stale-event
  return cuEventQuery(event);
}

static int stale_registration(void) {
  cudaHostRegister(host, sizeof host, 0);
  if (faulty) cuMemHostUnregister(host);  // culprit stale-registration
  return cuMemHostUnregister(host);
}

// Neither process starts CUDA before the fork. The pipes carry the token one way, and the word to end the other.
static int ipc(int ends_early, int frees_early) {
  Token token;
  int up[2], down[2];
  if (pipe(up) || pipe(down)) return -1;
  if (!fork()) {
    close(down[1]), cudaMalloc(&buffer, 64);
    cuIpcGetMemHandle(&token, buffer);  // culprit ipc-ended
    if (frees_early) cudaFree(buffer);  // culprit ipc-freed
    exit(write(up[1], &token, sizeof token) < 0 || (!ends_early && read(down[0], &token, 1) < 0));
  }
  if (read(up[0], &token, sizeof token) < 0 || (ends_early && wait(NULL) < 0)) return -1;
  int code = cudaSetDevice(0) ?: cuIpcOpenMemHandle_v2(&buffer, token, 1) ?: cuIpcCloseMemHandle(buffer);
  return close(down[1]), wait(NULL), code;
}

static int ipc_ended(void) { return ipc(faulty, 0); }
static int ipc_freed(void) { return ipc(0, faulty); }

static int pin_twice(void) {
  cudaSetDevice(0), captured_kernel = load("nop"), queue_on(NULL), cuMemHostRegister_v2(host, sizeof host, 0);
  int code = cudaHostRegister(host, sizeof host, 0);  // culprit leftover, culprit leftover-later
  if (!faulty) cudaGetLastError(), cuMemHostUnregister(host), cudaHostRegister(host, sizeof host, 0);
  return code;
}

static int leftover(void) { return pin_twice(), queue_on(NULL), cudaGetLastError(); }

static int leftover_later(void) {
  pin_twice();
  for (int turn = 0; turn < 100; turn++) cuCtxSynchronize();
  return puts(cudaGetErrorString(cudaPeekAtLastError())) < 0;
}

static int environment(void) {
  unsetenv("CUDA_VISIBLE_DEVICES");
  cuInit(0);  // culprit environment
  if (!faulty) cudaSetDevice(0);
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  return cudaSetDevice(0);
}

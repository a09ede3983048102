// The cases of kinds.c that are about graph captures.
enum { GLOBAL, THREAD_LOCAL, RELAXED };
static void *captured, *captured_kernel, *graph;

static int queue_on(void *stream) { return cuLaunchKernel(captured_kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL); }

static void prepare_capture(int non_blocking) {
  framework_select(0), framework_start(), framework_run();
  captured_kernel = load("nop"), cuStreamCreate(&captured, non_blocking), queue_on(captured);
}

static int end_capture(void) { return queue_on(captured), cuStreamEndCapture(captured, &graph); }

static void *prefetch(void *unused) { return cudaMalloc(&buffer, 64), NULL; }  // culprit capture-thread

static int capture_thread(void) {
  prepare_capture(1), cuStreamBeginCapture_v2(captured, faulty ? GLOBAL : THREAD_LOCAL);
  on_thread(prefetch);
  return end_capture();
}

static int capture_sync(void) {
  prepare_capture(1), cuStreamBeginCapture_v2(captured, RELAXED);
  if (faulty) cuCtxSynchronize();  // culprit capture-sync
  return end_capture();
}

static int capture_default(void) {
  prepare_capture(!faulty), cuStreamBeginCapture_v2(captured, GLOBAL);
  queue_on(NULL);  // culprit capture-default
  return end_capture();
}

static int capture_unjoined(void) {
  void *side, *event;
  prepare_capture(1), cuStreamCreate(&side, 1), cuEventCreate(&event, 0), queue_on(side);
  cuStreamBeginCapture_v2(captured, GLOBAL), cuEventRecord(event, captured);
  cuStreamWaitEvent(side, event, 0);  // culprit capture-unjoined
  queue_on(side);
  if (!faulty) cuEventRecord(event, side), cuStreamWaitEvent(captured, event, 0);
  return end_capture();
}

// The framework has launched from the same line before, so only the capture makes it worth a record.
static int missed(void) {
  prepare_capture(1);
  for (int turn = 0; turn < 3; turn++) {
    if (turn == 2) cuStreamBeginCapture_v2(captured, GLOBAL);
    framework_queue(turn == 2 && !faulty ? captured : NULL);  // culprit missed
  }
  return end_capture();
}

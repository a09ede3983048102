// A plug-in's thread-local session resets the device when its thread ends, under CuPy.
// Build: -g -shared -Xcompiler -fPIC -cudart shared
#include <thread>

struct Session {
  void *scratch = nullptr;
  ~Session() {
    cudaDeviceReset();  // culprit: reset-under-owner
  }
};

extern "C" void process() {
  std::thread([] {
    thread_local Session session;
    cudaMalloc(&session.scratch, 64);
  }).join();
}

#include "runtime/cuda/nvrtc_lifetime.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "kiln/error.h"

namespace kiln::detail {
namespace {

std::atomic<int> users = 0;
std::atomic<bool> destroyed = false;

void stop_using() {
  if (--users == 0) users.notify_all();
}

void wait_for_users() {
  destroyed = true;
  while (const int count = users) users.wait(count);
}

}  // namespace

UsingNvrtc::UsingNvrtc() {
  // A child has none of its parent's other threads to wait for.
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] { users = 0; });
  ++users;
  if (!destroyed) return;
  stop_using();
  throw CompileError(
      "the process is exiting and NVRTC has shut down, so no new kernel can be compiled; make this call once earlier, "
      "or precompile it");
}

// Exit handlers run last first, and any compile may register more of NVRTC's.
UsingNvrtc::~UsingNvrtc() {
  if (!destroyed) std::atexit(wait_for_users);
  stop_using();
}

}  // namespace kiln::detail

#include "runtime/cuda/primary_context.h"

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

// What the thread had current when it was last asked. With this, one driver call tells both whether a context is
// current and whether it was reset.
struct Guess {
  CUcontext current = nullptr;
  int pushes_left = 0;  // Until it is asked again.
};
constinit thread_local Guess guess;

}  // namespace

bool PrimaryContext::was_reset() const {
  refuse_if_forked();
  ContextId now = 0;
  const CUresult result = driver->cuCtxGetId(handle, &now);
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT) return true;
  driver->require(result, "cuCtxGetId");
  return now != id;
}

void PrimaryContext::require_alive() const {
  if (was_reset())
    fail<DeviceError>("cuda:{} was reset (cudaDeviceReset) after this context was made; make a new context", index);
}

InContext::InContext(const PrimaryContext& primary) : driver_(*primary.driver) {
  refuse_if_forked();
  Guess& mine = guess;
  if (mine.current == primary.handle) {
    ContextId id = 0;
    if (driver_.cuCtxGetId(nullptr, &id) == CUDA_SUCCESS && id == primary.id) return;
    mine = {};
  }
  primary.require_alive();
  if (--mine.pushes_left < 0) {
    constexpr int pushes_between_questions = 256;
    KILN_CUDA(driver_, cuCtxGetCurrent, &mine.current);
    mine.pushes_left = pushes_between_questions;
    if (mine.current == primary.handle) return;
  }
  KILN_CUDA(driver_, cuCtxPushCurrent, primary.handle);
  pushed_ = true;
}

void InContext::forget_current() { guess = {}; }

}  // namespace kiln::detail

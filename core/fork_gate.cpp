#include "core/fork_gate.h"

#include <pthread.h>

namespace kiln::detail {
namespace {

// A fork goes before new scopes, or threads that compile in turn would keep it waiting.
constinit pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
constinit thread_local int scopes = 0;

void close_gate() {
  if (scopes == 0) ::pthread_rwlock_wrlock(&gate);
}

void open_gate() {
  if (scopes == 0) ::pthread_rwlock_unlock(&gate);
}

// The lock knows its writer by a thread id, which is another in the child.
void renew_gate() {
  gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  if (scopes > 0) ::pthread_rwlock_rdlock(&gate);
}

[[maybe_unused]] const int gate_is_registered = ::pthread_atfork(close_gate, open_gate, renew_gate);

}  // namespace

void NoFork::enter() noexcept {
  if (scopes++ == 0) ::pthread_rwlock_rdlock(&gate);
}

std::function<void()> NoFork::shared_with(std::function<void()> work) {
  return [work = std::move(work), held = scopes] {
    scopes = held;
    work();
  };
}

void NoFork::leave() noexcept {
  if (--scopes == 0) ::pthread_rwlock_unlock(&gate);
}

}  // namespace kiln::detail

#include "runtime/cpu/grid.h"

#include "runtime/cpu/host_math.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <vector>

#include "core/text.h"

// With clang, it comes only with the sanitizers' runtime.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_UNPOISON_MEMORY_REGION(data, bytes)
#endif

namespace kiln::detail {
namespace {

namespace context = boost::context;

constexpr unsigned warp_size = 32;
constexpr std::size_t stack_bytes = 256 << 10;

// One mapping for all of a block's stacks. Pages cost nothing until they are touched.
class Stacks {
 public:
  explicit Stacks(std::size_t count)
      : bytes_(count * stack_bytes),
        base_(::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (base_ == MAP_FAILED) fail<DeviceError>("cpu: out of memory for the stacks of {} threads", count);
    ::madvise(base_, bytes_, MADV_NOHUGEPAGE);
  }
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;
  ~Stacks() {
    // A fiber's first frame never returns, so it leaves its guards behind.
    ASAN_UNPOISON_MEMORY_REGION(base_, bytes_);
    ::munmap(base_, bytes_);
  }

  // One stack, as Boost.Context asks for it.
  struct Slice {
    void* top;
    [[nodiscard]] context::stack_context allocate() const {
      context::stack_context stack;
      stack.size = stack_bytes;
      stack.sp = top;
      return stack;
    }
    static void deallocate(context::stack_context& /*stack*/) noexcept {}
  };
  [[nodiscard]] Slice slice(std::size_t i) const { return {static_cast<std::byte*>(base_) + (i + 1) * stack_bytes}; }

 private:
  std::size_t bytes_;
  void* base_;
};

// Gives each thread of a block a fiber, and switches between them where they wait for each other.
class BlockScheduler {
 public:
  BlockScheduler(CpuModule& module, unsigned threads, const void* arguments)
      : module_(module), stacks_(threads), threads_(threads) {
    module.thread->scheduler = this;
    module.thread->barrier = [](void* self) { static_cast<BlockScheduler*>(self)->pause(State::at_barrier); };
    module.thread->shuffle = [](void* self, unsigned value, unsigned lane) {
      return static_cast<BlockScheduler*>(self)->shuffle(value, lane);
    };
    for (unsigned t = 0; t < threads; ++t) {
      threads_[t].fiber =
          context::fiber(std::allocator_arg, stacks_.slice(t), [this, t, arguments](context::fiber&& scheduler) {
            threads_[t].scheduler = std::move(scheduler);
            while (!ending_) {
              module_.entry(arguments);
              pause(State::done);
            }
            return std::move(threads_[t].scheduler);
          });
    }
  }
  BlockScheduler(const BlockScheduler&) = delete;
  BlockScheduler& operator=(const BlockScheduler&) = delete;
  ~BlockScheduler() {
    ending_ = true;
    for (unsigned t = 0; t < threads_.size(); ++t) resume(t);
  }

  void run_block() {
    for (Thread& thread : threads_) {
      thread.state = State::ready;
      thread.shuffles = 0;
    }
    for (bool waiting = true; waiting;) {
      for (unsigned first = 0; first < threads_.size(); first += warp_size) run_warp(first);
      waiting = false;
      for (Thread& thread : threads_) {
        if (thread.state != State::at_barrier) continue;
        thread.state = State::ready;
        waiting = true;
      }
    }
  }

 private:
  enum class State { ready, at_barrier, done };

  struct Thread {
    context::fiber fiber;
    context::fiber scheduler;
    State state = State::ready;
    // Two slots, since a lane may offer its next value before the others have read this one.
    std::array<unsigned, 2> offered{};
    unsigned shuffles = 0;
  };

  void run_warp(unsigned first) {
    for (bool progressed = true; progressed;) {
      progressed = false;
      for (unsigned t = first; t < std::min<std::size_t>(first + warp_size, threads_.size()); ++t) {
        if (threads_[t].state != State::ready) continue;
        resume(t);
        progressed = true;
      }
    }
  }

  void resume(unsigned t) {
    const device::Dim3 size = module_.thread->block_size;
    module_.thread->thread = size.x == threads_.size()
                                 ? device::Dim3{t}
                                 : device::Dim3{t % size.x, t / size.x % size.y, t / size.x / size.y};
    current_ = t;
    threads_[t].fiber = std::move(threads_[t].fiber).resume();
  }

  void pause(State state) {
    Thread& thread = threads_[current_];
    thread.state = state;
    thread.scheduler = std::move(thread.scheduler).resume();
  }

  unsigned shuffle(unsigned value, unsigned lane) {
    const unsigned t = current_;
    const unsigned slot = threads_[t].shuffles++ % 2;
    threads_[t].offered[slot] = value;
    pause(State::ready);
    const unsigned other = t / warp_size * warp_size + lane;
    return other < threads_.size() ? threads_[other].offered[slot] : value;
  }

  CpuModule& module_;
  Stacks stacks_;
  std::vector<Thread> threads_;
  unsigned current_ = 0;
  bool ending_ = false;
};

}  // namespace

void run_grid(const KernelLaunch& launch) {
  CpuModule& module = *static_cast<CpuModule*>(launch.kernel.handle);
  const unsigned threads = launch.block[0] * launch.block[1] * launch.block[2], blocks = launch.grid[0];
  const void* arguments = launch.kernel.raw ? static_cast<const void*>(launch.arguments.data()) : launch.arguments[0];
  const std::lock_guard lock(module.running);
  device::CpuThread& place = *module.thread;
  place = {.block_size = {launch.block[0], launch.block[1], launch.block[2]},
           .grid_size = {blocks, launch.grid[1], launch.grid[2]},
           .special = special_function,
           .set_rounding = set_rounding};
  if (launch.kernel.cooperates) {
    BlockScheduler scheduler(module, threads, arguments);
    for (device::Dim3& block = place.block; block.z < launch.grid[2]; ++block.z) {
      for (block.y = 0; block.y < launch.grid[1]; ++block.y) {
        for (block.x = 0; block.x < blocks; ++block.x) scheduler.run_block();
      }
    }
    return;
  }
  for (; place.block.x < blocks; ++place.block.x) {
    for (place.thread.x = 0; place.thread.x < threads; ++place.thread.x) module.entry(arguments);
  }
}

}  // namespace kiln::detail

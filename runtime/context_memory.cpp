#include "runtime/context_memory.h"

#include <algorithm>

#include "core/text.h"

namespace kiln::detail {
namespace {

// Scratch up to this size is kept for the next call, which saves two driver calls.
constexpr std::size_t spare_scratch_bytes = 256 << 10;

}  // namespace

// Memory that is freed when its tensor, and every graph that keeps it, have gone.
struct ContextMemory::Block {
  Block(std::shared_ptr<ContextMemory> owner, std::size_t bytes, bool at_once, Reuse reuse)
      : memory(std::move(owner)), bytes(bytes), data(memory->allocate(bytes, at_once)), reuse(reuse) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { memory->free(data, bytes, reuse); }

  void wait_at_least(Reuse later) {
    for (Reuse now = reuse; now < later && !reuse.compare_exchange_weak(now, later);) {
    }
  }

  std::shared_ptr<ContextMemory> memory;
  std::size_t bytes;
  void* data;
  std::atomic<Reuse> reuse;
};

struct ContextMemory::TensorAllocation : Allocation {
  TensorAllocation() = default;
  TensorAllocation(const TensorAllocation&) = delete;
  TensorAllocation& operator=(const TensorAllocation&) = delete;
  ~TensorAllocation() override {
    if (block) block->memory->let_go(block);
  }

  [[nodiscard]] std::shared_ptr<ContextState> creator() const override { return context.lock(); }

  std::shared_ptr<Block> block;  // Null if it has no bytes.
  std::weak_ptr<ContextState> context;
};

void* ContextMemory::allocate(std::size_t bytes, bool at_once) {
  constexpr std::uintptr_t alignment = 16;
  if (!allocator_) return queue_->allocate(bytes, at_once);
  void* data = allocator_->allocate(bytes, device_, stream_);
  if (data == nullptr)
    fail<DeviceError>("{}: out of memory: the caller's allocator gave nothing for {} bytes", device_, bytes);
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    free(data, bytes, Reuse::after_stream);
    fail<ValueError>("the caller's allocator gave memory that is not aligned to {} bytes", alignment);
  }
  return data;
}

void ContextMemory::free(void* data, std::size_t bytes, Reuse reuse) noexcept {
  // By the time that a graph goes, the context's stream may be gone, or in another capture.
  if (allocator_)
    return allocator_->deallocate(data, bytes, device_, reuse == Reuse::at_once ? queue_->idle_stream() : stream_);
  // The queue must not be closed meanwhile.
  const std::lock_guard lock(mutex_);
  queue_->free(data, reuse);
}

// The work that this stream has queued on the block, or is recording, is all that it will have.
void ContextMemory::let_go(const std::shared_ptr<Block>& block) noexcept {
  // Before the lock, which its destructor may take.
  std::shared_ptr<GraphHoldings> holdings;
  const std::lock_guard lock(mutex_);
  try {
    if (!closed_ && queue_->is_capturing()) {
      holdings = graph();
      if (!holdings) return postponed_.push_back(block);
      holdings->keep(block);
      return block->wait_at_least(allocator_ ? Reuse::at_once : Reuse::after_retirement);
    }
  } catch (const DeviceError&) {
    return block->wait_at_least(Reuse::after_device);
  }
  const bool is_in_order = block->memory.get() == this && block->reuse == Reuse::after_stream && queue_->is_ordered();
  if (!is_in_order && !allocator_)
    block->wait_at_least(queue_->hold_up_retirement() ? Reuse::after_retirement : Reuse::after_device);
}

void ContextMemory::retry_postponed() noexcept {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Block>> blocks = std::exchange(postponed_, {});
  lock.unlock();
  for (const std::shared_ptr<Block>& block : blocks) let_go(block);
}

void ContextMemory::hold_up_reuse(const Allocation& allocation) noexcept {
  const auto* tensor = dynamic_cast<const TensorAllocation*>(&allocation);
  if (tensor != nullptr && tensor->block && tensor->block->memory.get() != this) let_go(tensor->block);
}

std::shared_ptr<const Allocation> ContextMemory::allocate_tensor(std::size_t bytes, const void* contents,
                                                                 std::weak_ptr<ContextState> creator) {
  if (queue_->is_capturing())
    fail<DeviceError>("{}: tensors can't be allocated while the stream is being captured", device_);
  retry_postponed();
  auto allocation = std::make_shared<TensorAllocation>();
  allocation->context = std::move(creator);
  if (bytes == 0) return allocation;
  const bool at_once = contents != nullptr && !allocator_;
  allocation->block = std::make_shared<Block>(shared_from_this(), bytes, at_once, Reuse::after_stream);
  void* data = allocation->block->data;
  allocation->extent = {reinterpret_cast<std::uintptr_t>(data), reinterpret_cast<std::uintptr_t>(data) + bytes};
  if (contents != nullptr) queue_->copy_to_device(data, contents, bytes, at_once);
  return allocation;
}

void* ContextMemory::scratch_of(GraphHoldings& graph, std::size_t bytes) {
  if (bytes > graph.scratch_bytes) {
    // Earlier calls keep theirs, so it doubles: calls of growing sizes then hold a few times the last one's need.
    const auto block =
        std::make_shared<Block>(shared_from_this(), std::max(bytes, 2 * graph.scratch_bytes), true, Reuse::at_once);
    graph.keep(block);
    graph.scratch = block->data;
    graph.scratch_bytes = block->bytes;
  }
  return graph.scratch;
}

ContextMemory::Scratch::Scratch(ContextMemory& memory, std::size_t bytes, GraphHoldings* graph, Allocator* lender)
    : memory_(memory), lender_(lender), bytes_(bytes) {
  if (bytes == 0) return;
  if (graph != nullptr) {
    graphs_scratch_ = std::unique_lock(graph->scratch_in_use);
    data_ = memory.scratch_of(*graph, bytes);
    return;
  }
  if (lender != nullptr && memory.queue_->is_ordered()) data_ = lender->allocate(bytes, memory.device_, memory.stream_);
  if (data_ != nullptr) {
    fate_ = Fate::returned;
    return;
  }
  // The next call is queued after this one, so it can have the same memory.
  const bool reuses = bytes <= spare_scratch_bytes && memory.keeps_scratch_;
  if (reuses) {
    const std::lock_guard lock(memory.mutex_);
    if (!memory.spare_scratch_.empty()) {
      data_ = memory.spare_scratch_.back();
      memory.spare_scratch_.pop_back();
    }
  }
  if (data_ == nullptr) data_ = memory.allocate(reuses ? spare_scratch_bytes : bytes, false);
  fate_ = reuses ? Fate::reused : Fate::freed;
}

ContextMemory::Scratch::~Scratch() {
  if (fate_ == Fate::freed) memory_.free(data_, bytes_, Reuse::after_stream);
  if (fate_ == Fate::returned) lender_->deallocate(data_, bytes_, memory_.device_, memory_.stream_);
  if (fate_ == Fate::reused) {
    const std::lock_guard lock(memory_.mutex_);
    memory_.spare_scratch_.push_back(data_);
  }
}

void ContextMemory::close() noexcept {
  {
    const std::lock_guard lock(mutex_);
    queue_->close();
    closed_ = true;
  }
  retry_postponed();
  for (void* data : spare_scratch_) free(data, spare_scratch_bytes, Reuse::after_stream);
}

}  // namespace kiln::detail

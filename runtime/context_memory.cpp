#include "runtime/context_memory.h"

#include "core/text.h"

namespace kiln::detail {
namespace {

// Scratch up to this size is kept for the next call, which saves two driver calls.
constexpr std::size_t spare_scratch_bytes = 256 << 10;

}  // namespace

struct ContextMemory::TensorAllocation : Allocation {
  explicit TensorAllocation(std::shared_ptr<ContextMemory> owner) : memory(std::move(owner)) {}
  TensorAllocation(const TensorAllocation&) = delete;
  TensorAllocation& operator=(const TensorAllocation&) = delete;
  ~TensorAllocation() {
    if (extent.begin != 0) memory->release({reinterpret_cast<void*>(extent.begin), extent.end - extent.begin});
  }

  std::shared_ptr<ContextMemory> memory;
};

void* ContextMemory::allocate(std::size_t bytes, bool at_once) {
  constexpr std::uintptr_t alignment = 16;
  if (!allocator_) return queue_->allocate(bytes, at_once);
  void* data = allocator_->allocate(bytes, device_, stream_);
  if (data == nullptr)
    fail<DeviceError>("{}: out of memory: the caller's allocator gave nothing for {} bytes", device_, bytes);
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    free({data, bytes});
    fail<ValueError>("the caller's allocator gave memory that is not aligned to {} bytes", alignment);
  }
  return data;
}

void ContextMemory::free(Block block) noexcept {
  if (allocator_) return allocator_->deallocate(block.data, block.bytes, device_, stream_);
  queue_->free(block.data);
}

void ContextMemory::release(Block block) noexcept {
  std::unique_lock lock(mutex_);
  try {
    if (!closed_ && queue_->is_capturing()) return kept_.push_back(block);
  } catch (const DeviceError&) {
    // There is no telling. But the caller's allocator is not kept waiting for the sake of a device that has failed.
    if (!allocator_) return kept_.push_back(block);
  }
  // The caller's allocator may call back into kiln. The queue may not, and must not be closed meanwhile.
  if (allocator_) lock.unlock();
  free(block);
}

std::shared_ptr<const Allocation> ContextMemory::allocate_tensor(std::size_t bytes, const void* contents) {
  if (queue_->is_capturing())
    fail<DeviceError>("{}: tensors can't be allocated while the stream is being captured", device_);
  auto allocation = std::make_shared<TensorAllocation>(shared_from_this());
  if (bytes == 0) return allocation;
  const bool at_once = contents != nullptr && !allocator_;
  void* data = allocate(bytes, at_once);
  allocation->extent = {reinterpret_cast<std::uintptr_t>(data), reinterpret_cast<std::uintptr_t>(data) + bytes};
  if (contents != nullptr) queue_->copy_to_device(data, contents, bytes, at_once);
  return allocation;
}

ContextMemory::Scratch::Scratch(ContextMemory& memory, std::size_t bytes) : memory_(memory), bytes_(bytes) {
  if (bytes == 0) return;
  if (memory.queue_->is_capturing()) {
    data_ = memory.allocate(bytes, true);
    const std::lock_guard lock(memory.mutex_);
    memory.kept_.push_back({data_, bytes});
    return;
  }
  // The next call is queued after this one, so it can have the same memory.
  const bool reuses = bytes <= spare_scratch_bytes && !memory.allocator_ && memory.queue_->is_ordered();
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
  if (fate_ == Fate::freed) memory_.free({data_, bytes_});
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
  for (const Block block : kept_) free(block);
  for (void* data : spare_scratch_) free({data, spare_scratch_bytes});
}

}  // namespace kiln::detail

// A context's tensors and scratch. Tensors keep this alive, so they may outlive the context.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "core/tensor_data.h"
#include "kiln/context.h"
#include "runtime/backend.h"

namespace kiln::detail {

class ContextMemory : public std::enable_shared_from_this<ContextMemory> {
 public:
  ContextMemory(std::unique_ptr<Queue> queue, Device device, const ContextOptions& options)
      : queue_(std::move(queue)), device_(device), stream_(options.stream), allocator_(options.allocator) {}

  [[nodiscard]] Queue& queue() const { return *queue_; }

  // With `contents`, it holds a copy of those bytes.
  std::shared_ptr<const Allocation> allocate_tensor(std::size_t bytes, const void* contents);

  // The scratch of one call, held until all of the call's steps are queued.
  class Scratch {
   public:
    Scratch(ContextMemory& memory, std::size_t bytes);
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();

    [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }

   private:
    enum class Fate { none, freed, reused };

    ContextMemory& memory_;
    void* data_ = nullptr;
    std::size_t bytes_;
    Fate fate_ = Fate::none;
  };

  // The context is gone: frees what was kept for its sake.
  void close() noexcept;

 private:
  struct Block {
    void* data;
    std::size_t bytes;
  };
  struct TensorAllocation;

  void* allocate(std::size_t bytes, bool at_once);
  void free(Block block) noexcept;
  void release(Block block) noexcept;

  std::unique_ptr<Queue> queue_;
  Device device_;
  void* stream_;
  std::shared_ptr<Allocator> allocator_;
  std::mutex mutex_;
  std::vector<Block> kept_;  // A graph may use these at any time.
  std::vector<void*> spare_scratch_;
  bool closed_ = false;
};

}  // namespace kiln::detail

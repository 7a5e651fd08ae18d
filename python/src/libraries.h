// The arrays, streams and allocators of other libraries.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <string>

#include "python/src/arguments.h"
#include "python/src/pytorch.h"
#include "runtime/dlpack.h"

namespace kiln::python {

struct Stream {
  void* handle = nullptr;
  nb::object owner;  // What keeps it from being destroyed, if anything must.
};

// A Library of kiln/_libraries.py. It is never destroyed.
class Library {
 public:
  // Null for a type that has no __dlpack__.
  static const Library* of(nb::handle type);
  // The same, but only if of() has been asked before.
  static const Library* known(nb::handle type);
  // Those with streams that the program has started on a GPU, whether or not kiln has seen their arrays.
  static llvm::SmallVector<const Library*, 2> started();

  explicit Library(const nb::object& description);

  // Null for any other.
  [[nodiscard]] const PyTorch* pytorch() const { return pytorch_; }
  // Of those with streams.
  [[nodiscard]] bool is_same_package(const Library& other) const { return pytorch_ == other.pytorch_; }
  [[nodiscard]] bool has_streams() const { return !current_stream_.is_none(); }
  [[nodiscard]] Stream current_stream(Device gpu) const;

  // Copies nothing, and keeps the array alive.
  [[nodiscard]] Tensor take(nb::handle array, Slot slot) const;
  [[nodiscard]] Snapshot snapshot(nb::handle array) const;

  [[nodiscard]] bool has_allocator() const { return pytorch_ != nullptr || !empty_.is_none(); }
  // A row-major array for its current stream, or None if it lacks the dtype.
  [[nodiscard]] nb::object empty(const Dims& shape, DType dtype, Device device) const;
  // A kiln.Tensor as one of its arrays, if it has no allocator and can take that. Otherwise the Tensor.
  [[nodiscard]] nb::object adopt(const nb::object& tensor) const { return adopt_.is_none() ? tensor : adopt_(tensor); }
  // Memory for use in the order of a stream, or null if it has none for that one. `loan` is for give_back().
  [[nodiscard]] void* borrow(std::size_t bytes, Device gpu, const Stream& stream, nb::object& loan) const;
  void give_back(nb::object loan) const;

 private:
  // DLPackExchangeAPI. Its functions return -1 with a Python error set.
  struct ExchangeApi {
    detail::dlpack::Version version;
    const void* older;
    const void* allocating_and_owning_functions[3];
    int (*describe)(void* array, detail::dlpack::Layout* layout);
    int (*current_stream)(detail::dlpack::DeviceCode code, std::int32_t index, void** stream);
  };

  struct Description {
    detail::dlpack::Layout layout;
    bool read_only;
    nb::object capsule;  // If the layout points into one.
  };

  [[nodiscard]] nb::object capsule_of(nb::handle array) const;
  [[nodiscard]] Description describe(nb::handle array, Slot slot) const;

  nb::object current_stream_;
  nb::object export_;
  nb::object export_unversioned_;
  nb::object empty_;
  nb::object allocate_;
  nb::object adopt_;
  std::string refusal_;
  const ExchangeApi* api_ = nullptr;
  const PyTorch* pytorch_ = nullptr;
  bool mutable_;
};

}  // namespace kiln::python

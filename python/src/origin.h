// Where a tensor's memory came from. It is the allocation of every tensor that Python holds, so views and expressions
// carry it along.
#pragma once

#include <memory>

#include "codegen/graph/node.h"
#include "core/access.h"
#include "core/tensor_data.h"
#include "python/src/libraries.h"

namespace kiln::python {

inline constexpr const char* versioned_capsule = "dltensor_versioned";
inline constexpr const char* unversioned_capsule = "dltensor";

// A consumer of DLPack may drop its tensor on any thread, and after Python has ended.
inline void drop_anywhere(nb::object& object) {
  if (!object.is_valid()) return;
  const nb::handle held = object.release();
  if (!nb::is_alive()) return;
  if (const nb::gil_scoped_acquire gil; gil) held.dec_ref();
}

struct Origin final : detail::Allocation {
  Origin() = default;
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;
  ~Origin() override {
    memory.reset();
    drop_anywhere(kept);
  }

  [[nodiscard]] std::shared_ptr<detail::ContextState> creator() const override {
    return memory ? memory->creator() : nullptr;
  }

  // Whether `kept` is a PyTorch tensor, which can be given other memory at any time.
  [[nodiscard]] bool is_pytorchs() const { return library != nullptr && library->pytorch() != nullptr && !memory; }

  // Lets autograd see that a tensor which it saved has changed.
  void announce_write() const {
    if (is_pytorchs()) library->pytorch()->bump_version(kept);
  }

  // That of the array; for the result of a call, the one whose stream the call followed.
  const Library* library = nullptr;
  // What a context allocated, and on which stream.
  std::shared_ptr<const detail::Allocation> memory;
  void* stream = nullptr;
  // The array, its capsule, or the stream's object.
  nb::object kept;
  // Of a PyTorch tensor, when it was taken.
  Snapshot snapshot;
};

inline const Origin& origin_of(const detail::TensorData& tensor) {
  return static_cast<const Origin&>(*tensor.allocation);
}

inline const Origin& origin_of(const detail::Node& leaf) { return origin_of(detail::Access::data(leaf.tensor())); }

// Gives an origin to a tensor that kiln's C++ API made.
inline Tensor adopted(const Tensor& tensor, const Stream& stream, const Library* library = nullptr) {
  detail::TensorData data = detail::Access::data(tensor);
  const auto origin = std::make_shared<Origin>();
  origin->extent = data.allocation ? data.allocation->extent : detail::Extent{1, UINTPTR_MAX};
  origin->library = library;
  origin->memory = std::exchange(data.allocation, origin);
  origin->stream = stream.handle;
  if (!stream.owner.is_none()) origin->kept = stream.owner;
  return detail::Access::tensor(std::make_shared<const detail::TensorData>(std::move(data)));
}

}  // namespace kiln::python

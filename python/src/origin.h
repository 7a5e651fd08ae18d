// Where a tensor's memory came from. It is the allocation of every tensor that Python holds, so views and expressions
// carry it along.
#pragma once

#include <memory>

#include "core/access.h"
#include "core/tensor_data.h"
#include "python/src/libraries.h"

namespace kiln::python {

inline constexpr const char* versioned_capsule = "dltensor_versioned";
inline constexpr const char* unversioned_capsule = "dltensor";

struct Origin : detail::Allocation {
  Origin() = default;
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;

  // A consumer of DLPack may drop its tensor on any thread, and after Python has ended.
  ~Origin() {
    memory.reset();
    if (!kept.is_valid()) return;
    const nb::handle object = kept.release();
    if (!nb::is_alive()) return;
    if (const nb::gil_scoped_acquire gil; gil) object.dec_ref();
  }

  // That of the array; for the result of a call, the one whose stream the call followed.
  const Library* library = nullptr;
  // What a context allocated, and on which stream.
  std::shared_ptr<const detail::Allocation> memory;
  void* stream = nullptr;
  // The array, its capsule, or the stream's object.
  nb::object kept;
};

inline const Origin& origin_of(const detail::TensorData& tensor) {
  return static_cast<const Origin&>(*tensor.allocation);
}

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

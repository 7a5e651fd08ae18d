// Reads the arrays and streams of other libraries.
#pragma once

#include "core/dlpack.h"
#include "python/src/arguments.h"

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

  explicit Library(const nb::object& description);

  [[nodiscard]] bool has_streams() const { return !current_stream_.is_none(); }
  [[nodiscard]] Stream current_stream(Device gpu) const;

  // Copies nothing, and keeps the array alive.
  [[nodiscard]] Tensor take(nb::handle array, Slot slot) const;

 private:
  // DLPackExchangeAPI. Its functions return -1 with a Python error set.
  struct ExchangeApi {
    detail::dlpack::Version version;
    const void* older;
    const void* allocating_and_owning_functions[3];
    int (*describe)(void* array, detail::dlpack::Layout* layout);
    int (*current_stream)(detail::dlpack::DeviceCode code, std::int32_t index, void** stream);
  };

  [[nodiscard]] nb::object capsule_of(nb::handle array) const;

  nb::object current_stream_;
  nb::object export_;
  nb::object export_unversioned_;
  const ExchangeApi* api_ = nullptr;
  bool mutable_;
  bool lazy_signs_;
};

}  // namespace kiln::python

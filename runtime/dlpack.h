// DLPack's binary interface. It is declared here because distributions ship a dlpack.h from before version 1.
#pragma once

#include <cstdint>
#include <memory>

#include "core/tensor_data.h"
#include "kiln/dlpack.h"

namespace kiln::detail::dlpack {

struct Version {
  std::uint32_t major = 1;
  std::uint32_t minor = 1;
};

enum class DeviceCode : std::int32_t { cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13 };

struct Place {
  DeviceCode code;
  std::int32_t index;
};

struct ElementType {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes = 1;
};

// DLTensor
struct Layout {
  void* data;
  Place place;
  std::int32_t rank;
  ElementType type;
  const std::int64_t* shape;
  const std::int64_t* strides;  // Null stands for row-major.
  std::uint64_t byte_offset;
};

// DLManagedTensor
struct Unversioned {
  Layout layout;
  void* manager;
  void (*deleter)(DLManagedTensor*);
};

// DLManagedTensorVersioned
struct Versioned {
  Version version;
  void* manager;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  Layout layout;

  // Throws ValueError unless the fields after `deleter` are where they are declared here, and TypeError for padding.
  void require_readable() const;
  // Writing to a copy would not reach the original, so that counts too.
  [[nodiscard]] bool is_read_only() const { return (flags & (read_only_flag | copied_flag)) != 0; }

  static constexpr std::uint64_t read_only_flag = 1, copied_flag = 2, padded_flag = 4;
};

Place place_of(Device device);

// A tensor whose views keep `owner` alive, and can't leave the bytes that the layout spans.
Tensor tensor_of(const Layout& layout, bool read_only, const std::shared_ptr<Allocation>& owner);

}  // namespace kiln::detail::dlpack

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/api.h"

namespace kiln {

/// The values are the codes of DeviceOption::device_type.
enum class DeviceType : std::uint8_t { cpu = 0, cuda = 1 };

/// A kind of device and an index, which is -1 until it is resolved. Naming a device doesn't touch it.
class KILN_API Device {
 public:
  /// Throws DeviceError for an index under -1.
  explicit Device(DeviceType type, int index = -1);

  /// Reads "cpu", "cuda" or "cuda:1". Letter case and surrounding spaces don't matter. Throws DeviceError.
  Device(std::string_view name);
  Device(const char* name);
  Device(const std::string& name) : Device(std::string_view(name)) {}
  Device(std::nullptr_t) = delete;

  [[nodiscard]] DeviceType type() const noexcept { return type_; }
  [[nodiscard]] int index() const noexcept { return index_; }
  /// The name, as the constructor reads it.
  [[nodiscard]] std::string str() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  DeviceType type_;
  int index_;
};

/// A device as two plain integers, with caffe2's codes: cpu is 0 and cuda is 1.
struct DeviceOption {
  int device_type = 0;
  int device_id = -1;

  friend bool operator==(const DeviceOption&, const DeviceOption&) = default;
};

/// Gives a device its index. "cuda" is the only GPU, or else the calling thread's current one; "cpu:0" is "cpu".
/// Throws DeviceError if there is no such device, or if there are several GPUs and none is current.
KILN_API Device resolve(Device device);

/// Keeps the index as it is, -1 included.
KILN_API DeviceOption to_option(Device device) noexcept;

/// Keeps the index as it is, -1 included. Throws DeviceError for an unknown code or an index under -1.
KILN_API Device to_device(DeviceOption option);

/// Throws DeviceError for a code that kiln has no back end for.
KILN_API DeviceType to_device_type(int code);

}  // namespace kiln

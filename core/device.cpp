#include "kiln/device.h"

#include <array>
#include <charconv>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln {
namespace {

// By DeviceType.
constexpr std::array<std::string_view, 2> type_names{"cpu", "cuda"};

Device parse_device(std::string_view given) {
  const std::string name = detail::normalized(given);
  const std::size_t colon = name.find(':');
  const auto* type = std::ranges::find(type_names, std::string_view(name).substr(0, colon));
  int index = -1;
  bool readable = type != type_names.end();
  if (readable && colon != std::string::npos) {
    const char* end = name.data() + name.size();
    const std::from_chars_result read = std::from_chars(name.data() + colon + 1, end, index);
    readable = read.ec == std::errc() && read.ptr == end && name[colon + 1] != '-';
  }
  if (!readable) {
    detail::fail<DeviceError>(R"({} is not a device: expected "cpu", "cuda", or "cuda:" and an index)",
                              detail::in_quotes(given));
  }
  return Device(static_cast<DeviceType>(type - type_names.begin()), index);
}

}  // namespace

Device::Device(DeviceType type, int index) : type_(to_device_type(static_cast<int>(type))), index_(index) {
  if (index < -1) detail::fail<DeviceError>("{} is not a device index: it must be 0 or more, or -1 for none", index);
}

Device::Device(std::string_view name) : Device(parse_device(name)) {}

Device::Device(const char* name) : Device(std::string_view(name != nullptr ? name : "")) {}

std::string Device::str() const {
  const std::string name(type_names[static_cast<std::size_t>(type_)]);
  return index_ < 0 ? name : name + ":" + std::to_string(index_);
}

DeviceOption to_option(Device device) noexcept { return {static_cast<int>(device.type()), device.index()}; }

Device to_device(DeviceOption option) { return Device(to_device_type(option.device_type), option.device_id); }

DeviceType to_device_type(int code) {
  if (code < 0 || code >= static_cast<int>(type_names.size())) {
    detail::fail<DeviceError>("device type {} has no back end: kiln has cpu (0) and cuda (1)", code);
  }
  return static_cast<DeviceType>(code);
}

}  // namespace kiln

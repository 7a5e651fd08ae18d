#include <algorithm>
#include <array>

#include "runtime/backend.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/cuda/cuda_backend.h"

namespace kiln {
namespace detail {
namespace {

struct Registered {
  DeviceType type;
  Backend& (*get)();
};

// In the order that Context() tries them.
constexpr std::array<Registered, 2> registry{{{DeviceType::cuda, cuda_backend}, {DeviceType::cpu, cpu_backend}}};

}  // namespace

Backend& backend_for(DeviceType type) { return std::ranges::find(registry, type, &Registered::type)->get(); }

Device default_device() {
  for (const Registered& backend : registry) {
    if (const std::optional<Device> device = backend.get().preferred()) return *device;
  }
  throw DeviceError("no back end has a device");
}

}  // namespace detail

Device resolve(Device device) { return detail::backend_for(device.type()).resolve(device.index()); }

}  // namespace kiln

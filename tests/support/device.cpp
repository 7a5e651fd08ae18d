#include "tests/support/device.h"

#include <cstdlib>
#include <memory>
#include <random>
#include <utility>

#include "tests/support/driver.h"

namespace kiln::testing {

Device device() {
  const char* const name = std::getenv("KILN_TEST_DEVICE");
  return resolve(name == nullptr || *name == '\0' ? "cpu" : name);
}

bool on_gpu() { return device().type() == DeviceType::cuda; }

Context context(ContextOptions options) { return Context(device(), std::move(options)); }

void* ExactAllocator::allocate(std::size_t bytes, Device device, void* /*stream*/) {
  if (bytes == 0) bytes = 1;  // Null would mean that memory has run out.
  if (device.type() == DeviceType::cpu) {
    void* data = nullptr;
    return posix_memalign(&data, 256, bytes) == 0 ? data : nullptr;
  }
  const CurrentGpu current(device);
  CUdeviceptr data = 0;
  KILN_DRIVER(cuMemAlloc, &data, in_words_ ? (bytes + 3) / 4 * 4 : bytes);
  return reinterpret_cast<void*>(data);
}

void ExactAllocator::deallocate(void* data, std::size_t /*bytes*/, Device device, void* stream) noexcept {
  if (device.type() == DeviceType::cpu) return std::free(data);
  try {
    const CurrentGpu current(device);
    KILN_DRIVER(cuStreamSynchronize, static_cast<CUstream>(stream));
    KILN_DRIVER(cuMemFree, reinterpret_cast<CUdeviceptr>(data));
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

Context exact_context(bool for_atomics) {
  return context({.allocator = std::make_shared<ExactAllocator>(for_atomics)});
}

std::optional<IndexError> fault_of(const Context& context) {
  try {
    context.synchronize();
  } catch (const IndexError& error) {
    return error;
  }
  return std::nullopt;
}

std::string unique_name(std::string_view stem) {
  std::random_device entropy;
  return std::string(stem) + "_" + std::to_string(entropy()) + "_" + std::to_string(entropy());
}

std::vector<std::string> schedules_of(const std::function<void(Context&)>& calls) {
  std::vector<std::string> words;
  for (const KernelInfo& kernel : explain(on_gpu() ? "sm_90" : "cpu", calls)) {
    words.push_back(kernel.schedule.substr(0, kernel.schedule.find(':')));
  }
  return words;
}

}  // namespace kiln::testing

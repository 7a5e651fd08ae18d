#include "runtime/cuda/pointer_check.h"

#include <algorithm>
#include <array>

#include "core/text.h"

namespace kiln::detail {
namespace {

// All zero for an address that the driver doesn't know.
struct Allotment {
  unsigned type = 0;
  unsigned mapped = 0;
  unsigned managed = 0;
  int ordinal = 0;
  CUdeviceptr start = 0;
  std::size_t bytes = 0;
};

// Not cuMemGetAddressRange, which stops at each piece of a range that was mapped piece by piece.
Allotment allotment_at(const Driver& driver, std::uintptr_t address) {
  Allotment found;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_MAPPED,
                   CU_POINTER_ATTRIBUTE_IS_MANAGED,       CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, names.size()> values{&found.type,    &found.mapped, &found.managed,
                                         &found.ordinal, &found.start,  &found.bytes};
  KILN_CUDA(driver, cuPointerGetAttributes, names.size(), names.data(), values.data(), address);
  return found;
}

}  // namespace

std::optional<std::string> find_misplacement(const PrimaryContext& primary, Extent extent) {
  const BesideCaptures scope(primary);
  const Allotment first = allotment_at(*primary.driver, extent.begin);
  if (first.type == 0 || first.mapped == 0)
    return "starts in no CUDA allocation; is it host memory, or has it been freed?";
  // Any GPU can reach pinned and managed memory.
  if (first.type == CU_MEMORYTYPE_DEVICE && first.managed == 0 && first.ordinal != primary.index)
    return text("is in the memory of cuda:{}", first.ordinal);
  if (const std::uintptr_t end = first.start + first.bytes; extent.end > end) {
    return text("ends {} bytes past its allocation of {} bytes at {:#x}", extent.end - end, first.bytes, first.start);
  }
  if (allotment_at(*primary.driver, extent.end - 1).mapped == 0) return "ends in addresses that are not mapped";
  return std::nullopt;
}

int gpu_of_managed_memory(std::uintptr_t address) {
  const Driver* cuda = was_forked() ? nullptr : find_driver().driver;
  if (cuda == nullptr || cuda->device_count == 1) return 0;
  const RelaxedCaptureMode relaxed(*cuda);
  return std::max(allotment_at(*cuda, address).ordinal, 0);
}

}  // namespace kiln::detail

// Kernels over one shape that don't read each other's results still save a launch, and most often a read, as one.
#include "codegen/passes/fusion/fusion.h"
#include "codegen/passes/passes.h"

namespace kiln::detail {
namespace {

std::optional<IrKernel> as_sibling(const Fusion& fusion, std::size_t place) {
  // Lookups are a little slower than a gather's own loops, which a launch makes up for only so far.
  constexpr std::int64_t largest_gather = 1 << 22;
  const std::optional<IrKernel>& given = fusion.list[place];
  if (!given || (given->index && given->elements() > largest_gather)) return std::nullopt;
  std::optional<IrKernel> kernel = fusion.fusible(place);
  return kernel && kernel->is_plain() ? kernel : std::nullopt;
}

// Returns where the later one is then.
std::size_t merge_with(Fusion& fusion, std::size_t earlier, std::size_t later) {
  if (fusion.list[earlier]->elements() != fusion.list[later]->elements()) return later;
  const std::optional<IrKernel> first = as_sibling(fusion, earlier);
  const std::optional<IrKernel> second = as_sibling(fusion, later);
  if (!first || !second) return later;
  return fusion.merge_at({earlier, *first}, {later, *second}).place.value_or(later);
}

}  // namespace

void merge_siblings(Pipeline& pipeline, const PassOptions& options) {
  if (pipeline.kernels.size() < 2) return;
  Fusion fusion(pipeline, options.target);
  for (std::size_t place : fusion.list.places()) {
    for (const std::size_t other : fusion.list.around(place)) {
      if (other < place) place = merge_with(fusion, other, place);
    }
  }
  fusion.list.finish();
}

}  // namespace kiln::detail

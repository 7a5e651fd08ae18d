// Filling many columns of a matrix scatters single elements, and touches most sectors many times. It is faster to mark
// the columns, and then go through the whole target in order.
#include <algorithm>

#include "codegen/passes/passes.h"
#include "codegen/schedule/hardware.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

bool is_dense_narrow_fill(const IrKernel& kernel) {
  namespace limits = tuning::masked_fill;
  if (!kernel.scatters() || kernel.index->runs || kernel.program.combine != Combine::replace || !kernel.has_work())
    return false;
  const View& target = kernel.stores[0].view;
  const std::size_t dim = *kernel.index->dim;
  const std::int64_t size = target.shape[dim];
  const std::int64_t count = kernel.domain[dim];
  const std::int64_t slice_elements = count_elements(target.shape, kernel.name) / size;
  const auto is_constant = [&](const ViewAccess& load) { return load.view.strides[dim] == 0; };
  const bool fills_slices = count_elements(kernel.index->view.shape, kernel.name) == count &&
                            count_elements(kernel.domain, kernel.name) / count == slice_elements &&
                            std::ranges::all_of(kernel.loads, is_constant);
  const std::int64_t step = std::abs(target.strides[dim]);
  const bool is_narrow = step > 0 && step * target.bytes() < sector_bytes;
  // The marks must stay small beside the target.
  if (!fills_slices || !is_narrow || slice_elements * target.bytes() < 4) return false;
  const double stores_for_each_element = static_cast<double>(count) / static_cast<double>(size * step);
  const auto line = static_cast<double>(std::min(size * step * target.bytes(), limits::long_line_bytes));
  return count * slice_elements / step >= limits::fewest_stores &&
         stores_for_each_element * line >= limits::element_cost;
}

}  // namespace

void fill_by_mask(Pipeline& pipeline, const PassOptions& /*options*/) {
  if (!is_dense_narrow_fill(pipeline.kernels.back())) return;
  IrKernel fill = std::move(pipeline.kernels.back());
  const KernelIndex index = *std::exchange(fill.index, std::nullopt);
  IntList marks_shape(fill.domain.size(), 1);
  marks_shape[*index.dim] = index.size;
  const View marks = pipeline.add_buffer(DType::boolean, marks_shape, true);

  IrKernel& mark = pipeline.kernels.back() = fill_kernel(marks, 1);
  mark.name = fill.name;
  mark.domain = index.view.shape;
  mark.index = index;
  mark.stores[0].mapping = Mapping::indexed;

  fill.stores[0].mapping = Mapping::element;
  fill.domain = fill.stores[0].view.shape;
  fill.program.mask = fill.load(marks);
  pipeline.kernels.push_back(std::move(fill));
}

}  // namespace kiln::detail

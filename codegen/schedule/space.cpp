#include "codegen/schedule/space.h"

#include <algorithm>

#include "codegen/schedule/tables.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

using Priority = llvm::SmallVector<const Operand*, 8>;

Priority by_priority(const std::vector<Operand>& operands) {
  Priority order;
  for (const Operand& operand : operands) order.push_back(&operand);
  std::ranges::stable_sort(order, {}, [](const Operand* operand) {
    return operand->is_written() ? 0 : operand->is_counter() ? 2 : 1;
  });
  return order;
}

std::int64_t order_stride(const Operand& operand, std::size_t d) {
  return std::abs(operand.index_dim == d ? operand.index_strides[0] : operand.stride(d));
}

bool belongs_inside(const Priority& priority, std::size_t d, std::size_t other) {
  for (const Operand* operand : priority) {
    const std::int64_t stride = order_stride(*operand, d);
    const std::int64_t other_stride = order_stride(*operand, other);
    if (stride != 0 && other_stride != 0 && stride != other_stride) return stride < other_stride;
  }
  return false;
}

llvm::SmallVector<std::size_t, 6> memory_order(Ints shape, const Priority& priority) {
  llvm::SmallVector<std::size_t, 6> dims;
  // An insertion sort, since operands that disagree give no consistent order.
  for (std::size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    auto* place = dims.end();
    while (place != dims.begin() && belongs_inside(priority, d, *(place - 1))) --place;
    dims.insert(place, d);
  }
  return dims;
}

void flip_backward_dims(Ints shape, const Priority& priority, std::vector<Operand>& operands) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const auto* leader =
        std::ranges::find_if(priority, [&](const Operand* operand) { return operand->stride(d) != 0; });
    if (shape[d] == 1 || leader == priority.end() || (*leader)->stride(d) > 0) continue;
    for (Operand& operand : operands) operand.view.flip(d);
  }
}

bool continues(std::int64_t inner_stride, std::int64_t inner_size, std::int64_t outer_stride) {
  std::int64_t next = 0;
  return !__builtin_mul_overflow(inner_stride, inner_size, &next) && next == outer_stride;
}

Operand group_operand(ViewAccess access, const IrKernel& kernel) {
  View& view = access.view;
  const std::size_t others = kernel.domain.size() - kernel.row_dims->count();
  const std::size_t first = first_of(*kernel.row_dims, others), end = first + view.shape.size() - others;
  IntList sizes, strides;
  for (std::size_t d = end; d-- > first;) {
    if (view.shape[d] <= 1) continue;
    if (sizes.empty() || !continues(strides.back(), sizes.back(), view.strides[d]))
      sizes.push_back(1), strides.push_back(view.strides[d]);
    sizes.back() *= view.shape[d];
  }
  for (IntList* list : {&view.shape, &view.strides}) list->erase(list->begin() + first, list->begin() + end);
  view = view.unsqueezed(kernel.domain.size(), *kernel.row_dims);
  Operand operand = operand_of(access, kernel.domain);
  operand.spec.group = access.group;
  operand.spec.group_rank = std::max(static_cast<int>(sizes.size()), 1);
  operand.group_sizes = std::move(sizes);
  operand.group_strides = std::move(strides);
  return operand;
}

}  // namespace

Operand operand_of(const ViewAccess& access, Ints domain) {
  if (access.view.is_counter()) {
    Operand counter = counter_operand(access.view.broadcast_to(domain));
    counter.spec.counting.load_bits = access.view.empty() || access.view.highest_count() >= 1 << 30 ? 63 : 30;
    return counter;
  }
  Operand operand{{access.role, access.view.dtype, access.value, access.mapping}, access.view.broadcast_to(domain)};
  if (!domain.empty() && domain[0] == 1 && access.view.shape.size() == domain.size())
    operand.batch_stride = access.view.batch.given ? *access.view.batch.given : access.view.footprint();
  operand.row_stride = access.view.shape.empty() ? 0 : 1;
  return operand;
}

Operand counter_operand(const View& positions) {
  return {.spec = {.dtype = DType::u8, .value = DType::i64, .access = AccessKind::counter},
          .view = positions,
          .batch_stride = positions.strides.empty() ? 0 : positions.strides[0]};
}

std::vector<Operand> operands_of(const IrKernel& kernel) {
  std::vector<Operand> operands;
  operands.reserve(kernel.loads.size() + kernel.stores.size() + 1);
  for (const ViewAccess& access : accesses_in(kernel.loads, kernel.stores))
    operands.push_back(access.group > 0 ? group_operand(access, kernel) : operand_of(access, kernel.domain));
  const std::optional<UserBody>& body = kernel.program.body;
  for (std::size_t i = 0; i < kernel.tables.size() && !body; ++i) {
    if (const std::optional<std::size_t> counter = counter_along(kernel, i))
      operands[*counter].table_bytes = std::max(operands[*counter].table_bytes, kernel.tables[i].view.bytes());
  }
  // A body's counters then need no kernel for each size.
  for (Operand& operand : operands) {
    if (body && operand.is_counter()) operand.spec.counting.load_bits = 63;
  }
  if (!body || !(body->has_tables() || body->analysis().uses_coordinates || operands.empty())) return operands;
  for (const int named : kernel.counted_dims) {
    const std::optional<std::size_t> dim = kernel.dim_named(named);
    operands.push_back(
        counter_operand(dim ? coordinate_view(kernel.domain, *dim) : View().broadcast_to(kernel.domain)));
    operands.back().spec.counting.dim = named;
    if (dim) operands.back().table_bytes = bytes_across_rows(kernel, *dim);
  }
  operands.push_back(counter_operand(counter_view(kernel.domain)));
  return operands;
}

Space make_space(Ints shape, std::vector<Operand> operands) {
  Space space{.count = count_elements(shape, "plan")};
  std::vector<IntList> strides(operands.size());
  if (space.count > 1) {
    const Priority priority = by_priority(operands);
    flip_backward_dims(shape, priority, operands);
    for (const std::size_t d : memory_order(shape, priority)) {
      bool merges = !space.sizes.empty();
      for (std::size_t i = 0; merges && i < operands.size(); ++i)
        merges = continues(strides[i].back(), space.sizes.back(), operands[i].stride(d));
      if (merges) {
        space.sizes.back() *= shape[d];
        continue;
      }
      space.sizes.push_back(shape[d]);
      for (std::size_t i = 0; i < operands.size(); ++i) strides[i].push_back(operands[i].stride(d));
    }
  } else {
    // Called contiguous, a single element shares the kernel of longer calls.
    space.sizes = {space.count};
    std::ranges::fill(strides, IntList{1});
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i].view.shape = space.sizes;
    operands[i].view.strides = std::move(strides[i]);
    operands[i].index_dim.reset();
  }
  space.operands = std::move(operands);
  return space;
}

Space with_batch_of_one(Space space, Ints shape) {
  const auto merges = [&](const Operand& operand) {
    return continues(operand.view.strides.back(), space.sizes.back(), operand.batch_stride);
  };
  if (shape.empty() || shape[0] != 1 || space.count <= 1 || space.count >= tuning::walk::brief_count ||
      std::ranges::all_of(space.operands, merges))
    return space;
  space.sizes.push_back(1);
  for (Operand& operand : space.operands) {
    operand.view.shape = space.sizes;
    operand.view.strides.push_back(operand.batch_stride);
  }
  return space;
}

Space with_row_of_one(Space space, Ints shape) {
  const auto merges = [](const Operand& operand) { return operand.stride(0) == operand.row_stride; };
  if (shape.empty() || shape.back() != 1 || space.count <= 1 || std::ranges::all_of(space.operands, merges))
    return space;
  space.sizes.insert(space.sizes.begin(), 1);
  for (Operand& operand : space.operands) {
    operand.view.shape = space.sizes;
    operand.view.strides.insert(operand.view.strides.begin(), operand.row_stride);
  }
  return space;
}

std::int64_t Space::footprint(const Operand& operand) const {
  std::int64_t elements = 1;
  for (std::size_t d = 0; d < rank(); ++d) elements *= operand.stride(d) != 0 || operand.is_indexed() ? sizes[d] : 1;
  return elements;
}

bool Space::needs_wide_offsets() const {
  // The last block counts a little past the end.
  constexpr std::int64_t limit = INT32_MAX - (1 << 20);
  const auto too_far = [&](const Operand& operand) {
    IntList all_sizes = sizes;
    IntList strides = operand.view.strides;
    for (std::size_t d = 0; d < operand.index_strides.size(); ++d) {
      all_sizes.push_back(std::max<std::int64_t>(index_sizes[d], 1));
      strides.push_back(operand.index_strides[d]);
    }
    const std::optional<Reach> reach = reach_of(all_sizes, strides, 1);
    return !reach || reach->highest - reach->lowest > limit;
  };
  return count > limit || count_elements(index_sizes, "plan") > limit || std::ranges::any_of(operands, too_far);
}

OperandSpecs Space::specs() const {
  OperandSpecs all;
  for (const Operand& operand : operands) all.push_back(operand.spec);
  return all;
}

bool Operand::starts_aligned(std::size_t dim, int width, std::int64_t first) const {
  const std::int64_t lowest = stride(dim) > 0 ? first : -(first + width - 1);
  return (view.address + static_cast<std::uintptr_t>(lowest * bytes())) %
             static_cast<std::uintptr_t>(std::int64_t{width} * bytes()) ==
         0;
}

}  // namespace kiln::detail

// Chooses how a walk covers a space: the width of a chunk, how many a thread takes, and each operand's access.
#include <algorithm>
#include <bit>

#include "codegen/graph/call.h"
#include "codegen/schedule/choosers.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

struct Chunking {
  int width = 1;
  int spacing = 1;
  std::int64_t head = 0;
  Rows rows = Rows::whole;
};

bool is_flat(const Space& space, const Operand& operand) {
  for (std::size_t d = 1; d < space.rank(); ++d) {
    if (operand.stride(d) / space.sizes[d - 1] != operand.stride(d - 1) || operand.stride(d) % space.sizes[d - 1] != 0)
      return false;
  }
  return !operand.is_indexed();
}

bool is_streamed(const Operand& operand) {
  return !operand.is_counter() && (operand.stride(0) != 0 || operand.is_indexed());
}

bool has_uniform_index(const Space& space, const Chunking& chunking) {
  return space.moves_slices() && chunking.rows == Rows::whole;
}

Chunking make_chunking(const Space& space, int width, int spacing, std::int64_t head) {
  const std::int64_t row = space.sizes[0];
  const int span = width * spacing;
  const bool whole = space.rank() == 1 || width == 1 || (row % span == 0 && head == 0);
  return {width, spacing, head, whole ? Rows::whole : row >= span ? Rows::crossed : Rows::scattered};
}

bool can_pack(const Space& space, const Operand& operand, const Chunking& chunking) {
  if (chunking.spacing != 1 || chunking.width == 1 || std::abs(operand.stride(0)) != 1) return false;
  if (operand.is_written() && operand.stride(0) < 0) return false;
  if (!operand.starts_aligned(0, chunking.width, chunking.head)) return false;
  if (is_flat(space, operand)) return true;
  const auto keeps_alignment = [&](std::int64_t stride) { return stride % chunking.width == 0; };
  return chunking.rows == Rows::whole && (!operand.is_indexed() || has_uniform_index(space, chunking)) &&
         std::all_of(operand.view.strides.begin() + 1, operand.view.strides.end(), keeps_alignment) &&
         std::ranges::all_of(operand.index_strides, keeps_alignment);
}

AccessKind access_of(const Space& space, const Operand& operand, const Chunking& chunking) {
  if (operand.is_counter()) return AccessKind::counter;
  if (can_pack(space, operand, chunking)) return AccessKind::packed;
  if (operand.is_written() || operand.is_indexed() || chunking.width == 1) return AccessKind::strided;
  const bool gapless = is_flat(space, operand);
  if (operand.stride(0) == 0 && (gapless || chunking.rows == Rows::whole)) return AccessKind::broadcast;
  const bool long_rows = gapless || space.sizes[0] >= tuning::walk::shifted_row_chunks * chunking.width;
  return chunking.spacing == 1 && long_rows && operand.can_shift(0, chunking.width) ? AccessKind::shifted
                                                                                    : AccessKind::strided;
}

int widest_bytes(const Space& space) {
  int widest = 0;
  for (const Operand& operand : space.operands) widest = std::max(widest, is_streamed(operand) ? operand.bytes() : 0);
  return widest > 0 ? widest : 4;
}

// A warp's lanes take consecutive elements.
Chunking spaced_chunking(const Space& space, int most_elements) {
  const int widest = widest_bytes(space);
  for (int width = std::min(widest <= 2 && !space.index ? 8 : 4, most_elements); width >= 4 && widest < vector_bytes;
       width /= 2) {
    const Chunking chunking = make_chunking(space, width, warp, 0);
    if (chunking.rows != Rows::scattered) return chunking;
  }
  return {};
}

// Loads forgive a bad fit, since the L1 cache gathers them, but stores don't. So chunks are laid on the outputs'
// alignment, and are spaced where that can't be done.
Chunking packed_chunking(const Space& space, int most_elements, bool adds_in_pairs) {
  const int widest = widest_bytes(space);
  const auto first_output = std::ranges::find_if(space.operands, &Operand::is_written);
  for (int width = std::min(vector_bytes / widest, most_elements); width > 1; width /= 2) {
    std::int64_t head = 0;
    if (first_output != space.operands.end() && is_flat(space, *first_output) &&
        !first_output->starts_aligned(0, width)) {
      head = static_cast<std::int64_t>((known_alignment - first_output->view.address % known_alignment) /
                                       first_output->bytes());
    }
    const Chunking chunking = make_chunking(space, width, 1, head);
    // Each element would hold an index of its own in registers.
    if (space.index && !has_uniform_index(space, chunking) && width > 4) continue;
    const auto stores_well = [&](const Operand& operand) {
      return !operand.is_written() || can_pack(space, operand, chunking);
    };
    if (std::ranges::all_of(space.operands, stores_well)) return chunking;
    // Even a pair of halves is worth one atomic, or one store into a slice.
    if (width * widest <= (adds_in_pairs || space.moves_slices() ? 4 : 8)) break;
  }
  return spaced_chunking(space, most_elements);
}

// For each thread. Every index that it follows takes registers, and a request of its own.
int most_indexed_elements(const Space& space, const Chunking& chunking) {
  if (chunking.width == 1) return widest_bytes(space) >= 4 ? 4 : 8;
  if (has_uniform_index(space, chunking)) return chunking.spacing == 1 ? 32 : 16;
  return space.moves_slices() && chunking.rows == Rows::crossed ? 8 : 4;
}

int choose_chunks(const Space& space, const Chunking& chunking, int most_elements, int cost) {
  int loaded = 0;
  for (const Operand& operand : space.operands) {
    const bool from_memory = operand.is_read() && is_streamed(operand) && space.footprint(operand) > space.count / 4;
    if (from_memory) loaded += operand.bytes() * chunking.width;
  }
  const bool is_light = !space.index && cost <= tuning::walk::light_cost &&
                        std::ranges::all_of(space.operands, [&](const Operand& operand) {
                          return access_of(space, operand, chunking) != AccessKind::strided;
                        });
  const int bytes = is_light ? tuning::walk::light_bytes : tuning::walk::bytes;
  const int wanted = loaded == 0 ? tuning::walk::chunks_without_loads
                                 : static_cast<int>(std::bit_ceil(static_cast<unsigned>(ceil_div(bytes, loaded))));
  int most = chunking.width == 1 ? 8 : chunking.spacing > 1 ? 16 / chunking.width : 4;
  if (space.index) most = most_indexed_elements(space, chunking) / chunking.width;
  return std::clamp(wanted, 1, std::max(1, std::min(most, most_elements / chunking.width)));
}

std::string_view reason_for(const Space& space, const Chunking& chunking) {
  if (chunking.spacing > 1)
    return "an output can't be stored as aligned vectors, so neighbouring threads take neighbouring elements";
  if (chunking.width == 1) return "rows are short, or elements wide or costly, so threads take single elements";
  if (chunking.rows == Rows::scattered)
    return "outputs are contiguous and rows are shorter than a vector, so other operands are located element by "
           "element";
  if (chunking.rows == Rows::crossed)
    return "outputs are contiguous and rows are odd, so vectors run across the ends of rows";
  return space.rank() == 1 ? "the operands merge into one dimension, which is taken in vectors"
                           : "the innermost dimension is taken in whole vectors";
}

int most_elements_each(const Space& space, int cost) {
  // Each operand's chunks take registers.
  const int most = std::min(unroll_limit(cost), power_at_most(128 / std::ssize(space.operands)));
  const auto is_scattered = [](const Operand& operand) {
    return std::abs(operand.stride(0)) * operand.bytes() >= sector_bytes;
  };
  const bool is_brief = space.count < tuning::walk::brief_count && std::ranges::any_of(space.operands, is_scattered);
  return is_brief ? std::min(most, 2) : most;
}

// The GPU adds halves without a loop only in pairs, so the neighbour in each word must be the same tensor's.
bool can_add_in_pairs(const IrKernel& kernel) {
  if (kernel.program.combine != Combine::sum) return false;
  const View& target = kernel.stores[0].view;
  // A view that is written doesn't overlap itself, so it has no gaps if it spans no more than its elements.
  const Reach reach = *reach_of(target.shape, target.strides, 1);
  return (target.dtype == DType::f16 || target.dtype == DType::bf16) &&
         reach.highest - reach.lowest + 1 == count_elements(target.shape, kernel.name);
}

OperandSpecs walk_specs(const Space& space, const Chunking& chunking) {
  OperandSpecs specs;
  for (const Operand& operand : space.operands) {
    OperandSpec& spec = specs.emplace_back(operand.spec);
    spec.access = access_of(space, operand, chunking);
    spec.reversed = (spec.access == AccessKind::packed || spec.access == AccessKind::shifted) && operand.stride(0) < 0;
    spec.gapless = is_flat(space, operand);
  }
  return specs;
}

}  // namespace

device::WalkArguments<> walk_arguments(const Space& space, std::size_t rank, bool wide) {
  device::WalkArguments<> arguments{.extent = {.count = static_cast<std::uint64_t>(space.count), .rank = space.rank()}};
  for (const std::int64_t size : padded(space.sizes, rank)) arguments.size.push_back(make_divisor(size, wide));
  for (const Operand& operand : space.operands)
    arguments.operand.push_back({.data = operand.view.place, .stride = padded(operand.view.strides, rank)});
  return arguments;
}

Stage general_walk_stage(const Space& space, std::string_view reason) {
  constexpr std::int64_t most_blocks = 1 << 20;
  const WalkSchedule schedule{.rank = device::max_rank};
  const std::int64_t blocks = std::min(ceil_div(space.count, schedule.threads), most_blocks);
  device::WalkArguments<> arguments = walk_arguments(space, device::max_rank, true);
  arguments.extent.edge_blocks = static_cast<std::uint32_t>(blocks);
  return {schedule, space.specs(), true, blocks, reason, std::move(arguments)};
}

Stage walk_stage(const IrKernel& kernel, const Space& space) {
  if (space.rank() >= device::max_rank ||
      (space.rank() > tuning::walk::common_rank && space.count < tuning::walk::small_count))
    return general_walk_stage(space, "too many dimensions are left after merging");
  const int cost = kernel.cost + (kernel.program.combine == Combine::replace ? 0 : tuning::index::atomic_cost);
  const int most_elements = most_elements_each(space, cost);
  const bool adds_in_pairs = can_add_in_pairs(kernel);
  // A masked kernel stores single elements.
  const Chunking chunking = kernel.program.mask ? spaced_chunking(space, most_elements)
                                                : packed_chunking(space, most_elements, adds_in_pairs);
  const WalkSchedule schedule{.rank = static_cast<int>(space.rank()),
                              .threads = kernel.only_checks() ? tuning::walk::check_threads : tuning::walk::threads,
                              .chunks = kernel.only_checks() ? std::clamp(16 / chunking.width, 1, 4)
                                                             : choose_chunks(space, chunking, most_elements, cost),
                              .width = chunking.width,
                              .spacing = chunking.spacing,
                              .rows = chunking.rows,
                              .uniform_index = has_uniform_index(space, chunking),
                              .adds_in_pairs = adds_in_pairs};
  const std::int64_t head = std::min(chunking.head, space.count);
  const std::int64_t unit = std::int64_t{chunking.width} * chunking.spacing;
  const std::int64_t bulk = (space.count - head) / unit * unit;
  const std::int64_t bulk_blocks = ceil_div(bulk, std::int64_t{schedule.threads} * schedule.chunks * schedule.width);
  const std::int64_t edge_blocks = ceil_div(space.count - bulk, schedule.threads);
  if (bulk_blocks + edge_blocks > INT32_MAX) return general_walk_stage(space, "one grid can't take so many elements");

  const bool wide = space.needs_wide_offsets();
  device::WalkArguments<> arguments = walk_arguments(space, space.rank(), wide);
  arguments.extent.head = static_cast<std::uint64_t>(head);
  arguments.extent.bulk_end = static_cast<std::uint64_t>(head + bulk);
  arguments.extent.bulk_blocks = static_cast<std::uint32_t>(bulk_blocks);
  arguments.extent.edge_blocks = static_cast<std::uint32_t>(edge_blocks);
  return {schedule,
          walk_specs(space, chunking),
          wide,
          bulk_blocks + edge_blocks,
          reason_for(space, chunking),
          std::move(arguments)};
}

}  // namespace kiln::detail

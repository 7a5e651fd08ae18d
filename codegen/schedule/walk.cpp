// Chooses how a walk covers a space: how many chunks a thread takes, and the grid.
#include <algorithm>
#include <bit>

#include "codegen/graph/call.h"
#include "codegen/schedule/choosers.h"
#include "codegen/schedule/chunking.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// For each thread. Every index that it follows takes registers, and a request of its own.
int most_indexed_elements(const Space& space, const Chunking& chunking) {
  if (chunking.width == 1) return widest_bytes(space) >= 4 ? 4 : 8;
  if (has_uniform_index(space, chunking)) return chunking.spacing == 1 ? 32 : 16;
  return space.moves_slices() && chunking.rows == Rows::crossed ? 8 : 4;
}

// For each element, if each access of a body goes to the widest of its large tables.
int table_bytes(const IrKernel& kernel, const Space& space) {
  int widest = 0;
  for (const ViewAccess& table : kernel.tables) {
    if (table.role != Role::out && count_elements(table.view.shape, kernel.name) > space.count / 4)
      widest = std::max(widest, table.view.bytes());
  }
  return widest * (kernel.program.analysis().table_accesses + kernel.program.count(Instruction::Code::lookup));
}

int choose_chunks(const IrKernel& kernel, const Space& space, const Chunking& chunking, int most_elements, int cost,
                  bool is_small) {
  const bool loops_over_tables = !kernel.tables.empty() && kernel.program.analysis().has_loops;
  const bool goes_singly =
      kernel.program.has_lengths() || (kernel.index && (kernel.index->runs || kernel.index->checks_itself));
  if (goes_singly || loops_over_tables || chunking.rows == Rows::parted || chunking.rows == Rows::padded) return 1;
  int loaded = table_bytes(kernel, space) * chunking.width;
  for (const Operand& operand : space.operands) {
    // What a batch shares counts the same for the smallest batches as for the others.
    const bool is_shared =
        space.footprint(operand) <= space.count / 4 || (is_small && operand.view.strides.back() == 0);
    const bool from_memory = operand.is_read() && is_streamed(operand) && !is_shared;
    if (from_memory) loaded += operand.bytes() * chunking.width / (operand.has_nibbles() ? 2 : 1);
  }
  const bool is_light = !space.index && cost <= tuning::walk::light_cost &&
                        std::ranges::all_of(space.operands, [&](const Operand& operand) {
                          return access_of(space, operand, chunking) != AccessKind::strided;
                        });
  const bool has_lined = !kernel.tables.empty() && has_lined_table(kernel, space, chunking);
  const int bytes = has_lined ? tuning::table::bytes : is_light ? tuning::walk::light_bytes : tuning::walk::bytes;
  const int wanted = kernel.program.draws() ? tuning::walk::drawing_chunks
                     : loaded == 0          ? tuning::walk::chunks_without_loads
                                   : static_cast<int>(std::bit_ceil(static_cast<unsigned>(ceil_div(bytes, loaded))));
  int most = chunking.width == 1 ? 8 : chunking.spacing > 1 ? 16 / chunking.width : 4;
  if (space.index) most = most_indexed_elements(space, chunking) / chunking.width;
  return std::clamp(wanted, 1, std::max(1, std::min(most, most_elements / chunking.width)));
}

std::string_view reason_for(const Space& space, const Chunking& chunking) {
  if (chunking.is_borrowed)
    return "the call is small, so it shares the kernel of aligned rows, which takes its elements one by one";
  if (chunking.rows == Rows::several)
    return "rows are short and the body has coordinates, so a thread takes whole rows";
  if (chunking.spacing > 1)
    return "an output can't be stored as aligned vectors, so neighbouring threads take neighbouring elements";
  if (chunking.width == 1) return "rows are short, or elements wide or costly, so threads take single elements";
  if (chunking.rows == Rows::scattered)
    return "outputs are contiguous and rows are shorter than a vector, so other operands are located element by "
           "element";
  if (chunking.rows == Rows::crossed || chunking.rows == Rows::parted)
    return "outputs are contiguous and rows are odd, so vectors run across the ends of rows";
  return space.rank() == 1 ? "the operands merge into one dimension, which is taken in vectors"
                           : "the innermost dimension is taken in whole vectors";
}

int most_elements_each(const Space& space, int cost) {
  // Each operand's chunks take registers.
  const auto operands = std::ranges::count_if(space.operands, [](const Operand& operand) {
    return !operand.spec.counting.dim && operand.spec.counting.load_bits == 0;
  });
  const int most = std::min(unroll_limit(cost), power_at_most(128 / operands));
  const auto is_scattered = [](const Operand& operand) {
    return std::abs(operand.stride(0)) * operand.bytes() >= sector_bytes;
  };
  const bool is_brief = space.count < tuning::walk::brief_count && std::ranges::any_of(space.operands, is_scattered);
  return is_brief ? std::min(most, 2) : most;
}

// The GPU adds halves without a loop only in pairs, so the neighbour in each word must be the same tensor's.
bool can_add_in_pairs(const IrKernel& kernel) {
  if (kernel.program.combine != Combine::sum || kernel.index->runs) return false;
  const View& target = kernel.stores[0].view;
  // A view that is written doesn't overlap itself, so it has no gaps if it spans no more than its elements.
  const Reach reach = *reach_of(target.shape, target.strides, 1);
  return (target.dtype == DType::f16 || target.dtype == DType::bf16) &&
         reach.highest - reach.lowest + 1 == count_elements(target.shape, kernel.name);
}

// With a thread for each element, it is bound by its launch. So its rows need no kernel for their length.
bool is_small_map(const IrKernel& kernel, const Space& space, const Target& target) {
  const auto is_plain = [](const Operand& operand) { return !operand.is_counter() && !operand.has_nibbles(); };
  return space.count <= target.threads() && !kernel.index && !kernel.program.mask && !kernel.program.has_lengths() &&
         kernel.tables.empty() && std::ranges::all_of(space.operands, is_plain);
}

bool has_contiguous_output_rows(const Space& space) {
  return space.rank() > 1 && std::ranges::all_of(space.operands, [](const Operand& operand) {
           return !operand.is_written() || operand.stride(0) == 1;
         });
}

Chunking choose_chunking(const IrKernel& kernel, const Space& space, int most_elements, bool adds_in_pairs) {
  // A masked kernel stores single elements.
  if (kernel.program.mask) return spaced_chunking(space, most_elements);
  if (!kernel.tables.empty() || !kernel.counted_dims.empty()) return counted_chunking(kernel, space, most_elements);
  const Chunking packed = packed_chunking(space, most_elements, adds_in_pairs);
  // A chunk follows one run.
  return kernel.index && kernel.index->runs && !has_uniform_index(space, packed) ? Chunking{} : packed;
}

std::optional<Space> padded_space(const Space& space, const Chunking& chunking) {
  if (chunking.rows != Rows::padded) return std::nullopt;
  Space padded = space;
  padded.sizes[0] = round_up(space.sizes[0], std::int64_t{chunking.width} * chunking.spacing);
  padded.count = count_elements(padded.sizes, "plan");
  return padded;
}

OperandSpecs walk_specs(const IrKernel& kernel, const Space& space, const Chunking& chunking) {
  OperandSpecs specs;
  for (const Operand& operand : space.operands) {
    OperandSpec& spec = specs.emplace_back(operand.spec);
    spec.access = access_of(space, operand, chunking);
    spec.reversed = (spec.access == AccessKind::packed || spec.access == AccessKind::shifted) && operand.stride(0) < 0;
    spec.gapless = is_flat(space, operand);
    if (!kernel.index && operand.is_counter()) spec.counting = counting_of(space, operand, chunking);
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

Stage walk_stage(const IrKernel& kernel, const Space& given, const Target& target) {
  const bool is_small = is_small_map(kernel, given, target);
  const Space unpadded = with_batch_of_one(is_small ? with_row_of_one(given, kernel.domain) : given, kernel.domain);
  if (unpadded.rank() >= device::max_rank ||
      (unpadded.rank() > tuning::walk::common_rank && unpadded.count < tuning::walk::small_count))
    return general_walk_stage(unpadded, "too many dimensions are left after merging");
  const int cost =
      kernel.program.cost() + (kernel.program.combine == Combine::replace ? 0 : tuning::index::atomic_cost);
  const int most_elements = most_elements_each(unpadded, cost);
  const bool adds_in_pairs = can_add_in_pairs(kernel);
  const Chunking chunking = is_small && has_contiguous_output_rows(unpadded)
                                ? shared_chunking(unpadded, most_elements)
                                : choose_chunking(kernel, unpadded, most_elements, adds_in_pairs);
  const std::optional<Space> padded = padded_space(unpadded, chunking);
  const Space& space = padded ? *padded : unpadded;
  const WalkSchedule schedule{.rank = static_cast<int>(space.rank()),
                              .threads = kernel.only_checks() ? tuning::walk::check_threads : tuning::walk::threads,
                              .chunks = kernel.only_checks()
                                            ? std::clamp(16 / chunking.width, 1, 4)
                                            : choose_chunks(kernel, space, chunking, most_elements, cost, is_small),
                              .width = chunking.width,
                              .spacing = chunking.spacing,
                              .rows = chunking.rows,
                              .length = chunking.rows == Rows::several ? static_cast<int>(space.sizes[0]) : 1,
                              .uniform_index = has_uniform_index(space, chunking),
                              .adds_in_pairs = adds_in_pairs};
  const std::int64_t head = std::min(chunking.head, space.count);
  const std::int64_t unit = std::int64_t{chunking.width} * chunking.spacing;
  const std::int64_t bulk = chunking.is_borrowed ? 0 : (space.count - head) / unit * unit;
  const std::int64_t bulk_blocks = ceil_div(bulk, std::int64_t{schedule.threads} * schedule.chunks * schedule.width);
  const std::int64_t edge_blocks = ceil_div(space.count - bulk, schedule.threads);
  if (bulk_blocks + edge_blocks > INT32_MAX)
    return general_walk_stage(unpadded, "one grid can't take so many elements");

  const bool wide = space.needs_wide_offsets();
  device::WalkArguments<> arguments = walk_arguments(space, space.rank(), wide);
  arguments.extent.unpadded_row = static_cast<std::uint64_t>(unpadded.sizes[0]);
  arguments.extent.head = static_cast<std::uint64_t>(head);
  arguments.extent.bulk_end = static_cast<std::uint64_t>(head + bulk);
  arguments.extent.bulk_blocks = static_cast<std::uint32_t>(bulk_blocks);
  arguments.extent.edge_blocks = static_cast<std::uint32_t>(edge_blocks);
  return {schedule,
          walk_specs(kernel, space, chunking),
          wide,
          bulk_blocks + edge_blocks,
          reason_for(space, chunking),
          std::move(arguments)};
}

}  // namespace kiln::detail

// Chunks for a body with coordinates or tables. If a chunk keeps to whole rows or to one, its elements' coordinates
// differ by constants, and the compiler computes once all that follows from the others.
#include <algorithm>
#include <numeric>

#include "codegen/schedule/chunking.h"
#include "codegen/schedule/tables.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// As for the channels of a pixel.
std::optional<Chunking> several_rows(const IrKernel& kernel, const Space& space, int most_elements) {
  const std::int64_t length = space.sizes[0];
  const int widest = widest_bytes(space);
  if (space.rank() == 1 || length > tuning::table::longest_grouped_row || length * widest % vector_bytes == 0)
    return std::nullopt;
  std::int64_t rows = vector_bytes / std::gcd(length * widest, vector_bytes);
  while (rows > 1 && (2 * rows * length > 3L * most_elements || (space.rank() > 2 && space.sizes[1] % rows != 0)))
    rows /= 2;
  const Chunking chunking{.width = static_cast<int>(rows * length), .rows = Rows::several};
  const bool pays = !kernel.tables.empty() || stores_well(space, chunking);
  return pays && chunking.width <= 2 * most_elements ? std::optional(chunking) : std::nullopt;
}

// For each table, whether it would be lined up with the column. Nothing if there is no column.
std::optional<std::vector<bool>> lined_tables(const IrKernel& kernel, const Space& space, const Chunking& chunking) {
  OperandSpecs specs = space.specs();
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (space.operands[i].is_counter()) specs[i].counting = counting_of(space, space.operands[i], chunking);
  }
  const std::optional<std::size_t> column = column_counter(kernel, specs);
  if (!column) return std::nullopt;
  std::vector<bool> lined(kernel.tables.size());
  for (std::size_t i = 0; i < lined.size(); ++i) lined[i] = lined_dim(kernel, i, specs, *column).has_value();
  return lined;
}

// Stores that can't go as vectors fill whole sectors only if neighbouring threads take neighbouring elements. So do
// atomics, but one that doesn't follow the column goes anywhere.
bool suits_written_tables(const IrKernel& kernel, const Space& space, const Chunking& chunking) {
  const std::optional<std::vector<bool>> lined = lined_tables(kernel, space, chunking);
  if (kernel.program.analysis().has_atomics) return !lined && chunking.rows == Rows::whole;
  for (std::size_t i = 0; i < kernel.tables.size(); ++i) {
    const bool goes_in_vectors = lined && (*lined)[i] && chunking.width * kernel.tables[i].view.bytes() <= vector_bytes;
    if (kernel.tables[i].role != Role::in && !goes_in_vectors) return false;
  }
  return true;
}

// Of vectors that keep to one row.
std::optional<Chunking> packed_in_one_row(const IrKernel& kernel, const Space& space, int most_elements) {
  const int widest = std::min(vector_bytes / widest_bytes(space), most_elements);
  for (int width = widest; width >= std::min(widest, 4) && width > 1; width /= 2) {
    const Chunking chunking = packed_chunking(space, width);
    if (chunking.spacing == 1 && chunking.width == width && chunking.rows == Rows::whole &&
        suits_written_tables(kernel, space, chunking))
      return chunking;
  }
  Chunking chunking = packed_chunking(space, most_elements);
  if (chunking.spacing != 1 || chunking.rows != Rows::crossed ||
      space.sizes[0] < tuning::table::fewest_warps_in_parted_row * warp * chunking.width)
    return std::nullopt;
  chunking.rows = Rows::parted;
  return suits_written_tables(kernel, space, chunking) ? std::optional(chunking) : std::nullopt;
}

// The width that does the least work, padding included.
Chunking spaced_in_one_row(const Space& space, int most_elements, bool may_pad) {
  const std::int64_t length = space.sizes[0];
  const auto work = [&](const Chunking& chunking) {
    const std::int64_t padded = round_up(length, std::int64_t{chunking.width} * chunking.spacing);
    return static_cast<double>(padded) * (1 + tuning::table::chunk_cost / chunking.width);
  };
  Chunking best;
  for (int width = 2; width <= std::min(4, most_elements); width *= 2) {
    const Chunking chunking{width, warp, 0, length % (std::int64_t{width} * warp) == 0 ? Rows::whole : Rows::padded};
    if (work(chunking) < work(best) && (may_pad || chunking.rows == Rows::whole)) best = chunking;
  }
  return best;
}

}  // namespace

Chunking counted_chunking(const IrKernel& kernel, const Space& space, int most_elements) {
  if (const std::optional<Chunking> several = several_rows(kernel, space, most_elements)) return *several;
  if (kernel.tables.empty()) return packed_chunking(space, most_elements);
  if (const std::optional<Chunking> packed = packed_in_one_row(kernel, space, most_elements)) return *packed;
  return space.rank() == 1 ? spaced_chunking(space, most_elements)
                           : spaced_in_one_row(space, most_elements, !kernel.program.has_lengths());
}

bool has_lined_table(const IrKernel& kernel, const Space& space, const Chunking& chunking) {
  const std::optional<std::vector<bool>> lined = lined_tables(kernel, space, chunking);
  return lined && std::ranges::count(*lined, true) > 0;
}

Counting counting_of(const Space& space, const Operand& counter, const Chunking& chunking) {
  Counting counting = counter.spec.counting;
  const auto is_step = [](std::int64_t stride) { return stride == 0 || stride == 1; };
  if (chunking.rows == Rows::several) {
    const auto length = static_cast<int>(space.sizes[0]);
    const bool is_run = counter.stride(0) == 1 && counter.stride(1) == length;
    if (!is_run && !(is_step(counter.stride(0)) && is_step(counter.stride(1)))) return counting;
    // One that starts afresh in each of a chunk's rows is taken to start at 0.
    const bool may_start_later = counter.view.address != 0 || space.footprint(counter) > length;
    if (counter.stride(0) == 1 && counter.stride(1) == 0 && may_start_later) return counting;
    counting.step = static_cast<int>(counter.stride(0));
    counting.period = length;
    counting.jump = static_cast<int>(counter.stride(1));
    const int rows = chunking.width / length;
    if (counting.dim && counting.step == 0 && counting.jump == 1 && rows > 1) counting.columns = rows;
    return counting;
  }
  // Padding repeats the chunk's first element.
  const bool is_even = chunking.rows == Rows::padded
                           ? counter.stride(0) == 0
                           : chunking.rows == Rows::whole || chunking.rows == Rows::parted || is_flat(space, counter);
  if (!is_even || !is_step(counter.stride(0))) return counting;
  counting.step = counting.jump = static_cast<int>(counter.stride(0)) * chunking.spacing;
  if (counter.stride(0) == 1 && can_pack(space, counter, chunking)) counting.columns = chunking.width;
  return counting;
}

}  // namespace kiln::detail

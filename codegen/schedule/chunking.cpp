#include "codegen/schedule/chunking.h"

#include <algorithm>
#include <numeric>

#include "codegen/graph/call.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

Chunking make_chunking(const Space& space, int width, int spacing, std::int64_t head) {
  const std::int64_t row = space.sizes[0];
  const int span = width * spacing;
  const bool whole = space.rank() == 1 || width == 1 || (row % span == 0 && head == 0);
  return {width, spacing, head, whole ? Rows::whole : row >= span ? Rows::crossed : Rows::scattered};
}

bool can_pack_several_rows(const Space& space, const Operand& operand, int width) {
  const int alignment = std::gcd(width * operand.bytes(), vector_bytes);
  const auto keeps_alignment = [&](std::int64_t stride) {
    return stride % alignment * operand.bytes() % alignment == 0;
  };
  return operand.stride(0) == 1 && operand.stride(1) == space.sizes[0] && alignment >= 4 && !operand.has_nibbles() &&
         operand.view.address % static_cast<std::uintptr_t>(alignment) == 0 &&
         std::all_of(operand.view.strides.begin() + 2, operand.view.strides.end(), keeps_alignment);
}

}  // namespace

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

bool can_pack(const Space& space, const Operand& operand, const Chunking& chunking) {
  if (chunking.rows == Rows::several) return can_pack_several_rows(space, operand, chunking.width);
  if (chunking.spacing != 1 || chunking.width == 1 || std::abs(operand.stride(0)) != 1) return false;
  if (operand.is_written() && operand.stride(0) < 0) return false;
  if (chunking.is_borrowed) return true;
  if (!operand.starts_aligned(0, chunking.width, chunking.head)) return false;
  if (is_flat(space, operand)) return true;
  const auto keeps_alignment = [&](std::int64_t stride) { return stride % chunking.width == 0; };
  return chunking.rows == Rows::whole && (!operand.is_indexed() || has_uniform_index(space, chunking)) &&
         std::all_of(operand.view.strides.begin() + 1, operand.view.strides.end(), keeps_alignment) &&
         std::ranges::all_of(operand.index_strides, keeps_alignment);
}

bool stores_well(const Space& space, const Chunking& chunking) {
  return std::ranges::all_of(space.operands, [&](const Operand& operand) {
    return !operand.is_written() || can_pack(space, operand, chunking);
  });
}

AccessKind access_of(const Space& space, const Operand& operand, const Chunking& chunking) {
  if (operand.is_counter()) return AccessKind::counter;
  if (can_pack(space, operand, chunking)) return AccessKind::packed;
  if (operand.is_written() || operand.is_indexed() || chunking.width == 1) return AccessKind::strided;
  const bool gapless = is_flat(space, operand);
  const bool stays_in_row =
      chunking.rows == Rows::whole || chunking.rows == Rows::parted || chunking.rows == Rows::padded;
  if (operand.stride(0) == 0 && (gapless || stays_in_row)) return AccessKind::broadcast;
  if (chunking.rows == Rows::several) return AccessKind::strided;
  const bool long_rows = gapless || space.sizes[0] >= tuning::walk::shifted_row_chunks * chunking.width;
  return chunking.spacing == 1 && long_rows && operand.can_shift(0, chunking.width) ? AccessKind::shifted
                                                                                    : AccessKind::strided;
}

int widest_bytes(const Space& space) {
  int widest = 0;
  for (const Operand& operand : space.operands) widest = std::max(widest, is_streamed(operand) ? operand.bytes() : 0);
  return widest > 0 ? widest : 4;
}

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
    if (stores_well(space, chunking)) return chunking;
    // Even a pair of halves is worth one atomic, or one store into a slice.
    if (width * widest <= (adds_in_pairs || space.moves_slices() ? 4 : 8)) break;
  }
  return spaced_chunking(space, most_elements);
}

Chunking shared_chunking(const Space& space, int most_elements) {
  const Chunking own{.width = std::min(vector_bytes / widest_bytes(space), most_elements)};
  const Chunking borrowed{.width = own.width, .is_borrowed = true};
  const auto fits = [&](const Operand& operand) {
    return can_pack(space, operand, own) == can_pack(space, operand, borrowed);
  };
  return space.sizes[0] % own.width == 0 && std::ranges::all_of(space.operands, fits) ? own : borrowed;
}

}  // namespace kiln::detail

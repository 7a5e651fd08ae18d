#include "codegen/schedule/rows/row_access.h"

#include <algorithm>
#include <array>
#include <bit>

namespace kiln::detail {
namespace {

bool keeps_alignment(const Space& space, std::size_t operand, std::size_t first_dim, int width) {
  const IntList& strides = space.operands[operand].view.strides;
  return space.count <= 1 || std::all_of(strides.begin() + first_dim, strides.end(),
                                         [&](std::int64_t stride) { return stride % width == 0; });
}

AccessKind row_access_of(const RowSpace& space, const RowSchedule& schedule, std::size_t i) {
  const bool across_rows = schedule.has_adjacent_rows();
  const Space& inner = across_rows ? space.rows : space.columns;
  const Operand& operand = inner.operands[i];
  const int width = across_rows ? schedule.depth : schedule.width;
  if (operand.spec.group >= width && !schedule.is_general) return AccessKind::broadcast;
  if (operand.is_counter() || schedule.is_general || operand.is_per_column() || (operand.is_per_row() && !across_rows))
    return operand.spec.access;
  const int in_vector = across_rows || width % 2 != 0 ? width : std::min(width, vector_bytes / operand.bytes());
  if (schedule.peeled >= 0 ? lines_up_with_lead(space, i, width) : can_pack(space, inner, i, in_vector))
    return AccessKind::packed;
  if (!across_rows && inner.rank() == 1 && operand.can_shift(0, width)) return AccessKind::shifted;
  return operand.stride(0) == 0 && !operand.is_written() ? AccessKind::broadcast : AccessKind::strided;
}

Counting counting_of(const RowSpace& space, const RowSchedule& schedule, std::size_t i) {
  const Space& inner = schedule.has_adjacent_rows() ? space.rows : space.columns;
  const int width = schedule.has_adjacent_rows() ? schedule.depth : schedule.width;
  const std::int64_t step = inner.operands[i].stride(0);
  Counting counting = inner.operands[i].spec.counting;
  if (schedule.is_general || step < 0 || step > 1) return counting;
  counting.step = counting.jump = static_cast<int>(step);
  if (inner.count > 1 && width > 1 && schedule.peeled < 0 && can_pack(space, inner, i, width)) counting.columns = width;
  return counting;
}

Holding holding_of(const RowProblem& problem, const RowChoice& choice, std::size_t i) {
  const Operand& operand = problem.space.columns.operands[i];
  if (operand.is_counter() || operand.is_per_row()) return Holding::as_loaded;
  if (problem.space.is_shared(i))
    return choice.holds_lead_only && operand.stride(0) != 0 ? Holding::reloaded : Holding::as_loaded;
  // The compiler doesn't see that the conversions of two passes agree, and would repeat all that follows from them.
  const bool is_dear = is_small_float(operand.spec.dtype) && operand.spec.dtype != DType::bf16;
  const bool is_read_again =
      choice.schedule.span == Span::held && problem.work.reducing_passes > 1 && operand.is_read();
  return is_dear && is_read_again && !problem.is_used_as_stored[i] ? Holding::converted : Holding::as_loaded;
}

// Whether the elements that a block takes at once follow each other in memory.
bool batch_is_contiguous(const RowSpace& space, const RowSchedule& schedule, std::size_t i) {
  const Operand& of_rows = space.rows.operands[i];
  const bool is_along = schedule.teams == Teams::along;
  const std::int64_t step = is_along ? 1 : space.rows.sizes[0];
  if (of_rows.is_per_row() || of_rows.is_counter() || of_rows.has_nibbles() || space.columns.rank() > 1 ||
      space.length() == 0 || space.columns.operands[i].stride(0) != step || (!is_along && of_rows.stride(0) != 1)) {
    return false;
  }
  const std::size_t outer = is_along ? 0 : 1;
  if (schedule.block_rows() == step) return true;
  if (space.length() > schedule.batch()) return false;
  return space.rows.count == step || (space.rows.rank() == outer + 1 && of_rows.stride(outer) == space.length() * step);
}

// A warp's accesses may be narrow or misaligned, as long as they are contiguous.
bool gains_from_staging(const RowSpace& space, const RowSchedule& schedule, const OperandSpec& spec) {
  const int bytes = (schedule.has_adjacent_rows() ? schedule.depth : schedule.width) * bytes_of(spec.dtype);
  if (spec.access == AccessKind::shifted) return false;
  if (schedule.in_one_run && schedule.chunks > 1) return true;
  if (spec.access == AccessKind::packed && bytes * std::max(schedule.lanes, 2) >= 32 &&
      (bytes >= 8 || space.length() * bytes_of(spec.dtype) % 32 == 0))
    return false;
  return schedule.lanes < 32 || schedule.teams == Teams::interleaved;
}

OperandSpecs with_staging(OperandSpecs specs, const RowSpace& space, const RowSchedule& schedule) {
  // What the buffers of templates/rows/team.h leave of a block's 48 KiB.
  constexpr int most_bytes = 36 * 1024;
  if (schedule.is_across() || schedule.cluster > 1 || schedule.peeled >= 0 || schedule.ragged || schedule.is_general)
    return specs;
  std::array<std::int64_t, 2> bytes{};
  for (std::size_t i = specs.size(); i-- > 0;) {
    if (space.is_shared(i) || specs[i].mapping == Mapping::column || !batch_is_contiguous(space, schedule, i) ||
        !gains_from_staging(space, schedule, specs[i]))
      continue;
    const std::int64_t needed = schedule.block_rows() * schedule.batch() * bytes_of(specs[i].dtype) + 32;
    const std::array with_it{bytes[0] + (specs[i].role != Role::out ? needed : 0),
                             bytes[1] + (specs[i].role != Role::in ? needed : 0)};
    specs[i].staged = std::ranges::max(with_it) <= most_bytes;
    if (specs[i].staged) bytes = with_it;
  }
  return specs;
}

}  // namespace

bool decides_width(const RowSpace& space, std::size_t i) {
  return i == space.lead || (space.rows.operands[i].is_written() && space.rows.operands[i].moved_bytes() > 0);
}

bool can_pack(const RowSpace& space, const Space& inner, std::size_t i, int width) {
  const Space& outer = &inner == &space.rows ? space.columns : space.rows;
  Operand operand = inner.operands[i];
  operand.view.address = space.columns.operands[i].view.address;
  if (!std::has_single_bit(static_cast<unsigned>(width)) || std::abs(operand.stride(0)) != 1 ||
      (operand.is_written() && operand.has_nibbles() && operand.stride(0) < 0))
    return false;
  return operand.starts_aligned(0, width) && keeps_alignment(inner, i, 1, width) && keeps_alignment(outer, i, 0, width);
}

bool lines_up_with_lead(const RowSpace& space, std::size_t i, int width) {
  for (std::size_t d = 0; d < space.rows.rank() && space.rows.count > 1; ++d) {
    if ((space.rows.operands[i].stride(d) - space.rows.operands[space.lead].stride(d)) % width != 0) return false;
  }
  const Operand& operand = space.columns.operands[i];
  return operand.stride(0) == 1 && operand.bytes() * width <= vector_bytes &&
         operand.starts_aligned(0, width, aligned_column(space, width));
}

int aligned_column(const RowSpace& space, int width) {
  const Operand& lead = space.columns.operands[space.lead];
  return static_cast<int>((0 - lead.view.address / lead.bytes()) % width);
}

OperandSpecs row_operand_specs(const RowProblem& problem, const RowChoice& choice) {
  const RowSpace& space = problem.space;
  const RowSchedule& schedule = choice.schedule;
  const Space& inner = schedule.has_adjacent_rows() ? space.rows : space.columns;
  OperandSpecs specs = inner.specs();
  for (std::size_t i = 0; i < specs.size(); ++i) {
    OperandSpec& spec = specs[i];
    spec.access = row_access_of(space, schedule, i);
    spec.reversed =
        (spec.access == AccessKind::packed || spec.access == AccessKind::shifted) && inner.operands[i].stride(0) < 0;
    spec.holding = holding_of(problem, choice, i);
    if (spec.access == AccessKind::counter) spec.counting = counting_of(space, schedule, i);
    if (spec.holding == Holding::converted && spec.role == Role::in) spec.value = DType::f32;
    if (spec.group > 0 && schedule.is_general) spec.group_rank = device::most_group_dims;
    // Those come out of their words more cheaply as floats.
    if (is_nibble(spec.dtype) && spec.role == Role::in && !problem.is_used_but_as_float[i]) spec.value = DType::f32;
  }
  if (!problem.work.shares_row() && !problem.has_lengths) specs = with_staging(std::move(specs), space, schedule);
  // What the last pass has done with must make way for what it is yet to read again.
  const bool returns = schedule.span == Span::relayed || (schedule.span == Span::streamed && problem.work.rereads() &&
                                                          !problem.work.scans && problem.outgrows_cache());
  for (std::size_t i = 0; i < specs.size() && returns; ++i) {
    OperandSpec& spec = specs[i];
    spec.evict_first = spec.access == AccessKind::packed && !is_nibble(spec.dtype) && spec.mapping != Mapping::row &&
                       !spec.staged && (space.is_own_input(i) || spec.role != Role::in);
  }
  return specs;
}

}  // namespace kiln::detail

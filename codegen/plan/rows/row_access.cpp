#include "codegen/plan/rows/row_access.h"

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/plan/schedules.h"
#include "codegen/plan/tuning.h"
#include "templates/arguments.h"

namespace kiln::detail {
namespace {

bool keeps_alignment(const Space& space, std::size_t operand, std::size_t first_dim, int width) {
  const IntList& strides = space.operands[operand].view.strides;
  return space.count <= 1 || std::all_of(strides.begin() + first_dim, strides.end(),
                                         [&](std::int64_t stride) { return stride % width == 0; });
}

OperandSpec spec_of(const RowSpace& space, const RowWork& work, const RowSchedule& schedule, std::size_t i) {
  const bool abreast = schedule.is_abreast();
  const Space& inner = abreast ? space.rows : space.columns;
  const Operand& operand = inner.operands[i];
  const int width = abreast ? schedule.depth : schedule.width;
  OperandSpec spec = operand.spec;
  if (operand.is_counter() || schedule.columns_rank == device::max_rank || (spec.per_row && !abreast)) return spec;
  if (schedule.peeled >= 0 ? lines_up_with_lead(space, i, width) : can_pack(space, inner, i, width)) {
    spec.access = AccessKind::packed;
  } else if (!abreast && inner.rank() == 1 && operand.can_shift(0, width)) {
    spec.access = AccessKind::shifted;
  } else if (operand.stride(0) == 0 && !operand.is_written()) {
    spec.access = AccessKind::broadcast;
  }
  spec.reversed = (spec.access == AccessKind::packed || spec.access == AccessKind::shifted) && operand.stride(0) < 0;
  // The compiler doesn't see that the conversions of two passes agree, and would repeat all that follows from them.
  spec.reread = schedule.span == Span::held && work.reductions > 1 && operand.is_read() && is_small_float(spec.dtype) &&
                spec.dtype != DType::bf16 && !space.is_shared(i);
  if (spec.reread && spec.role == Role::in) spec.value = DType::f32;
  return spec;
}

// Whether the elements that a block takes at once follow each other in memory.
bool batch_is_contiguous(const RowSpace& space, const RowChoice& choice, std::size_t i) {
  const RowSchedule& schedule = choice.schedule;
  const Operand& of_rows = space.rows.operands[i];
  const std::int64_t step = schedule.teams == Teams::along ? 1 : space.rows.sizes[0];
  if (of_rows.spec.per_row || of_rows.is_counter() || space.columns.rank() > 1 || space.length() == 0 ||
      space.columns.operands[i].stride(0) != step || (schedule.teams != Teams::along && of_rows.stride(0) != 1)) {
    return false;
  }
  const std::size_t outer = schedule.teams == Teams::along ? 0 : 1;
  if (choice.line.value_or(schedule.block_rows()) == step) return true;
  if (space.length() > schedule.batch()) return false;
  return space.rows.count == step || (space.rows.rank() == outer + 1 && of_rows.stride(outer) == space.length() * step);
}

// A warp's accesses may be narrow or misaligned, as long as they are contiguous.
bool gains_from_staging(const RowSpace& space, const RowSchedule& schedule, const OperandSpec& spec) {
  const int bytes = (schedule.is_abreast() ? schedule.depth : schedule.width) * bytes_of(spec.dtype);
  if (spec.access == AccessKind::shifted) return false;
  if (schedule.is_across()) {
    if (schedule.has_effects && space.length() <= schedule.batch()) return bytes < vector_bytes;
    return schedule.scan ? schedule.depth <= 2 && bytes <= 8
                         : bytes <= 4 && space.rows.sizes[0] * bytes_of(spec.dtype) < 3 * sector_bytes;
  }
  if (schedule.in_one_run && schedule.chunks > 1) return true;
  if (spec.access == AccessKind::packed && bytes * std::max(schedule.lanes, 2) >= 32 &&
      (bytes >= 8 || space.length() * bytes_of(spec.dtype) % 32 == 0))
    return false;
  return schedule.lanes < 32 || schedule.teams == Teams::woven;
}

bool can_stage(const RowSpace& space, const RowWork& work, const RowChoice& choice) {
  const RowSchedule& schedule = choice.schedule;
  if (schedule.cluster > 1 || schedule.peeled >= 0 || schedule.ragged || schedule.columns_rank > 1) return false;
  // Across, a block must have a whole line. It gains nothing if computing takes as long as loading.
  return !schedule.is_across() ||
         (choice.line && *choice.line <= schedule.block_rows() && !work.has_spread && !work.has_own_merge &&
          (work.scan || !work.has_effects || space.length() <= schedule.batch()));
}

// What the buffers of templates/rows/team.h leave of a block's 48 KiB.
int stage_bytes(const RowWork& work, const RowSchedule& schedule) {
  if (!schedule.is_across()) return 36 * 1024;
  // Each thread has a slot in two buffers, or a slot and a half if teams are uneven. A row body has such buffers for
  // states of 4, 8 and 16 bytes. A scan has them for a merge, and for the totals of each of a thread's rows.
  const int slots = schedule.threads * (std::has_single_bit(static_cast<unsigned>(schedule.threads)) ? 2 : 3);
  const int states = work.scan ? std::max(work.state_bytes, 4) : 4 + 8 + 16;
  // A relay has two more, with a slot for each row.
  const int spread = schedule.span == Span::relayed && schedule.lanes > 1 ? 2 * schedule.block_rows() : 0;
  return 47 * 1024 - (slots * (work.scan ? 1 + schedule.depth : 1) + spread) * states;
}

void stage(const RowSpace& space, const RowWork& work, const RowChoice& choice,
           llvm::SmallVectorImpl<OperandSpec>& specs) {
  const RowSchedule& schedule = choice.schedule;
  const int most_bytes = stage_bytes(work, schedule);
  std::array<std::int64_t, 2> bytes{};
  for (std::size_t i = specs.size(); i-- > 0;) {
    if (!batch_is_contiguous(space, choice, i) || !gains_from_staging(space, schedule, specs[i])) continue;
    if (space.is_shared(i)) continue;
    const std::int64_t needed = schedule.block_rows() * schedule.batch() * bytes_of(specs[i].dtype) + 32;
    const std::array with_it{bytes[0] + (specs[i].role != Role::out ? needed : 0),
                             bytes[1] + (specs[i].role != Role::in ? needed : 0)};
    specs[i].staged = std::ranges::max(with_it) <= most_bytes;
    if (specs[i].staged) bytes = with_it;
  }
}

void guide_the_cache(const RowSpace& space, const RowWork& work, const RowSchedule& schedule, std::size_t i,
                     OperandSpec& spec) {
  // A scan waits for each batch, so with few rows it has too little in flight.
  spec.prefetched = work.scan && schedule.teams == Teams::along && schedule.span == Span::streamed &&
                    space.length() > longest_unsplit_row && space.is_own_input(i) &&
                    space.columns.operands[i].stride(0) == 1 &&
                    space.rows.count < tuning::row::enough_without_prefetch / schedule.lanes;
  // What the last pass has done with must make way for what it is yet to read again.
  const bool returns = schedule.span == Span::relayed ||
                       (schedule.span == Span::streamed && work.rereads() && !work.scan && space.outgrows_cache());
  spec.passing = returns && spec.access == AccessKind::packed && !spec.per_row && !spec.staged &&
                 (space.is_own_input(i) || spec.role != Role::in);
}

}  // namespace

bool can_pack(const RowSpace& space, const Space& inner, std::size_t i, int width) {
  const Space& outer = &inner == &space.rows ? space.columns : space.rows;
  Operand operand = inner.operands[i];
  operand.view.address = space.columns.operands[i].view.address;
  if (!std::has_single_bit(static_cast<unsigned>(width)) || std::abs(operand.stride(0)) != 1 ||
      (operand.is_written() && operand.stride(0) < 0))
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

llvm::SmallVector<OperandSpec, 4> row_operand_specs(const RowSpace& space, const RowWork& work,
                                                    const RowChoice& choice) {
  const RowSchedule& schedule = choice.schedule;
  llvm::SmallVector<OperandSpec, 4> specs;
  for (std::size_t i = 0; i < space.rows.operands.size(); ++i) {
    specs.push_back(spec_of(space, work, schedule, i));
    specs[i].late = choice.holds_lead_only && space.is_shared(i) && space.columns.operands[i].stride(0) != 0 &&
                    !space.columns.operands[i].is_counter();
  }
  if (can_stage(space, work, choice)) stage(space, work, choice, specs);
  for (std::size_t i = 0; i < specs.size(); ++i) guide_the_cache(space, work, schedule, i, specs[i]);
  return specs;
}

}  // namespace kiln::detail

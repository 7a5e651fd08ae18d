// Schedules in which neighbouring threads take neighbouring elements of one row.
#include <algorithm>

#include "codegen/plan/rows/row_access.h"
#include "codegen/plan/rows/row_scheduler.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {

// Where a row is this long, its bits may depend on its alignment.
void RowScheduler::peel_if_misaligned() {
  const int width = vector_width();
  const Space& columns = space_.columns;
  if (space_.length() <= longest_unsplit_row || columns.rank() > 1 || width == 1) return;
  if (schedule_.width == width && can_pack(space_, columns, space_.lead, width)) return;
  for (std::size_t i = 0; i < columns.operands.size(); ++i) {
    const bool matters = i == space_.lead || (columns.operands[i].is_written() && !columns.operands[i].spec.per_row);
    if (matters && !lines_up_with_lead(space_, i, width)) return;
  }
  schedule_.width = width;
  schedule_.peeled = static_cast<int>(space_.lead);
}

// Until a team's loads cover whole sectors, more lanes are better than more chunks.
int RowScheduler::lanes_to_hold(int elements, int most_chunks) const {
  const std::int64_t chunks = space_.length() / schedule_.width;
  // But each lane adds a merge, and a spread's is dear.
  const int team_bytes = work_.has_spread && schedule_.width * widest_ < 8 ? vector_bytes : tuning::row::team_bytes;
  int lanes = 1;
  for (;; lanes *= 2) {
    const bool is_narrow = lanes * schedule_.width * widest_ < team_bytes && lanes < warp && !is_odd();
    const int most = std::max(1, std::min(elements / schedule_.width, !is_narrow ? most_chunks : stores_ ? 2 : 3));
    if (ceil_div(chunks, lanes) <= most || lanes > 1 << 20) return lanes;
  }
}

// Over several passes, a light kernel has room for more halves. Fewer lanes then stand idle, and fewer rows need a
// block so large that an SM holds only two.
int RowScheduler::lanes_to_hold_halves() {
  namespace row = tuning::row;
  if (most_elements_ < unroll_limit(0) || !work_.reduces_one_tensor || space_.length() > longest_unsplit_row)
    return lanes_to_hold(most_elements_);
  const bool avoids_large_block = schedule_.width == 8 && space_.length() > row::held_halves * row::most_lanes / 2;
  most_elements_ = avoids_large_block ? row::most_held_halves : row::held_halves;
  if (choice_.holds_lead_only && space_.length() > row::longest_row_of_many_weights)
    return lanes_to_hold(most_elements_);
  return lanes_to_hold(most_elements_, row::held_halves);
}

// Such rows go through shared memory, where a thread may take any elements.
bool RowScheduler::is_odd() const {
  return has_contiguous_ && space_.columns.rank() == 1 && schedule_.width * widest_ < 8;
}

// Long rows of bytes or halves, an odd number of them. Storing their vectors at any place would cost more than it
// saves.
bool RowScheduler::is_ragged() const {
  return is_odd() && !stores_ && most_elements_ >= 8 && schedule_.width * widest_ <= 2 &&
         space_.length() >= tuning::row::shortest_ragged_row && space_.length() <= longest_unsplit_row;
}

void RowScheduler::choose_ragged() {
  schedule_.ragged = true;
  schedule_.width = vector_width();
  schedule_.lanes = std::max(power_at_least(space_.length() / tuning::row::ragged_elements), warp);
  schedule_.threads = tuning::row::held_threads;
  stream(tuning::row::streamed_bytes / loaded_bytes_);
  schedule_.chunks = evened_chunks(schedule_.chunks);
  choice_.reason = "rows of narrow elements start anywhere in a word, so their vectors are shifted into place";
}

// A second or third input is most often a weight, which needs no registers until it is used. Up to
// longest_unsplit_row, the choice can't depend on whether it is one, nor on the lead: a single row would not show
// either.
bool RowScheduler::should_hold_lead_only() const {
  if (has_inout_ || inputs_ < 2 || inputs_ > 3) return false;
  if (space_.length() <= longest_unsplit_row) {
    // Fewer lanes merge less. But a pass that loads an input again repeats all that follows from it.
    const int most_lanes = work_.reductions > 1 && work_.reduces_one_tensor ? warp / 2 : tuning::row::most_lanes;
    return is_odd() || (work_.passes() > 1 && lanes_to_hold(most_elements_) > most_lanes);
  }
  for (std::size_t i = 0; i < space_.rows.operands.size(); ++i) {
    if (i != space_.lead && space_.columns.operands[i].is_read() && !space_.is_shared(i)) return false;
  }
  return work_.passes() > 1;
}

void RowScheduler::hold_along(int lanes) {
  const bool is_staged =
      has_contiguous_ && lanes < warp && (is_odd() || schedule_.width * widest_ * std::max(lanes, 2) < sector_bytes);
  // Small blocks wait less at their barriers, as long as each has a few kilobytes to move.
  const bool takes_more = is_staged && (widest_ <= 2 || lanes < warp / 2) &&
                          space_.rows.count >= tuning::row::many_staged_elements / space_.length();
  schedule_.lanes = lanes;
  schedule_.threads = std::max(lanes, lanes < warp && !takes_more ? 256 : tuning::row::held_threads);
  hold(lanes);
  deepen(std::int64_t{schedule_.chunks} * schedule_.width, loaded_bytes_,
         takes_more ? tuning::row::fewest_staged_bytes : tuning::row::fewest_bytes);
  choice_.reason =
      lanes < warp ? "rows are short, so a warp takes several" : "a row fits in the registers of one block";
}

void RowScheduler::choose_along() {
  schedule_.width = width_along_row();
  if (work_.scan) return choose_scan_along();
  if (is_ragged()) return choose_ragged();
  peel_if_misaligned();
  const bool revisits = work_.passes() > 1;
  choice_.holds_lead_only = should_hold_lead_only();
  if (choice_.holds_lead_only) {
    const int of_one = tuning::row::register_bytes / std::max(widest_, 4);
    most_elements_ = std::max(most_elements_, std::min(unroll_limit(work_.cost), of_one));
  }
  // A single pass keeps no floats, and the fewer lanes a row has, the less they merge.
  if (!revisits && widest_ == 2 && loaded_bytes_ == 2 && has_contiguous_) most_elements_ *= 2;
  const int lanes = revisits && widest_ == 2 ? lanes_to_hold_halves() : lanes_to_hold(most_elements_);
  if (space_.length() > 0 && lanes <= (revisits ? tuning::row::most_lanes : 256)) return hold_along(lanes);
  if (!revisits || space_.length() <= longest_unsplit_row || !choose_for_long_rows()) {
    schedule_.lanes = space_.length() == 0 ? 1 : revisits ? tuning::row::most_lanes : tuning::row::streamed_lanes;
    schedule_.threads = std::max(schedule_.lanes, 256);
    stream(tuning::row::streamed_bytes / loaded_bytes_);
    choice_.reason = "a row is too long for registers, so each pass streams it";
  }
  // A streamed batch has room for one weight.
  if (schedule_.span != Span::held && inputs_ < 3) choice_.holds_lead_only = false;
}

// Chooses a cluster, a relay or large batches for rows that take several passes, if one of them suits.
bool RowScheduler::choose_for_long_rows() {
  constexpr int largest_cluster = 8;
  schedule_.lanes = schedule_.threads = tuning::row::streamed_lanes;
  const bool takes_clusters =
      space_.rows.count >= tuning::row::fewest_cluster_rows && space_.length() <= tuning::row::longest_cluster_row;
  const int lanes = lanes_to_hold(most_elements_ + most_elements_ / 4);
  // Halves that are held as floats leave too few bytes in flight.
  if (takes_clusters && lanes <= tuning::row::most_lanes * largest_cluster &&
      (lead_bytes_ >= 4 || !space_.outgrows_cache())) {
    schedule_.cluster = std::clamp(lanes / schedule_.lanes, 1, largest_cluster);
    schedule_.lanes = schedule_.threads = lanes / schedule_.cluster;
    hold(lanes);
    choice_.reason = "a row fits in the registers of a cluster of blocks; where there are no clusters, it is streamed";
    return true;
  }
  const bool stays_in_cache =
      space_.length() <= tuning::row::cached_row_bytes / std::max(2 * lead_bytes_, loaded_bytes_);
  const bool relays = !(takes_clusters && stays_in_cache) && can_relay();
  if (!relays && !takes_clusters) return false;
  if (!relays) {
    const std::int64_t blocks = ceil_div(space_.length() * lead_bytes_, tuning::row::cluster_block_bytes);
    schedule_.cluster = std::min(power_at_least(blocks), largest_cluster);
  }
  // Two weights that are shifted into place take many registers.
  const bool is_crowded = !relays && inputs_ > 2 && schedule_.peeled >= 0;
  stream(tuning::row::streamed_bytes / std::max(space_.own_bytes(), lead_bytes_) / (is_crowded ? 2 : 1));
  schedule_.chunks = evened_chunks(schedule_.chunks);
  if (!relays) {
    choice_.reason = "a cluster of blocks streams each row, so that few are under way and later passes find them in L2";
  } else if (shares_more_than_cache()) {
    choice_.reason = "a row and its weights outgrow L2, so each pass streams all rows side by side";
  } else {
    relay();
  }
  return true;
}

// A team's scan of 8-byte totals is dear, and with one run for each thread there is only one to a batch.
bool RowScheduler::scans_wide_runs() const {
  if (schedule_.width > 1 && loaded_bytes_ >= 4 && space_.length() > tuning::row::longest_row_in_wide_runs)
    return false;
  const auto follows = [](const Operand& operand) { return operand.stride(0) == 0 || operand.stride(0) == 1; };
  return widest_ == 8 && space_.columns.rank() == 1 && std::ranges::all_of(space_.columns.operands, follows) &&
         (schedule_.width == 1 || space_.length() > warp * tuning::row::scan_elements);
}

void RowScheduler::choose_scan_along() {
  choice_.reason = "a team scans its row a batch at a time, and carries the total";
  const bool in_wide_runs = scans_wide_runs();
  if (in_wide_runs) schedule_.width = 1;
  if (in_wide_runs || is_odd()) {
    take_odd_runs(std::max(
        std::min(most_elements_, tuning::row::scan_elements * (widest_ < 4 && space_.length() > 1024 ? 2 : 1)) /
            schedule_.width,
        1));
  } else {
    const int elements =
        std::min({most_elements_, (schedule_.width > 1 ? 4 : 8) * schedule_.width, tuning::row::scan_elements});
    const int lanes = lanes_to_hold(elements);
    schedule_.lanes = std::min(lanes, space_.length() > longest_unsplit_row ? 256
                                      : lanes <= 4 * warp                   ? warp
                                                                            : tuning::row::scan_lanes);
    stream(std::min(elements, power_at_least(ceil_div(space_.length(), schedule_.lanes))));
  }
  // A scan of bytes loads little, but holds a wide total for each of them.
  if (schedule_.lanes <= warp)
    deepen(std::int64_t{schedule_.chunks} * schedule_.width, std::max(loaded_bytes_, widest_ / 2));
}

}  // namespace kiln::detail

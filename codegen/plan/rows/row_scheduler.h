// The state of choosing one row schedule.
#pragma once

#include "codegen/plan/rows/row_schedule.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {

class RowScheduler {
 public:
  RowScheduler(const RowSpace& space, const RowWork& work);

  RowChoice choose() &&;

 private:
  [[nodiscard]] std::int64_t lead_step(const Space& of, std::size_t d = 0) const;
  [[nodiscard]] int vector_width() const { return std::min(vector_bytes / widest_, most_elements_); }
  [[nodiscard]] int width_along_row() const;
  void hold(int lanes);
  void stream(int elements);
  [[nodiscard]] int evened_chunks(int most) const;
  void deepen(std::int64_t elements, int element_bytes, int fewest_bytes = tuning::row::fewest_bytes);
  void take_odd_runs(int most);
  void keep_groups_in_lines();
  [[nodiscard]] bool is_plain_fold() const;

  // In rows_along.cpp.
  void peel_if_misaligned();
  [[nodiscard]] int lanes_to_hold(int elements, int most_chunks = 32) const;
  int lanes_to_hold_halves();
  [[nodiscard]] bool is_odd() const;
  [[nodiscard]] bool is_ragged() const;
  void choose_ragged();
  [[nodiscard]] bool should_hold_lead_only() const;
  void hold_along(int lanes);
  void choose_along();
  bool choose_for_long_rows();
  [[nodiscard]] bool scans_wide_runs() const;
  void choose_scan_along();

  // In rows_across.cpp.
  [[nodiscard]] bool goes_across() const;
  [[nodiscard]] int deepest_team() const;
  [[nodiscard]] int depth_abreast() const;
  [[nodiscard]] int woven_chunks(int elements) const;
  [[nodiscard]] bool is_woven() const;
  void choose_woven();
  [[nodiscard]] int teams_to_cover(std::int64_t bytes, int most) const;
  [[nodiscard]] bool has_ragged_lines() const;
  [[nodiscard]] bool scans_ragged_lines_past_cache() const;
  void take_whole_lines();
  [[nodiscard]] int lanes_to_fill() const;
  bool choose_lanes_across(bool stages_lines);
  void lengthen_runs(int team_rows);
  void choose_across();

  // In rows_relayed.cpp.
  [[nodiscard]] bool can_relay() const;
  [[nodiscard]] bool shares_more_than_cache() const;
  void enlarge_batch_across();
  void relay();

  const RowSpace& space_;
  const RowWork& work_;
  int lead_bytes_;
  int widest_ = 1;
  int inputs_ = 0;
  int loaded_bytes_ = 0;
  bool stores_ = false;
  bool has_inout_ = false;
  bool has_contiguous_ = false;
  int most_elements_ = 1;  // That a thread keeps in registers.
  RowChoice choice_;
  RowSchedule& schedule_ = choice_.schedule;
};

}  // namespace kiln::detail

// The passes over the IR. Each rewrites a pipeline, and has a file of its name that says why.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "codegen/ir/kernel.h"
#include "codegen/schedule/target.h"

namespace kiln::detail {

enum class PlanMode : std::uint8_t {
  tuned,
  // With general kernels only, which depend on nothing but ops, dtypes and bounds modes.
  general,
  // Not to be run: lists every general kernel that the call could need with other sizes, strides or overlap.
  reserve,
};

struct PassOptions {
  const Target& target;
  PlanMode mode;
};

void fuse(Pipeline& pipeline, const PassOptions& options);
void merge_siblings(Pipeline& pipeline, const PassOptions& options);
void split_reductions(Pipeline& pipeline, const PassOptions& options);
void look_up_early(Pipeline& pipeline, const PassOptions& options);
void merge_loads(Pipeline& pipeline, const PassOptions& options);
void check_indices(Pipeline& pipeline, const PassOptions& options);
void fill_by_mask(Pipeline& pipeline, const PassOptions& options);
void guard_overlap(Pipeline& pipeline, const PassOptions& options);
void align_masked_loads(Pipeline& pipeline, const PassOptions& options);
void drop_empty_kernels(Pipeline& pipeline, const PassOptions& options);
void two_pass_statistics(Pipeline& pipeline, const PassOptions& options);
void place_scratch(Pipeline& pipeline, const PassOptions& options);

struct Pass {
  std::string_view name;
  void (*run)(Pipeline& pipeline, const PassOptions& options);
  bool only_tunes = false;  // It is there for speed, and general kernels go without.
};

inline constexpr auto passes = std::to_array<Pass>({
    {"fuse", fuse, true},
    {"merge_siblings", merge_siblings, true},
    {"split_reductions", split_reductions, true},
    {"look_up_early", look_up_early, true},
    {"merge_loads", merge_loads},
    {"check_indices", check_indices},
    {"fill_by_mask", fill_by_mask, true},
    {"guard_overlap", guard_overlap},
    {"align_masked_loads", align_masked_loads, true},
    {"drop_empty_kernels", drop_empty_kernels},
    {"two_pass_statistics", two_pass_statistics, true},
    {"place_scratch", place_scratch},
});

}  // namespace kiln::detail

// The state of planning one call, and the steps that all families of op share.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <optional>
#include <span>

#include "codegen/plan/plan.h"
#include "codegen/plan/space.h"

namespace kiln::detail {

class Lowering;

class Planner {
 public:
  Planner(const Call& call, PlanMode mode) : call_(call), mode_(mode) {}

  Plan finish() && { return std::move(plan_); }

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] PlanMode mode() const { return mode_; }
  [[nodiscard]] Bounds bounds_of(const Node& node) const { return node.options.bounds.value_or(call_.bounds()); }

  // A tensor's own view. Any other node is first computed into scratch, in its compute type, once.
  View materialize(const Node& node);

  // The view of a tensor that is written. Throws ValueError if it may overlap itself.
  [[nodiscard]] View output(const Node& tensor, std::string_view argument) const;

  // Row-major.
  View allocate(DType dtype, Ints shape);

  // Adds the steps that write `value` to `out`.
  void evaluate(const Node& value, const View& out, std::string_view op);

  // `input`, or a copy of it if writing `written` could change it first. With `elementwise`, element i of `input`,
  // broadcast, is only read for element i of the output, so the two may be the same view.
  View protect(const View& input, const View& written, bool elementwise);

  // From here on, a bad index stops the call's writes.
  void write_in_place() { in_place_ = true; }
  // Lets a launch report bad indices. If it `can_clear` the verdict, returns whether it has to.
  bool report_faults(Launch& launch, FaultSite site, bool can_clear = false);
  // Makes a launch do nothing after a bad index, if the call can meet one.
  void gate(Launch& launch) const;

  // Gives a map kernel its schedule, and adds any copies that make it faster.
  void schedule_map(const Space& space, int cost, Launch& launch);
  // The same, for a kernel that can only walk.
  void schedule_walk(const Space& space, int cost, Launch& launch) const;

  // Completes and adds the map kernel that stores `result` in `out`.
  void add_map(Lowering& lowering, ValueId result, const View& out, Launch launch);
  // Adds the gated map kernel that stores `fill` in `self` where `mask` is true, and nothing elsewhere.
  void add_masked_map(Lowering& lowering, ValueId mask, ValueId fill, const View& self, std::string_view op);
  // Drops a launch that has nothing to do. Throws ValueError if its arguments are too large.
  void add(Launch launch);
  void clear(const View& scratch);
  // Adds a kernel that sets i32 scratch. Unlike a memset, it can start while the one before it ends.
  void fill(const View& words, std::uint32_t value);
  void require_fit(const Node& number, DType dtype, std::string_view argument);

 private:
  [[nodiscard]] View view_of(const Node& tensor) const;
  // Dense, with its dimensions in the order of those strides. What the input broadcasts, the copy does too.
  View copy_of(const View& input, Ints order_of);

  const Call& call_;
  PlanMode mode_;
  Plan plan_;
  llvm::SmallDenseMap<const Node*, View, 2> computed_;
  bool in_place_ = false;
  std::optional<Place> verdict_;
};

// One for each family of op that is not pointwise.
void plan_gather(Planner& planner, const Node& gather, const View& out);
void plan_row_op(Planner& planner, const Node& node, const View& out);
void plan_scatter(Planner& planner, const Node& scatter);
void plan_user_kernel(Planner& planner, const Node& call);

}  // namespace kiln::detail

#include "codegen/lower/cuts.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "codegen/graph/definition.h"
#include "codegen/graph/pointwise_ops.h"
#include "codegen/ir/costs.h"
#include "core/shapes.h"

namespace kiln::detail {
namespace {

constexpr FamilySet with_rows = set_of(Family::row, Family::scan, Family::selection);

double elements_of(const Node& node) { return static_cast<double>(count_elements(node.shape(), node.op->name)); }

// Whether argument `i` of a node must be in memory, even if it is pointwise.
bool is_read_whole(const Node& node, std::size_t i) {
  if (node.is(Family::view) || node.is(Family::join)) return true;
  if (node.is(Family::selection)) return i > 0 && !node.argument(i).is(Family::number);
  if (!node.definition) return i == 1 && (node.is(Family::gather) || node.is(Family::scatter));
  const Parameter& parameter = node.definition->analysis().signature.parameters[i];
  return !parameter.is_elementwise() && !node.argument(i).is(Family::number);
}

// Of the node and its arguments, the one whose shape it runs over.
const Node& widest_at(const Node& node) {
  const Node* widest = &node;
  for (std::size_t i = 0; i < node.arguments.size() && !node.is(Family::gather) && !node.is(Family::scatter); ++i) {
    if (!node.arguments[i] || is_read_whole(node, i)) continue;
    const auto size = [](const Node& of) { return std::pair(elements_of(of), of.shape().size()); };
    if (size(node.argument(i)) > size(*widest)) widest = &node.argument(i);
  }
  return *widest;
}

class CutFinder {
 public:
  CutFinder(const Node& root, bool is_general) : is_general_(is_general) {
    visit(root);
    has_rows_ = holds_any(root, with_rows) || (root.definition && root.definition->text().is_rowwise);
    uses_[&root].kernel = new_kernel();
  }

  Cuts find() && {
    for (const Node* node : llvm::reverse(order_)) place(*node);
    std::ranges::reverse(cuts_.in_memory);
    return std::move(cuts_);
  }

 private:
  struct Use {
    int cost = 0;                            // With the pointwise nodes that it reads, up to what is plainly too much.
    FamilySet families = 0;                  // Its own, and those of all that it reads.
    std::optional<std::size_t> kernel = {};  // That computes it.
    bool is_in_memory = false;
    std::string_view why_it_stays = {};
  };

  Use visit(const Node& node) {
    if (const auto known = uses_.find(&node); known != uses_.end()) return known->second;
    Use use{.families = set_of(node.op->family)};
    for (const NodePtr& argument : node.arguments) {
      const Use its = argument ? visit(*argument) : Use();
      use.cost += its.cost;
      use.families |= its.families;
    }
    use.cost = node.is(Family::pointwise) ? std::min(use.cost + cost_of(node), 1 << 12) : 0;
    order_.push_back(&node);
    return uses_[&node] = use;
  }

  [[nodiscard]] bool holds_any(const Node& node, FamilySet families) const {
    return (uses_.lookup(&node).families & families) != 0;
  }

  std::size_t new_kernel() {
    ops_of_kernel_.push_back(0);
    return ops_of_kernel_.size() - 1;
  }

  // All of its readers have been placed.
  void place(const Node& node) {
    Use& use = uses_[&node];
    if (node.is(Family::tensor) || (node.is(Family::number) && !use.is_in_memory)) return;
    if (!use.is_in_memory && ops_of_kernel_[*use.kernel] >= costs::most_ops) keep(use, costs::too_large);
    if (use.is_in_memory || node.is(Family::view)) {
      cuts_.in_memory.push_back({&node, use.why_it_stays});
      use.kernel = new_kernel();
    }
    const std::size_t kernel = *use.kernel;
    if (node.op->form == Form::indices) {
      cuts_.parts[&node.argument(0)].indices.push_back(&node);
      std::optional<std::size_t>& its = uses_[&node.argument(0)].kernel;
      its = its.value_or(kernel);
      return;
    }
    ops_of_kernel_[kernel] += node.is(Family::pointwise) ? std::max(cost_of(node) / costs::cost_of_one_op, 1) : 1;
    const bool by_pieces = node.is(Family::join) && goes_by_pieces(node, !use.is_in_memory);
    if (by_pieces) cuts_.joins_by_pieces.insert(&node);
    for (std::size_t i = 0; i < node.arguments.size(); ++i) {
      if (!node.arguments[i] || node.writes_argument(i)) continue;
      const Node& argument = node.argument(i);
      const bool is_stored_at_once = by_pieces || node.is(Family::assign);
      const bool is_inlined =
          (argument.is(Family::pointwise) || argument.is(Family::number)) && !is_read_whole(node, i);
      Use& its = uses_[&argument];
      if (argument.op->form == Form::ordering && !std::exchange(cuts_.parts[&argument].has_values, true))
        its.kernel.reset();
      const std::size_t reader = is_stored_at_once ? new_kernel() : kernel;
      const bool is_shared =
          std::exchange(its.kernel, reader).value_or(reader) != reader && !argument.is(Family::number);
      its.is_in_memory |= is_shared || !(is_stored_at_once || is_inlined);
      if (is_inlined && is_dear_to_repeat(argument, its.cost, node.is(Family::assign) ? node.argument(i - 1) : node))
        keep(its, costs::too_costly);
    }
  }

  static void keep(Use& use, std::string_view why) {
    use.is_in_memory = true;
    use.why_it_stays = why;
  }

  [[nodiscard]] bool is_dear_to_repeat(const Node& node, int cost, const Node& reader) const {
    if (is_general_ || cost <= costs::hidden) return false;
    const Node& widest = widest_at(reader);
    if (!has_rows_) return (cost - costs::hidden) * (elements_of(widest) - elements_of(node)) > costs::launch;
    // A row's bits follow from its kernel, so this must not depend on how many rows there are.
    return !node.shape().empty() && node.shape().size() < widest.shape().size() && !holds_any(node, with_rows);
  }

  // Lookups let a join fuse with its readers, but each element then visits every input.
  [[nodiscard]] bool goes_by_pieces(const Node& join, bool is_stored_at_once) const {
    constexpr std::size_t most_looked_up = 8;
    const bool has_empty = std::ranges::any_of(join.arguments, [](const NodePtr& in) { return elements_of(*in) == 0; });
    if (is_general_ || has_empty || join.arguments.size() > most_looked_up ||
        holds_any(join, set_of(Family::gather, Family::scan)))
      return true;
    const bool is_large = elements_of(join) * bytes_of(join.dtype) * costs::byte > costs::launch;
    return is_stored_at_once && (is_large || holds_any(join, with_rows));
  }

  bool is_general_;
  bool has_rows_ = false;
  std::vector<const Node*> order_;
  llvm::DenseMap<const Node*, Use> uses_;
  std::vector<std::size_t> ops_of_kernel_;
  Cuts cuts_;
};

}  // namespace

Cuts find_cuts(const Node& root, bool is_general) { return CutFinder(root, is_general).find(); }

}  // namespace kiln::detail

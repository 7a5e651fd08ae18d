#include "codegen/plan/list_order.h"

#include <algorithm>
#include <tuple>

#include "codegen/graph/definition.h"
#include "codegen/ir/overlap.h"
#include "codegen/lower/sources.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

struct ListedUse {
  Extent extent;
  View view;
  const Parameter* output;  // Null for an input.
  std::vector<std::size_t> positions;

  [[nodiscard]] auto fields() const {
    return std::tie(extent.begin, view.address, view.dtype, view.shape, view.strides, output);
  }
};

// By address, and each once: an argument that is no list is used at every position.
std::vector<ListedUse> uses_in(std::span<const Call> members) {
  std::vector<ListedUse> all;
  for (std::size_t position = 0; position < members.size(); ++position) {
    const Call& member = members[position];
    const Node& root = member.root();
    for (const Node* leaf : member.tensor_leaves()) {
      const Parameter* output = nullptr;
      for (std::size_t i = 0; i < root.arguments.size(); ++i) {
        if (root.arguments[i].get() == leaf && root.writes_argument(i)) output = &root.definition->parameter(i);
      }
      const Extent extent = Access::data(leaf->tensor()).extent;
      if (extent.begin < extent.end) all.push_back({extent, Sources{member}.view_of(*leaf), output, {position}});
    }
  }
  std::ranges::stable_sort(all, [](const ListedUse& a, const ListedUse& b) { return a.fields() < b.fields(); });
  std::vector<ListedUse> uses;
  for (ListedUse& use : all) {
    if (!uses.empty() && uses.back().fields() == use.fields()) {
      uses.back().positions.push_back(use.positions[0]);
    } else {
      uses.push_back(std::move(use));
    }
  }
  return uses;
}

void wait_for_earlier(const ListedUse& use, const ListedUse& other, std::vector<std::size_t>& waits) {
  for (const std::size_t position : use.positions) {
    const auto later = std::ranges::lower_bound(other.positions, position);
    if (later != other.positions.begin()) waits[position] = std::max(waits[position], *(later - 1) + 1);
  }
}

}  // namespace

std::vector<std::size_t> members_to_wait_for(std::span<const Call> members) {
  const std::vector<ListedUse> uses = uses_in(members);
  const auto refuse = [&](const ListedUse& one, const ListedUse& other) {
    fail<ValueError>("{}: outputs {} at position {} and {} at position {} may overlap", members[0].name(),
                     one.output->name, one.positions.front(), other.output->name, other.positions.back());
  };
  std::vector<std::size_t> waits(members.size());
  std::vector<const ListedUse*> inputs, outputs;  // That reach this far.
  for (const ListedUse& use : uses) {
    const auto has_ended = [&](const ListedUse* other) { return other->extent.end <= use.extent.begin; };
    const auto meet = [&](std::vector<const ListedUse*>& others) {
      std::erase_if(others, has_ended);
      for (const ListedUse* other : others) {
        if (!may_overlap(use.view, other->view)) continue;
        if (use.output != nullptr && other->output != nullptr) refuse(*other, use);
        wait_for_earlier(use, *other, waits);
        wait_for_earlier(*other, use, waits);
      }
    };
    meet(outputs);
    if (use.output != nullptr) meet(inputs);
    if (use.output != nullptr && !use.output->is_table && use.positions.size() > 1) refuse(use, use);
    (use.output != nullptr ? outputs : inputs).push_back(&use);
  }
  return waits;
}

}  // namespace kiln::detail

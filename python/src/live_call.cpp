#include "python/src/live_call.h"

#include <llvm/ADT/DenseMap.h>

#include "core/text.h"
#include "kiln/error.h"
#include "python/src/origin.h"

namespace kiln::python {
namespace {

using detail::Node;
using detail::NodePtr;
using Replacements = llvm::DenseMap<const Node*, NodePtr>;

NodePtr moved_leaf(detail::TensorData tensor, std::uintptr_t distance) {
  const Origin& old = origin_of(tensor);
  const auto origin = std::make_shared<Origin>();
  origin->extent = {old.extent.begin + distance, old.extent.end + distance};
  origin->library = old.library;
  origin->kept = old.kept;
  origin->snapshot = old.snapshot;
  origin->snapshot.address += distance;
  tensor.address += distance;
  tensor.allocation = origin;
  return detail::leaf(detail::make_tensor(std::move(tensor), "from_dlpack"));
}

NodePtr with_replacements(const NodePtr& node, Replacements& replacements) {
  if (const auto found = replacements.find(node.get()); found != replacements.end()) return found->second;
  if (!node || node->arguments.empty()) return node;
  const auto copy = std::make_shared<Node>(*node);
  for (NodePtr& argument : copy->arguments) argument = with_replacements(argument, replacements);
  return replacements[node.get()] = copy;
}

}  // namespace

LiveCall::LiveCall(NodePtr root, const Target& target, std::string_view op, Purpose purpose) : root_(std::move(root)) {
  bool deterministic = target.is_deterministic();
  call_.emplace(*root_, target.bounds(), deterministic);
  if (op.empty()) op = call_->name();
  Replacements moved;
  bool is_first = true;
  for (const Node* leaf : call_->tensor_leaves()) {
    const detail::TensorData& tensor = detail::Access::data(leaf->tensor());
    const Origin& origin = origin_of(tensor);
    if (!origin.is_pytorchs()) continue;
    const PyTorch& pytorch = *origin.library->pytorch();
    if (std::exchange(is_first, false)) {
      pytorch.refuse_tracers(op);
      deterministic |= pytorch.is_deterministic();
    }
    if (purpose == Purpose::compute) pytorch.refuse_gradients(origin.kept, op);
    const Snapshot now = origin.library->snapshot(origin.kept);
    if (now.layout != origin.snapshot.layout) {
      detail::fail<ValueError>(
          "{}: a tensor's shape, strides, dtype or device has changed since it was put in an Expr or a kiln.Tensor; "
          "make that again",
          op);
    }
    pytorch.refuse_lazy_signs(origin.kept, origin.snapshot.dtype, {op, "an operand"});
    if (tensor.numel == 0) continue;
    const std::uintptr_t distance = now.address - origin.snapshot.address;
    pytorch.refuse_outside_storage(origin.kept, now, {tensor.extent.begin + distance, tensor.extent.end + distance},
                                   op);
    if (distance != 0) moved[leaf] = moved_leaf(tensor, distance);
  }
  if (moved.empty() && deterministic == call_->is_deterministic()) return;
  if (!moved.empty()) root_ = with_replacements(root_, moved);
  call_.emplace(*root_, target.bounds(), deterministic);
}

void LiveCall::announce_writes() const {
  for (std::size_t i = 0; i < root_->arguments.size(); ++i) {
    if (root_->arguments[i] && root_->writes_argument(i)) origin_of(root_->argument(i)).announce_write();
  }
}

}  // namespace kiln::python

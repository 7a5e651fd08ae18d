#include "codegen/graph/call.h"

#include <algorithm>
#include <vector>

#include "codegen/graph/definition.h"
#include "core/number.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

// Each item of a fingerprint starts with one of these, or with the address of an Op.
enum Tag : std::uint64_t { absent, new_tensor, old_tensor, new_number, old_number, old_op, overlap };

constexpr std::uint64_t tagged(Tag tag, std::uint64_t value) { return tag | value << 3 | std::uint64_t{1} << 63; }

template <class T>
std::uint64_t code_of(const std::optional<T>& option) {
  return option ? static_cast<std::uint64_t>(*option) + 1 : 0;
}

bool same_view(const TensorData& a, const TensorData& b) {
  return a.address == b.address && a.starts_high == b.starts_high && a.dtype == b.dtype && a.device == b.device &&
         a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

Call::Call(const Node& root, Bounds bounds, bool deterministic)
    : root_(root), bounds_(bounds), is_deterministic_(deterministic || root.options.deterministic) {
  fingerprint_.push_back(static_cast<std::uint64_t>(bounds) | (is_deterministic_ ? 1U << 8 : 0));
  if (root.is(Family::list)) seen_.reserve(static_cast<unsigned>(root.arguments.size()));
  visit(&root);
  if (root.is(Family::list)) add_overlaps_in_list();
}

std::string_view Call::name() const {
  return root_.definition ? std::string_view(root_.definition->text().name) : root_.op->name;
}

void Call::visit(const Node* node) {
  if (node == nullptr) return fingerprint_.push_back(tagged(absent, 0));
  const auto [entry, is_new] = seen_.try_emplace(node, 0);
  if (!is_new) {
    return fingerprint_.push_back(tagged(node->is(Family::tensor)   ? old_tensor
                                         : node->is(Family::number) ? old_number
                                                                    : old_op,
                                         entry->second));
  }
  if (node->is(Family::tensor)) {
    tensor_leaves_.push_back(node);
    entry->second = add_tensor(Access::data(node->tensor()));
  } else if (node->is(Family::number)) {
    entry->second = static_cast<std::uint32_t>(numbers_.size());
    numbers_.push_back(&node->number());
    fingerprint_.push_back(tagged(new_number, node->number().index()));
  } else {
    entry->second = ops_;
    // The root is not counted. The limits of a list are those of its members, which planning checks.
    if (ops_++ > max_nodes && !root_.is(Family::list))
      fail<ValueError>("{}: the expression has more than {} ops, which is the limit; eval() part of it", name(),
                       max_nodes);
    fingerprint_.push_back(reinterpret_cast<std::uintptr_t>(node->op));
    if (node->op->options != 0 || node->options.choice) add_options(*node);
    if (node->definition) add_constants(*node);
    if ((set_of(node->op->family) & set_of(Family::assign, Family::join, Family::list)) != 0)
      fingerprint_.push_back(node->arguments.size());
    if (node->is(Family::range)) fingerprint_.push_back(static_cast<std::uint64_t>(node->shape()[0]));
    for (const NodePtr& argument : node->arguments) visit(argument.get());
  }
}

std::uint32_t Call::add_tensor(const TensorData& tensor) {
  const auto count = static_cast<std::uint32_t>(tensors_.size());
  if (root_.is(Family::list)) {
    add_layout(tensor);
    return count;
  }
  for (std::uint32_t slot = 0; slot < count; ++slot) {
    if (!same_view(*tensors_[slot], tensor)) continue;
    // Two leaves of one view are not one leaf used twice: a general kernel keeps them apart.
    fingerprint_.push_back(tagged(old_tensor, slot | 1 << 20));
    return slot;
  }
  // One more, for the output.
  if (count > max_operands)
    fail<ValueError>("{}: the call reads more than {} tensors, which is the limit; eval() part of it", name(),
                     max_operands);
  add_layout(tensor);
  for (std::uint32_t slot = 0; slot < count; ++slot) {
    if (tensors_[slot]->extent.intersects(tensor.extent))
      fingerprint_.append({tagged(overlap, slot), tensor.address - tensors_[slot]->address});
  }
  return count;
}

void Call::add_layout(const TensorData& tensor) {
  const std::size_t rank = tensor.shape.size(), first = fingerprint_.size();
  fingerprint_.resize_for_overwrite(first + 1 + 2 * rank);
  std::uint64_t* word = &fingerprint_[first];
  *word++ = tagged(new_tensor, static_cast<std::uint64_t>(tensor.dtype) | rank << 8 |
                                   tensor.address % known_alignment << 16 | (tensor.starts_high ? 1U << 24 : 0));
  for (std::size_t d = 0; d < rank; ++d) {
    *word++ = static_cast<std::uint64_t>(tensor.shape[d]);
    *word++ = static_cast<std::uint64_t>(tensor.strides[d]);
  }
  tensors_.push_back(&tensor);
}

// Too many to compare in pairs. Of tensors whose address ranges meet, each gives its distance from the lowest.
void Call::add_overlaps_in_list() {
  std::vector<std::pair<std::uintptr_t, std::uint32_t>> starts;
  starts.reserve(tensors_.size());
  for (std::uint32_t slot = 0; slot < tensors_.size(); ++slot) starts.emplace_back(tensors_[slot]->extent.begin, slot);
  std::ranges::sort(starts);
  std::vector<std::uint32_t> lowest(tensors_.size());
  std::uint32_t last = 0;
  std::uintptr_t end = 0;
  for (const auto& [begin, slot] : starts) {
    lowest[slot] = last = begin < end ? last : slot;
    end = std::max(end, tensors_[slot]->extent.end);
  }
  for (std::uint32_t slot = 0; slot < tensors_.size(); ++slot) {
    if (lowest[slot] != slot)
      fingerprint_.append(
          {tagged(overlap, slot), lowest[slot], tensors_[slot]->address - tensors_[lowest[slot]]->address});
  }
}

void Call::add_options(const Node& node) {
  const Options& options = node.options;
  const std::uint64_t over = options.over ? options.over->size() + 1 : 0;
  const std::uint64_t dims = options.dims ? options.dims->size() + 1 : 0;
  fingerprint_.push_back(code_of(options.bounds) | code_of(options.dtype) << 8 | code_of(options.choice) << 16 |
                         over << 24 | dims << 32 | (options.dim ? 1UL : 0) << 40 | (options.keepdim ? 1UL : 0) << 41 |
                         code_of(options.flag) << 42 | options.integers.size() << 44);
  fingerprint_.append(options.integers.begin(), options.integers.end());
  if (options.dims) fingerprint_.append(options.dims->begin(), options.dims->end());
  if (options.dim) fingerprint_.push_back(static_cast<std::uint64_t>(*options.dim));
  if (options.over) fingerprint_.append(options.over->begin(), options.over->end());
}

void Call::add_constants(const Node& kernel) {
  const KernelAnalysis& analysis = kernel.definition->analysis();
  fingerprint_.append(analysis.digest.begin(), analysis.digest.end());
  fingerprint_.push_back(analysis.headers[0]);
  for (std::size_t i = 0; i < kernel.arguments.size(); ++i) {
    const Parameter& parameter = kernel.definition->parameter(i);
    if (!parameter.is_constant) continue;
    fingerprint_.push_back(0);
    if (kernel.arguments[i])
      pack_number(&fingerprint_.back(), kernel.argument(i).number(), *parameter.type, NumberForm::value);
  }
}

}  // namespace kiln::detail

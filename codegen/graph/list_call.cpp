#include "codegen/graph/list_call.h"

#include <algorithm>
#include <set>

#include "codegen/graph/definition.h"

namespace kiln::detail {
namespace {

constexpr Op list_op{.name = "each", .family = Family::list, .options = takes::over | takes::along | takes::bounds};

NodePtr list_node(std::shared_ptr<const Definition> definition, Arguments&& arguments, const Options& options) {
  auto node = std::make_shared<Node>(list_op, std::move(arguments), options, DType::boolean, Dims());
  node->definition = std::move(definition);
  return node;
}

std::size_t common_length(const Definition& definition, llvm::ArrayRef<ListOrOne> arguments) {
  const std::string& name = definition.text().name;
  const auto* first = std::ranges::find_if(arguments, &ListOrOne::is_list);
  if (first == arguments.end()) fail<TypeError>("{}: each() needs a list among its arguments", name);
  const std::size_t length = first->nodes.size();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is_list || arguments[i].nodes.size() == length) continue;
    fail<ValueError>("{}: the lists differ in length: {} has {}, but {} has {}", name, definition.parameter(i).name,
                     arguments[i].nodes.size(), definition.parameter(first - arguments.begin()).name, length);
  }
  if (length > max_positions)
    fail<ValueError>("{}: the lists have {} positions, and the limit is {}", name, length, max_positions);
  return length;
}

}  // namespace

NodePtr build_list_call(const Kernel& kernel, llvm::ArrayRef<ListOrOne> arguments) {
  const std::shared_ptr<const Definition>& definition = Access::definition(kernel);
  const Options options = options_of(kernel);
  check_call(*definition, arguments.size(), options);
  const std::size_t positions = common_length(*definition, arguments);
  Arguments all;
  all.reserve(positions * arguments.size());
  for (std::size_t position = 0; position < positions; ++position) {
    at_position(position, [&] {
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        all.push_back(arguments[i].nodes[arguments[i].is_list ? position : 0]);
        check_argument(definition->text().name, definition->parameter(i), all.back().get());
      }
    });
  }
  return list_node(definition, std::move(all), options);
}

NodePtr list_of_one(const Node& member) {
  return list_node(member.definition, Arguments(member.arguments), member.options);
}

std::size_t count_positions(const Node& list) {
  return list.arguments.size() / list.definition->analysis().signature.parameters.size();
}

NodePtr member_at(const Node& list, std::size_t position) {
  const std::size_t count = list.arguments.size() / count_positions(list);
  const auto* first = list.arguments.begin() + position * count;
  return build_kernel_call(list.definition, Arguments(first, first + count), list.options);
}

SharedValues with_shared_values(const Node& list) {
  const std::size_t positions = count_positions(list);
  const std::size_t count = positions > 1 ? list.arguments.size() / positions : 0;
  SharedValues shared;
  Arguments arguments = list.arguments;
  for (std::size_t i = 0; i < count; ++i) {
    const NodePtr& value = list.arguments[i];
    bool is_shared = value && !value->is(Family::tensor) && !value->is(Family::number);
    for (std::size_t at = i; at < arguments.size(); at += count) is_shared &= arguments[at] == value;
    if (!is_shared) continue;
    const DType dtype = value->is_exact ? arithmetic_type(value->dtype) : compute_type(value->dtype);
    const NodePtr stored = leaf(dense_tensor_in(phantom_allocation(dense_bytes(value->shape(), dtype)), value->shape(),
                                                dtype, Device(DeviceType::cpu)));
    shared.assignments.push_back(build_assignments({stored, value}));
    for (std::size_t at = i; at < arguments.size(); at += count) arguments[at] = stored;
  }
  shared.list = list_node(list.definition, std::move(arguments), list.options);
  return shared;
}

std::vector<NodePtr> distinct_members(const Call& list) {
  std::set<std::vector<std::uint64_t>> seen;
  auto [members, root] = with_shared_values(list.root());
  for (std::size_t position = 0; position < count_positions(list.root()); ++position) {
    const NodePtr member = member_at(*root, position);
    const Call call(*member, list.bounds());
    if (seen.emplace(call.fingerprint().begin(), call.fingerprint().end()).second)
      members.push_back(list_of_one(*member));
  }
  return members;
}

}  // namespace kiln::detail

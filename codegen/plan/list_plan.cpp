#include "codegen/plan/list_plan.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "codegen/graph/list_call.h"
#include "codegen/plan/list_order.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// How many members' arguments fit in one launch: see Listed, in templates/grid.h. The count is odd, so that they end on
// a word. It is 0 for a kernel that can't be listed.
std::size_t capacity_for(const KernelSpec& spec) {
  const bool takes_grid = !spec.index && !spec.program.scan() &&
                          std::ranges::count(spec.operands, Mapping::column, &OperandSpec::mapping) == 0;
  const std::size_t most = (LaunchArguments::max_bytes - 4) / (spec.argument_bytes + 4);
  return takes_grid && most > 0 ? (most - 1) | 1 : 0;
}

// A plan, with the places that its call's tensors and numbers have in the list's, and where its scratch starts.
struct PlacedMember {
  const Plan* plan;
  std::vector<std::uint32_t> tensors, numbers;
  std::int64_t scratch = 0;

  void append(const LaunchArguments& from, LaunchArguments& to) const {
    const std::size_t first = to.words.size();
    to.words.insert(to.words.end(), from.words.begin(), from.words.end());
    for (const auto& [word, tensor, in_nibbles] : from.addresses) {
      to.addresses.push_back({first + word, tensor ? std::optional(tensors[*tensor]) : std::nullopt, in_nibbles});
      if (!tensor) to.words[first + word] += static_cast<std::uint64_t>(scratch) << (in_nibbles ? 1 : 0);
    }
    for (const auto& [word, number] : from.numbers)
      to.numbers.push_back({first + word, {numbers[number.slot], number.spec}});
  }
};

using MemberLaunch = std::pair<const PlacedMember*, const Launch*>;

// Joins as many of the first as fit, and drops those.
Launch take_launch(std::span<const MemberLaunch>& launches) {
  Launch joined = *launches[0].second;
  const std::size_t capacity = joined.spec.list_capacity = capacity_for(joined.spec);
  joined.arguments = {.member_words = joined.arguments.words.size()};
  std::vector<std::uint32_t> starts;
  std::int64_t blocks = 0;
  do {
    starts.push_back(static_cast<std::uint32_t>(blocks));
    blocks += launches[0].second->blocks;
    launches[0].first->append(launches[0].second->arguments, joined.arguments);
    launches = launches.subspan(1);
  } while (!launches.empty() && starts.size() < capacity && blocks + launches[0].second->blocks <= INT32_MAX);
  joined.blocks = static_cast<std::uint32_t>(blocks);
  joined.arguments.members = starts.size();
  if (capacity == 0) return joined;
  starts.resize(capacity + 1, joined.blocks);
  std::vector<std::uint64_t>& words = joined.arguments.words;
  words.resize(capacity * joined.arguments.member_words + starts.size() / 2);
  std::memcpy(&words[words.size() - starts.size() / 2], starts.data(), starts.size() * sizeof starts[0]);
  return joined;
}

// The members are independent, so all take their first step, then all their second, and so on.
void add_steps(const std::vector<PlacedMember>& members, Plan& plan) {
  for (std::size_t round = 0;; ++round) {
    std::map<std::string, std::vector<MemberLaunch>> by_kernel;
    const std::size_t before = plan.steps.size();
    for (const PlacedMember& member : members) {
      if (round >= member.plan->steps.size()) continue;
      if (const auto* clear = std::get_if<Clear>(&member.plan->steps[round])) {
        plan.steps.emplace_back(Clear{member.scratch + clear->offset, clear->bytes});
      } else {
        const auto& launch = std::get<Launch>(member.plan->steps[round]);
        by_kernel[launch.spec.key()].emplace_back(&member, &launch);
      }
    }
    for (const auto& [key, launches] : by_kernel) {
      for (std::span<const MemberLaunch> left = launches; !left.empty();) plan.steps.emplace_back(take_launch(left));
    }
    if (plan.steps.size() == before) return;
  }
}

}  // namespace

Plan make_list_plan(const Call& list, const Target& target, PlanMode mode, const IrObserver& observe) {
  const std::size_t positions = count_positions(list.root());
  std::vector<NodePtr> roots;
  std::vector<Call> calls;
  calls.reserve(positions);
  std::map<std::vector<std::uint64_t>, Plan> plans;  // By fingerprint.
  std::vector<PlacedMember> members;
  llvm::DenseMap<const Number*, std::uint32_t> numbers;
  for (std::uint32_t slot = 0; slot < list.numbers().size(); ++slot) numbers[list.numbers()[slot]] = slot;
  for (std::size_t position = 0; position < positions; ++position) {
    at_position(position, [&] {
      const Call& call = calls.emplace_back(*roots.emplace_back(member_at(list.root(), position)), list.bounds(),
                                            list.is_deterministic());
      const auto [known, is_new] = plans.try_emplace({call.fingerprint().begin(), call.fingerprint().end()});
      if (is_new) known->second = make_plan(call, target, mode, observe);
      known->second.check_numbers(call);
      PlacedMember& member = members.emplace_back(PlacedMember{&known->second});
      member.tensors.resize(call.tensors().size());
      for (const Node* leaf : call.tensor_leaves()) member.tensors[call.slot_of(*leaf)] = list.slot_of(*leaf);
      for (const Number* number : call.numbers()) member.numbers.push_back(numbers.lookup(number));
    });
  }

  const std::vector<std::size_t> waits = members_to_wait_for(calls);
  Plan plan;
  std::vector<PlacedMember> together;
  std::int64_t scratch = 0;
  for (std::size_t position = 0; position < positions; ++position) {
    const Plan& its = *members[position].plan;
    const bool lacks_room = its.scratch_bytes > 0 && its.scratch_bytes > tuning::list::scratch_bytes - scratch;
    if (waits[position] > position - together.size() || (lacks_room && scratch > 0)) {
      add_steps(std::exchange(together, {}), plan);
      scratch = 0;
    }
    PlacedMember& member = together.emplace_back(std::move(members[position]));
    member.scratch = std::exchange(scratch, scratch + its.scratch_bytes);
    plan.scratch_bytes = std::max(plan.scratch_bytes, scratch);
    for (const NumberCheck& check : its.number_checks)
      plan.number_checks.push_back({member.numbers[check.slot], check.dtype, check.argument});
  }
  add_steps(together, plan);
  return plan;
}

}  // namespace kiln::detail

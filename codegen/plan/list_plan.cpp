#include "codegen/plan/list_plan.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "codegen/graph/list_call.h"
#include "codegen/plan/list_order.h"
#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// A block finds its member's arguments by a register and an offset, which is signed and has 16 bits. NVRTC 13.0 lets a
// larger one wrap. Up to 6,784 bytes of CUDA's own come first.
constexpr std::size_t max_list_bytes = 25 << 10;

// How many members' arguments fit in one launch: see Listed, in templates/grid.h. The count is odd, so that they end on
// a word. It is 0 for a kernel that can't be listed.
std::size_t capacity_for(const KernelSpec& spec) {
  const bool takes_grid = !spec.index && !spec.program.scan() &&
                          std::ranges::count(spec.operands, Mapping::column, &OperandSpec::mapping) == 0;
  const std::size_t most = (max_list_bytes - 4) / (spec.argument_bytes + 4);
  return takes_grid && most > 0 ? (most - 1) | 1 : 0;
}

// A plan, with the places that its call's tensors and numbers have in the list's, and where its scratch starts.
struct PlacedMember {
  const Plan* plan;
  std::vector<Place> tensors;  // A shared value is in the workspace.
  std::vector<std::uint32_t> numbers;
  std::int64_t scratch = 0;

  void append(const LaunchArguments& from, LaunchArguments& to) const {
    const std::size_t first = to.words.size();
    to.words.insert(to.words.end(), from.words.begin(), from.words.end());
    for (const auto& [word, tensor, in_nibbles] : from.addresses) {
      const Place place = tensor ? tensors[*tensor] : Place{Place::In::workspace, 0, scratch};
      to.addresses.push_back(
          {first + word, place.in == Place::In::tensor ? std::optional(place.number) : std::nullopt, in_nibbles});
      to.words[first + word] += static_cast<std::uint64_t>(place.offset) << (in_nibbles ? 1 : 0);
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

class ListPlanner {
 public:
  ListPlanner(const Call& list, std::function<Plan(const Call&)> plan_of) : list_(list), plan_of_(std::move(plan_of)) {
    for (std::uint32_t slot = 0; slot < list.numbers().size(); ++slot) numbers_[list.numbers()[slot]] = slot;
  }

  Plan plan() && {
    const SharedValues shared = with_shared_values(list_.root());
    for (const NodePtr& assignment : shared.assignments) {
      const Node& value = assignment->argument(0);
      const Pipeline sizes{.name = list_.name()};
      shared_[&value] = shared_bytes_;
      plan_.scratch_bytes = shared_bytes_ =
          sizes.offset_after(shared_bytes_, sizes.bytes_for(value.dtype, value.shape()));
    }
    for (const NodePtr& assignment : shared.assignments) add(placed(call_of(*assignment)));
    end_group();

    std::vector<NodePtr> roots;
    std::vector<Call> calls;
    std::vector<PlacedMember> members;
    for (std::size_t position = 0; position < count_positions(*shared.list); ++position) {
      roots.push_back(member_at(*shared.list, position));
      at_position(position, [&] { members.push_back(placed(calls.emplace_back(call_of(*roots.back())))); });
    }
    const std::vector<std::size_t> waits = members_to_wait_for(calls);
    for (std::size_t position = 0; position < members.size(); ++position) {
      if (waits[position] > position - group_.size()) end_group();
      add(std::move(members[position]));
    }
    end_group();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] Call call_of(const Node& root) const { return {root, list_.bounds(), list_.is_deterministic()}; }

  PlacedMember placed(const Call& call) {
    const auto [known, is_new] = plans_.try_emplace({call.fingerprint().begin(), call.fingerprint().end()});
    if (is_new) known->second = plan_of_(call);
    known->second.check_numbers(call);
    PlacedMember member{&known->second, std::vector<Place>(call.tensors().size())};
    for (const Node* leaf : call.tensor_leaves()) {
      member.tensors[call.slot_of(*leaf)] = shared_.contains(leaf) ? Place{Place::In::workspace, 0, shared_.at(leaf)}
                                                                   : Place{Place::In::tensor, list_.slot_of(*leaf)};
    }
    for (const Number* number : call.numbers()) member.numbers.push_back(numbers_.lookup(number));
    return member;
  }

  // To the group of members that run at once, each in scratch of its own.
  void add(PlacedMember member) {
    const Plan& its = *member.plan;
    if (its.scratch_bytes > 0 && group_bytes_ > 0 && its.scratch_bytes > tuning::list::scratch_bytes - group_bytes_)
      end_group();
    member.scratch = shared_bytes_ + std::exchange(group_bytes_, group_bytes_ + its.scratch_bytes);
    plan_.scratch_bytes =
        std::max(plan_.scratch_bytes, Pipeline{list_.name()}.offset_after(shared_bytes_, group_bytes_));
    for (const NumberCheck& check : its.number_checks)
      plan_.number_checks.push_back({member.numbers[check.slot], check.dtype, check.argument});
    group_.push_back(std::move(member));
  }

  void end_group() {
    add_steps(std::exchange(group_, {}), plan_);
    group_bytes_ = 0;
  }

  const Call& list_;
  std::function<Plan(const Call&)> plan_of_;
  llvm::DenseMap<const Number*, std::uint32_t> numbers_;
  std::map<const Node*, std::int64_t> shared_;        // Where each value is in scratch.
  std::map<std::vector<std::uint64_t>, Plan> plans_;  // By fingerprint.
  std::vector<PlacedMember> group_;
  std::int64_t shared_bytes_ = 0, group_bytes_ = 0;
  Plan plan_;
};

}  // namespace

Plan make_list_plan(const Call& list, const Target& target, PlanMode mode, const IrObserver& observe) {
  return ListPlanner(list, [&](const Call& member) { return make_plan(member, target, mode, observe); }).plan();
}

}  // namespace kiln::detail

#include "codegen/schedule/transpose/box.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

constexpr std::size_t most_box_dims = 6;
constexpr std::int64_t largest_extent = 1 << 16;

// An operand that goes through shared memory.
struct Member {
  std::size_t slot;
  const Operand& operand;
  DimList order;
  std::size_t solid = 1;  // How many of those dimensions may make one run.
  bool contiguous = false;
  std::uintptr_t lowest_address = 0;
  double share = 1;  // Of the cost of an operand that comes from memory once.
};

Member make_member(const Space& space, std::size_t slot) {
  const Operand& operand = space.operands[slot];
  Member member{slot, operand, own_order(space, operand)};
  std::int64_t span = std::abs(operand.stride(member.order[0])) * space.sizes[member.order[0]];
  // An input's gaps are read with it where that moves no other sector.
  const bool bridges = !operand.is_written() && std::abs(operand.stride(member.order[0])) == 1;
  for (; member.solid < member.order.size(); ++member.solid) {
    const std::int64_t step = std::abs(operand.stride(member.order[member.solid]));
    const std::int64_t gap = step - span;
    if (gap != 0 && !(bridges && gap > 0 && gap <= span && gap * operand.bytes() < sector_bytes)) break;
    span += step * (space.sizes[member.order[member.solid]] - 1);
  }
  member.contiguous = std::abs(operand.stride(member.order[0])) == 1 && span * operand.bytes() >= sector_bytes;
  member.lowest_address =
      operand.view.address +
      static_cast<std::uintptr_t>(reach_of(space.sizes, operand.view.strides, 1)->lowest * operand.bytes());
  member.share = space.footprint(operand) < space.count / 2 ? 0.5 : 1;
  return member;
}

// Dimensions, each with a new extent.
using Steps = llvm::SmallVector<std::pair<std::size_t, std::int64_t>, 12>;

using BoxLimit = llvm::function_ref<bool(const Box&)>;

class BoxSearch {
 public:
  BoxSearch(const Space& space, BoxLimit fits) : space_(space), fits_(fits), granules_(space.rank(), 1) {
    for (std::size_t slot = 0; slot < space.operands.size(); ++slot) {
      const Operand& operand = space.operands[slot];
      if (!cares_about_order(space, operand)) continue;
      for (const std::size_t d : members_.emplace_back(make_member(space, slot)).order) {
        const std::int64_t step = step_bytes(operand, d);
        if (step < sector_bytes) granules_[d] = std::max(granules_[d], sector_bytes / std::gcd(step, sector_bytes));
      }
    }
  }

  // Takes the step that gains the most for its memory, in ever smaller steps, until none fits.
  [[nodiscard]] std::optional<Box> grow() const {
    std::optional<Box> current = fitting(IntList(space_.rank(), 1));
    for (const double factor : {2.0, 1.4, 1.15}) {
      for (bool grew = current.has_value(); grew;) {
        std::optional<Box> best;
        double most_gain = 0;
        for (const auto& [d, extent] : steps_from(current->extents, factor)) {
          IntList extents = current->extents;
          extents[d] = extent;
          std::optional<Box> next = fitting(extents);
          if (!next) continue;
          const double growth = std::log(static_cast<double>(extent) / static_cast<double>(current->extents[d]));
          const double gain = (current->cost - next->cost) / growth;
          if (gain > most_gain) std::tie(best, most_gain) = std::pair(std::move(next), gain);
        }
        grew = best.has_value();
        if (grew) current = std::move(best);
      }
    }
    return current && current->count <= INT32_MAX ? std::move(current) : std::nullopt;
  }

 private:
  // Longer extents for the first dimension that the box cuts in each operand's order.
  [[nodiscard]] Steps steps_from(const IntList& extents, double factor) const {
    Steps steps;
    for (const Member& member : members_) {
      const auto* cut = std::ranges::find_if(member.order, [&](std::size_t d) { return extents[d] < space_.sizes[d]; });
      if (cut == member.order.end() || std::ranges::count(steps, *cut, &Steps::value_type::first) > 0) continue;
      const std::int64_t size = space_.sizes[*cut];
      const auto wanted = static_cast<std::int64_t>(std::ceil(static_cast<double>(extents[*cut]) * factor));
      // Evened out over the boxes that it makes, with their edges on sectors if that costs little.
      const std::int64_t even = ceil_div(size, std::min(ceil_div(size, wanted), ceil_div(size, extents[*cut]) - 1));
      const std::int64_t granule = granules_[*cut];
      const std::int64_t aligned = std::min(size, round_up(even, granule));
      if (even < 4 * granule && even != aligned) steps.emplace_back(*cut, even);
      if (2 * even >= granule || aligned == size) steps.emplace_back(*cut, aligned);
      if (aligned < size && size <= 4 * wanted) steps.emplace_back(*cut, size);
    }
    return steps;
  }

  [[nodiscard]] BoxRuns runs_of(const Member& member, const Box& box) const {
    const Operand& operand = member.operand;
    BoxRuns runs{.step = std::abs(operand.stride(member.order[0]))};
    std::int64_t starts = static_cast<std::int64_t>(member.lowest_address % sector_bytes);  // Bits that may be set.
    for (std::size_t i = 0; i < member.order.size(); ++i) {
      const std::size_t d = member.order[i];
      const bool continues = i == 0 || (i < member.solid && runs.dims.size() == i && box.extents[d] > 1 &&
                                        box.extents[runs.dims.back()] == space_.sizes[runs.dims.back()]);
      if (continues) {
        runs.dims.push_back(d);
        runs.scale = std::abs(operand.stride(d)) / runs.step;
        runs.gap = runs.scale - runs.length;
        runs.length += runs.scale * (box.extents[d] - 1);
        continue;
      }
      starts |= operand.stride(d) * operand.bytes();
      if (box.extents[d] > 1) runs.axes.push_back(d);
    }
    const std::size_t last = runs.dims.back();
    const std::int64_t unit = runs.scale * operand.bytes();
    const std::int64_t ends = (space_.sizes[last] | box.extents[last]);
    if (box.extents[last] < space_.sizes[last]) starts |= (operand.stride(last) < 0 ? ends : box.extents[last]) * unit;
    runs.cuts_sectors = starts % sector_bytes != 0;
    if (member.contiguous && (starts | ends * unit | runs.gap * operand.bytes()) % vector_bytes == 0) {
      runs.access = AccessKind::packed;
    } else if (member.contiguous && runs.length * operand.bytes() >= sector_bytes) {
      runs.access = AccessKind::shifted;
    }
    if (runs.access == AccessKind::shifted && operand.is_written() &&
        runs.length < tuning::exchange::shortest_written_run)
      runs.access = AccessKind::strided;
    lay_out(operand, runs, box);
    return runs;
  }

  // Contiguous runs keep their alignment, and each has its first and last chunk to itself.
  static void lay_out(const Operand& operand, BoxRuns& runs, const Box& box) {
    const bool in_chunks = runs.access != AccessKind::strided;
    const std::int64_t period = in_chunks         ? vector_bytes
                                : runs.length < 8 ? operand.bytes()
                                                  : std::max(operand.bytes(), 4);
    runs.bytes =
        runs.length * operand.bytes() + (runs.access == AccessKind::shifted ? vector_bytes - operand.bytes() : 0);
    for (const std::size_t d : runs.axes) {
      const std::int64_t wanted = in_chunks ? operand.stride(d) * operand.bytes() : 0;
      std::int64_t pitch = runs.bytes + ((wanted - runs.bytes) & (period - 1));
      // An odd multiple spreads the runs over the banks.
      if (pitch % (2 * period) == 0 && (pitch > 2 * period || (in_chunks && operand.bytes() < 4))) pitch += period;
      runs.pitches.push_back(pitch);
      runs.bytes = pitch * box.extents[d];
      runs.count *= box.extents[d];
    }
    runs.bytes = round_up(runs.bytes + (runs.access == AccessKind::shifted ? vector_bytes : 0), vector_bytes);
  }

  [[nodiscard]] static double cost_of(const Member& member, const BoxRuns& runs) {
    const Operand& operand = member.operand;
    const auto bytes = static_cast<double>(runs.length * runs.step * operand.bytes());
    double cost = operand.is_read() ? member.share * (bytes + (runs.cuts_sectors ? tuning::exchange::read_cost
                                                                                 : tuning::exchange::read_cost / 2))
                                    : 0;
    if (operand.is_written()) {
      cost += bytes + tuning::exchange::write_cost +
              (runs.cuts_sectors || runs.step > 1 ? tuning::exchange::partial_cost : 0);
    }
    if (runs.access == AccessKind::strided)
      cost += tuning::exchange::single_element_cost * static_cast<double>(runs.length);
    return cost * static_cast<double>(runs.count);
  }

  [[nodiscard]] std::optional<Box> fitting(const IntList& extents) const {
    if (std::ranges::count(extents, 1) + most_box_dims < space_.rank() || std::ranges::max(extents) > largest_extent)
      return std::nullopt;
    Box box{.extents = extents};
    for (std::size_t d = 0; d < space_.rank(); ++d)
      box.count *= static_cast<double>(ceil_div(space_.sizes[d], extents[d]));
    box.runs.resize(space_.operands.size());
    double cost = tuning::exchange::box_cost;
    for (const Member& member : members_) cost += cost_of(member, box.runs[member.slot].emplace(runs_of(member, box)));
    box.cost = cost * box.count;
    return fits_(box) ? std::optional(std::move(box)) : std::nullopt;
  }

  const Space& space_;
  BoxLimit fits_;
  std::vector<Member> members_;
  IntList granules_;
};

}  // namespace

std::optional<Box> choose_exchange_box(const Space& space, const Target& target) {
  std::int64_t all_bytes = 0;
  std::int64_t least_budget = 0;
  for (const Operand& operand : space.operands) {
    if (!cares_about_order(space, operand)) continue;
    all_bytes += std::min<std::int64_t>(space.footprint(operand), INT32_MAX) * operand.bytes();
    least_budget += 2048;
  }
  // A small call still needs blocks enough.
  const std::int64_t budget = std::min<std::int64_t>(
      ExchangeSchedule::bytes, std::max(all_bytes / power_at_most(2L * target.multiprocessors), least_budget));
  const auto fits = [&](const Box& box) {
    double volume = 1;
    for (const std::int64_t extent : box.extents) volume *= static_cast<double>(extent);
    std::int64_t bytes = 0;
    for (const std::optional<BoxRuns>& runs : box.runs) bytes += runs ? runs->bytes : 0;
    return bytes <= budget && volume <= static_cast<double>(budget);
  };
  return BoxSearch(space, fits).grow();
}

std::optional<Box> choose_tile_box(const Space& space, llvm::function_ref<bool(const IntList& extents)> fits) {
  return BoxSearch(space, [&](const Box& box) { return fits(box.extents); }).grow();
}

}  // namespace kiln::detail

#include "codegen/plan/transpose/exchange_box.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/plan/schedules.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

constexpr std::size_t most_exchange_dims = 6;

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

class BoxSearch {
 public:
  explicit BoxSearch(const Space& space) : space_(space), granules_(space.rank(), 1) {
    std::int64_t bytes = 0;
    for (std::size_t slot = 0; slot < space.operands.size(); ++slot) {
      const Operand& operand = space.operands[slot];
      if (!cares_about_order(space, operand)) continue;
      const Member& member = members_.emplace_back(make_member(space, slot));
      bytes += std::min<std::int64_t>(space.footprint(operand), INT32_MAX) * operand.bytes();
      for (const std::size_t d : member.order) {
        const std::int64_t step = std::abs(operand.stride(d)) * operand.bytes();
        if (step < sector_bytes) granules_[d] = std::max(granules_[d], sector_bytes / std::gcd(step, sector_bytes));
      }
    }
    budget_ = std::min<std::int64_t>(ExchangeSchedule::bytes, std::max(bytes / tuning::exchange::fewest_blocks,
                                                                       std::int64_t{2048} * std::ssize(members_)));
    const auto written = std::ranges::count_if(space.operands, &Operand::is_written);
    const auto output = std::ranges::find_if(members_, [](const Member& m) { return m.operand.is_written(); });
    if (written == 1 && output != members_.end() && output->contiguous) sole_output_ = &*output;
  }

  [[nodiscard]] std::optional<ExchangeBox> run() const {
    std::optional<Candidate> best = grow(false);
    if (best && sole_output_ != nullptr && best->box.runs[sole_output_->slot]->cuts_sectors) {
      std::optional<Candidate> overlapping = grow(true);
      if (overlapping->box.cost < best->box.cost) best = std::move(overlapping);
    }
    return best && best->boxes <= INT32_MAX ? std::optional(std::move(best->box)) : std::nullopt;
  }

  [[nodiscard]] double cost_with(const IntList& extents) const { return weigh(extents, false).box.cost; }

 private:
  struct Candidate {
    ExchangeBox box;
    double boxes = 1;
    std::int64_t bytes = 0;
  };

  // Takes the step that gains the most for its memory, in ever smaller steps, until none fits.
  [[nodiscard]] std::optional<Candidate> grow(bool overlaps) const {
    std::optional<Candidate> current = fitting(IntList(space_.rank(), 1), overlaps);
    for (const double factor : {2.0, 1.4, 1.15}) {
      for (bool grew = current.has_value(); grew;) {
        std::optional<Candidate> best;
        double most_gain = 0;
        for (const auto& [d, extent] : steps_from(current->box.extents, factor)) {
          IntList extents = current->box.extents;
          extents[d] = extent;
          std::optional<Candidate> next = fitting(extents, overlaps);
          if (!next) continue;
          const double growth = std::log(static_cast<double>(extent) / static_cast<double>(current->box.extents[d]));
          const double gain = (current->box.cost - next->box.cost) / growth;
          if (gain > most_gain) std::tie(best, most_gain) = std::pair(std::move(next), gain);
        }
        grew = best.has_value();
        if (grew) current = std::move(best);
      }
    }
    return current;
  }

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

  [[nodiscard]] BoxRuns runs_of(const Member& member, const ExchangeBox& box) const {
    const Operand& operand = member.operand;
    BoxRuns runs{.step = std::abs(operand.stride(member.order[0]))};
    std::int64_t starts = static_cast<std::int64_t>(member.lowest_address % sector_bytes);  // Bits that may be set.
    for (std::size_t i = 0; i < member.order.size(); ++i) {
      const std::size_t d = member.order[i];
      const bool continues = i == 0 || (i < member.solid && runs.dims.size() == i && box.reaches[d] > 1 &&
                                        box.extents[runs.dims.back()] == space_.sizes[runs.dims.back()]);
      if (continues) {
        runs.dims.push_back(d);
        runs.scale = std::abs(operand.stride(d)) / runs.step;
        runs.gap = runs.scale - runs.length;
        runs.length += runs.scale * (box.reaches[d] - 1);
        continue;
      }
      starts |= operand.stride(d) * operand.bytes();
      if (box.reaches[d] > 1) runs.axes.push_back(d);
    }
    const std::size_t last = runs.dims.back();
    const std::int64_t unit = runs.scale * operand.bytes();
    const std::int64_t ends = (space_.sizes[last] | box.reaches[last] | box.extents[last]);
    if (box.extents[last] < space_.sizes[last]) starts |= (operand.stride(last) < 0 ? ends : box.extents[last]) * unit;
    runs.cuts_sectors = starts % sector_bytes != 0;
    if (member.contiguous && (starts | ends * unit | runs.gap * operand.bytes()) % vector_bytes == 0 &&
        box.overlapped != member.slot) {
      runs.access = AccessKind::packed;
    } else if (member.contiguous && runs.length * operand.bytes() >= sector_bytes) {
      runs.access = AccessKind::shifted;
    }
    if (runs.access == AccessKind::shifted && operand.is_written() && box.overlapped != member.slot &&
        runs.length < tuning::exchange::shortest_written_run)
      runs.access = AccessKind::strided;
    lay_out(operand, runs, box);
    return runs;
  }

  // Contiguous runs keep their alignment, and each has its first and last chunk to itself.
  static void lay_out(const Operand& operand, BoxRuns& runs, const ExchangeBox& box) {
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
      runs.bytes = pitch * box.reaches[d];
      runs.count *= box.reaches[d];
    }
    runs.bytes = round_up(runs.bytes + (runs.access == AccessKind::shifted ? vector_bytes : 0), vector_bytes);
  }

  [[nodiscard]] double cost_of(const Member& member, const BoxRuns& runs, const ExchangeBox& box) const {
    const Operand& operand = member.operand;
    const auto bytes = static_cast<double>(runs.length * runs.step * operand.bytes());
    double cost = operand.is_read() ? member.share * (bytes + (runs.cuts_sectors ? tuning::exchange::read_cost
                                                                                 : tuning::exchange::read_cost / 2))
                                    : 0;
    if (operand.is_written()) {
      const std::size_t last = runs.dims.back();
      const double cuts = box.overlapped ? 1 / static_cast<double>(ceil_div(space_.sizes[last], box.extents[last])) : 1;
      cost += bytes + tuning::exchange::write_cost +
              (runs.cuts_sectors || runs.step > 1 ? tuning::exchange::partial_cost * cuts : 0);
    }
    if (runs.access == AccessKind::strided)
      cost += tuning::exchange::single_element_cost * static_cast<double>(runs.length);
    return cost * static_cast<double>(runs.count);
  }

  [[nodiscard]] std::optional<Candidate> fitting(const IntList& extents, bool overlaps) const {
    if (std::ranges::count(extents, 1) + most_exchange_dims < space_.rank() || std::ranges::max(extents) > budget_)
      return std::nullopt;
    Candidate candidate = weigh(extents, overlaps);
    double volume = 1;
    for (const std::int64_t reach : candidate.box.reaches) volume *= static_cast<double>(reach);
    if (candidate.bytes > budget_ || volume > static_cast<double>(budget_)) return std::nullopt;
    return candidate;
  }

  [[nodiscard]] Candidate weigh(const IntList& extents, bool overlaps) const {
    Candidate candidate{{.extents = extents, .reaches = extents}};
    ExchangeBox& box = candidate.box;
    for (std::size_t d = 0; d < space_.rank(); ++d)
      candidate.boxes *= static_cast<double>(ceil_div(space_.sizes[d], extents[d]));
    if (overlaps) overlap(box);
    box.runs.resize(space_.operands.size());
    double cost = tuning::exchange::box_cost;
    for (const Member& member : members_) {
      const BoxRuns& runs = box.runs[member.slot].emplace(runs_of(member, box));
      candidate.bytes += runs.bytes;
      cost += cost_of(member, runs, box);
    }
    box.cost = cost * candidate.boxes;
    return candidate;
  }

  void overlap(ExchangeBox& box) const {
    const BoxRuns runs = runs_of(*sole_output_, box);
    const std::size_t last = runs.dims.back();
    const std::int64_t sector = sector_bytes / sole_output_->operand.bytes();
    if (!runs.cuts_sectors || box.extents[last] == space_.sizes[last] || runs.length < sector) return;
    box.reaches[last] = std::min(space_.sizes[last], box.extents[last] + ceil_div(sector - 1, runs.scale));
    box.overlapped = sole_output_->slot;
  }

  const Space& space_;
  std::vector<Member> members_;
  const Member* sole_output_ = nullptr;
  IntList granules_;
  std::int64_t budget_ = 0;
};

}  // namespace

std::optional<ExchangeBox> choose_exchange_box(const Space& space) { return BoxSearch(space).run(); }

double cost_of_box(const Space& space, const IntList& extents) { return BoxSearch(space).cost_with(extents); }

}  // namespace kiln::detail

#include "codegen/plan/narrow_slices.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/plan/hardware.h"
#include "codegen/plan/tuning.h"

namespace kiln::detail {
namespace {

namespace costs = tuning::narrow_slices;

// Of stores to so many sectors, each at a random place within `reach` bytes.
double cost_of_random_stores(double sectors, double reach) {
  const double share =
      reach > tuning::index::cached_bytes ? costs::past_cache_factor : std::min(reach / costs::merging_reach, 1.0);
  return sectors * costs::sector * share;
}

// The target as lines of slices. In doubles, since a tensor that is only planned for may be of any size.
class Slices {
 public:
  Slices(const View& target, std::size_t dim, std::int64_t count)
      : size_(static_cast<double>(target.shape[dim])),
        count_(static_cast<double>(count)),
        step_(std::abs(target.strides[dim]) * target.bytes()) {
    std::int64_t elements = 1;
    for (std::size_t d = 0; d < target.shape.size(); ++d) {
      if (std::abs(target.strides[d]) < std::abs(target.strides[dim])) {
        elements *= target.shape[d];
      } else if (d != dim) {
        lines_ *= static_cast<double>(target.shape[d]);
      }
    }
    elements_each_ = static_cast<double>(elements);
    target_bytes_ = lines_ * size_ * elements_each_ * target.bytes();
    // Fewer than four bytes are not stored as a vector.
    const std::int64_t width = std::gcd(elements, vector_bytes / target.bytes());
    stores_each_ = elements_each_ / static_cast<double>(width * target.bytes() < 4 ? 1 : width);
  }

  [[nodiscard]] bool are_narrow() const { return step_ > 0 && step_ < sector_bytes; }

  [[nodiscard]] double scatter_cost() const {
    const double evicted = warps_take_whole_lines() ? 0 : touched_bytes(costs::deviations) - costs::kept_bytes;
    return std::max({lines_ * count_ * stores_each_ * costs::store,
                     cost_of_random_stores(lines_ * count_ * sectors_each(), bytes_in_line()),
                     evicted * costs::evicted_byte});
  }
  [[nodiscard]] double masked_fill_cost() const { return cost_in_order(elements_each_ * costs::masked_element, 1); }
  [[nodiscard]] double inverted_copy_cost() const { return cost_in_order(stores_each_ * costs::gathered_store, 4); }

  [[nodiscard]] SliceWriting fastest_scatter() const {
    namespace limits = tuning::primed_scatter;
    if (step_ % sector_bytes == 0 || step_ < limits::narrowest || step_ > limits::widest || warps_take_whole_lines())
      return SliceWriting::scattered;
    const double touched = touched_bytes(are_narrow() ? limits::deviations : 0);
    const double enough = step_ < vector_bytes ? limits::fewest_bytes_of_narrowest : limits::fewest_bytes;
    return touched < enough ? SliceWriting::scattered : SliceWriting::primed;
  }

 private:
  [[nodiscard]] double bytes_in_line() const { return size_ * static_cast<double>(step_); }
  [[nodiscard]] double sectors_each() const {
    return 1 + static_cast<double>(step_ - std::gcd(step_, sector_bytes)) / sector_bytes;
  }

  // Each sector is then written at one stroke, so it costs no more once the target outgrows L2.
  [[nodiscard]] bool warps_take_whole_lines() const {
    return step_ < vector_bytes && std::fmod(bytes_in_line(), 2 * sector_bytes) == 0 &&
           std::fmod(warp, count_ * stores_each_) == 0;
  }

  // In whole sectors. A few indices may well fall together, which favours a plain scatter, so they count for fewer.
  [[nodiscard]] double touched_bytes(double deviations) const {
    const double count = std::max(count_ - deviations * std::sqrt(count_), 0.0);
    return lines_ * bytes_in_line() * (1 - std::exp(-count * sectors_each() * sector_bytes / bytes_in_line()));
  }

  [[nodiscard]] double cost_in_order(double of_each_slice, int entry_bytes) const {
    const double table_bytes = size_ * entry_bytes;
    // The table is scratch, which must stay small beside the target.
    if (table_bytes > target_bytes_ / 4) return HUGE_VAL;
    const double marking = std::max(count_ * costs::store, cost_of_random_stores(count_, table_bytes));
    return costs::table + marking + std::max(lines_ * size_ * of_each_slice, 2 * touched_bytes(costs::deviations));
  }

  double size_;
  double count_;
  std::int64_t step_;  // From one slice to the next, in bytes.
  double lines_ = 1;
  double elements_each_;
  double target_bytes_;
  double stores_each_;
};

}  // namespace

SliceWriting fastest_fill(const View& target, std::size_t dim, std::int64_t count) {
  const Slices slices(target, dim, count);
  if (slices.are_narrow() && slices.masked_fill_cost() < slices.scatter_cost()) return SliceWriting::in_order;
  return slices.fastest_scatter();
}

SliceWriting fastest_copy(const View& target, std::size_t dim, std::int64_t count) {
  const Slices slices(target, dim, count);
  // The table's entries are i32.
  if (slices.are_narrow() && count <= INT32_MAX && slices.inverted_copy_cost() < slices.scatter_cost())
    return SliceWriting::in_order;
  return slices.fastest_scatter();
}

}  // namespace kiln::detail

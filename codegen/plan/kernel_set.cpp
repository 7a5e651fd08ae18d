#include "codegen/plan/kernel_set.h"

#include <nlohmann/json.hpp>

#include "codegen/manifest/reader.h"
#include "codegen/manifest/variables.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

// A schedule follows from a size's power-of-two factor, and changes at thresholds. So among the sizes with one factor,
// it compares some that lie close together, and bisects wherever two differ.
class SizeSearch {
 public:
  explicit SizeSearch(const std::function<KernelSet(std::int64_t)>& kernels_of_size)
      : kernels_of_size_(kernels_of_size) {}

  KernelSet run(SizeRange sizes) {
    // Below this, other factors matter too.
    constexpr std::int64_t last_of_all = 512;
    for (std::int64_t size = sizes.first; size <= std::min(sizes.last, last_of_all); ++size) keys_of(size);
    const std::int64_t first = std::max(sizes.first, last_of_all + 1);
    for (int shift = 0; shift < 63 && sizes.last >> shift > 0; ++shift)
      search_odd_multiples(std::int64_t{1} << shift, ceil_div(first, std::int64_t{1} << shift), sizes.last >> shift);
    return std::move(found_);
  }

 private:
  using Keys = std::vector<const KernelSpec*>;
  struct Probe {
    std::int64_t odd;
    Keys keys;
  };

  Keys keys_of(std::int64_t size) {
    Keys keys;
    for (auto& [key, spec] : kernels_of_size_(size))
      keys.push_back(&found_.try_emplace(key, std::move(spec)).first->second);
    return keys;
  }

  void search_odd_multiples(std::int64_t factor, std::int64_t least, std::int64_t most) {
    constexpr std::int64_t probes_in_a_doubling = 16;
    most -= 1 - most % 2;
    if ((least | 1) > most) return;
    for (Probe low = probe(factor, least | 1); low.odd < most;) {
      const std::int64_t step = 2 + low.odd / probes_in_a_doubling / 2 * 2;
      Probe high = probe(factor, low.odd + std::min(step, most - low.odd));
      bisect(factor, low, high);
      low = std::move(high);
    }
  }

  Probe probe(std::int64_t factor, std::int64_t odd) { return {odd, keys_of(factor * odd)}; }

  void bisect(std::int64_t factor, const Probe& low, const Probe& high) {
    if (high.odd - low.odd <= 2 || low.keys == high.keys) return;
    const Probe middle = probe(factor, low.odd + (high.odd - low.odd) / 4 * 2);
    bisect(factor, low, middle);
    bisect(factor, middle, high);
  }

  const std::function<KernelSet(std::int64_t)>& kernels_of_size_;
  KernelSet found_;
};

}  // namespace

KernelSet kernels_in(const Plan& plan) {
  KernelSet kernels;
  for (const Launch* launch : plan.launches()) kernels.try_emplace(launch->spec.key(), launch->spec);
  return kernels;
}

std::vector<const KernelSpec*> specs_of(const KernelSet& kernels) {
  std::vector<const KernelSpec*> specs;
  for (const auto& [key, spec] : kernels) specs.push_back(&spec);
  return specs;
}

KernelSet kernels_over(SizeRange sizes, const std::function<KernelSet(std::int64_t)>& kernels_of_size) {
  if (sizes.first < 0 || sizes.last < sizes.first)
    fail<ValueError>("the sizes from {} to {} are no range: the first must be from 0 to the last", sizes.first,
                     sizes.last);
  return SizeSearch(kernels_of_size).run(sizes);
}

KernelSet kernels_of_line(const nlohmann::json& line, const Target& target, PlanMode mode) {
  const std::map<std::string, SizeRange> ranges = size_ranges(line);
  ReaderOptions options;
  const std::function<KernelSet(decltype(ranges.begin()))> choose_from = [&](auto variable) {
    if (variable != ranges.end()) {
      return kernels_over(variable->second, [&](std::int64_t size) {
        options.sizes[variable->first] = size;
        return choose_from(std::next(variable));
      });
    }
    KernelSet kernels;
    for (const NodePtr& root : read_calls(line, options))
      kernels.merge(kernels_in(make_plan(Call(*root, Bounds::check), target, mode)));
    return kernels;
  };
  return choose_from(ranges.begin());
}

}  // namespace kiln::detail

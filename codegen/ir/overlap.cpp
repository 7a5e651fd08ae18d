#include "codegen/ir/overlap.h"

#include <algorithm>
#include <numeric>

namespace kiln::detail {
namespace {

// Spans are under 2^63 bytes each, and several are added.
__extension__ using Wide = __int128;

struct Term {
  std::int64_t step;  // Positive.
  Wide most;          // It is taken 0 to `most` times.
};
using Terms = llvm::SmallVector<Term, 12>;

// Searches for multiples of the terms whose sum falls in [target - slack, target].
class SumSearch {
 public:
  SumSearch(Terms terms, Wide slack, int& budget) : slack_(slack), budget_(budget) {
    std::ranges::sort(terms, std::greater(), &Term::step);
    for (const Term& term : terms) {
      if (!terms_.empty() && terms_.back().step == term.step) {
        terms_.back().most += term.most;
      } else {
        terms_.push_back(term);
      }
    }
    reach_.assign(terms_.size() + 1, 0);
    divisor_.assign(terms_.size() + 1, 0);
    for (std::size_t i = terms_.size(); i-- > 0;) {
      reach_[i] = reach_[i + 1] + terms_[i].step * terms_[i].most;
      divisor_[i] = std::gcd(divisor_[i + 1], terms_[i].step);
    }
  }

  // Also true once the budget is spent.
  bool may_reach(Wide target, std::size_t first = 0) {
    if (target < 0 || target - slack_ > reach_[first]) return false;
    if (first == terms_.size()) return true;
    if (target % divisor_[first] > slack_) return false;
    const Term& term = terms_[first];
    const Wide needed = target - slack_ - reach_[first + 1];
    const Wide least = needed > 0 ? (needed + term.step - 1) / term.step : 0;
    for (Wide times = std::min(term.most, target / term.step); times >= least; --times) {
      if (--budget_ < 0 || may_reach(target - times * term.step, first + 1)) return true;
    }
    return false;
  }

 private:
  Terms terms_;
  llvm::SmallVector<Wide, 12> reach_;
  llvm::SmallVector<std::int64_t, 12> divisor_;
  Wide slack_;
  int& budget_;
};

constexpr int work_limit = 20'000;

// Adds a view's dimensions, with steps in bytes, and returns the address of its lowest element.
Wide add_terms(const View& view, Terms& terms) {
  Wide lowest = view.address;
  for (std::size_t d = 0; d < view.shape.size(); ++d) {
    if (view.shape[d] == 1 || view.strides[d] == 0) continue;
    const std::int64_t step = view.strides[d] * view.bytes();
    if (step < 0) lowest += Wide{step} * (view.shape[d] - 1);
    terms.push_back({std::abs(step), view.shape[d] - 1});
  }
  return lowest;
}

// Nothing if that is too large to count.
std::optional<View> as_nibbles(View view) {
  if (view.place.in_nibbles) return view;
  const int each = 2 * view.bytes();
  if (!reach_of(view.shape, view.strides, each)) return std::nullopt;
  for (std::size_t d = 0; d < view.shape.size(); ++d) view.strides[d] *= view.shape[d] > 1 ? each : 0;
  view.shape.push_back(each);
  view.strides.push_back(1);
  return View{{.in_nibbles = true}, 2 * view.address, DType::u4, view.shape, view.strides};
}

}  // namespace

bool covers_whole_bytes(const View& view) {
  if (!view.place.in_nibbles || view.empty()) return true;
  Terms terms;
  if (add_terms(view, terms) % 2 != 0) return false;
  std::ranges::sort(terms, {}, &Term::step);
  Wide run = 1;
  auto* term = terms.begin();
  for (; term != terms.end() && term->step == run; ++term) run *= term->most + 1;
  return run % 2 == 0 && std::all_of(term, terms.end(), [](const Term& outer) { return outer.step % 2 == 0; });
}

bool may_overlap(const View& a, const View& b) {
  if (a.empty() || b.empty()) return false;
  if (a.place.in_nibbles != b.place.in_nibbles) {
    const std::optional<View> one = as_nibbles(a), other = as_nibbles(b);
    return !one || !other || may_overlap(*one, *other);
  }
  // Counting a's elements up from its first byte and b's down from its last, they meet if the two sums fill the gap.
  Terms terms;
  const Wide first_of_a = add_terms(a, terms);
  const std::size_t terms_of_a = terms.size();
  Wide last_of_b = add_terms(b, terms) + b.bytes() - 1;
  for (std::size_t i = terms_of_a; i < terms.size(); ++i) last_of_b += terms[i].step * terms[i].most;
  int budget = work_limit;
  return SumSearch(terms, a.bytes() + b.bytes() - 2, budget).may_reach(last_of_b - first_of_a);
}

bool may_overlap_itself(const View& view) {
  if (view.empty()) return false;
  for (std::size_t d = 0; d < view.shape.size(); ++d) {
    if (view.shape[d] > 1 && view.strides[d] == 0) return true;
  }
  Terms terms;
  add_terms(view, terms);
  std::ranges::sort(terms, {}, &Term::step);
  // Two elements are one if some steps along a dimension are undone by steps, either way, along narrower ones.
  Terms both_ways;
  Wide reach = 0;
  int budget = work_limit;
  for (const Term& term : terms) {
    if (term.step <= reach) {
      Terms all = both_ways;
      all.push_back({term.step, term.most - 1});
      if (SumSearch(all, 0, budget).may_reach(reach - term.step)) return true;
    }
    both_ways.push_back({term.step, 2 * term.most});
    reach += term.step * term.most;
  }
  return false;
}

bool coincide(const View& a, const View& b) {
  if (a.address != b.address || a.bytes() != b.bytes() || a.place.in_nibbles != b.place.in_nibbles) return false;
  for (std::size_t d = 0; d < a.shape.size(); ++d) {
    if (a.shape[d] > 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

}  // namespace kiln::detail

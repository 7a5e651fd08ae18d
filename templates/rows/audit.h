// Checks, while a row kernel runs, that its body keeps the rules on which running it in passes relies.
#pragma once

#include "templates/body_scope.h"
#include "templates/bounds_check.h"
#include "templates/rows/batch.h"
#include "templates/rows/trace.h"

namespace kiln::device {

struct Unaudited {
  enum : bool { is_on = false, watches_tables = false };
  template <class S, bool HasEffects, class... Ops, class Kernel>
  static KILN_FN bool check_rows(Kernel& /*kernel*/) {
    return false;
  }
};

// @when Audited
// The elements of a row are compared with its sample, but only if the sample's run needed its element to find the row's
// outputs or which reductions it reaches. In a usual body the compiler sees that it doesn't, and nothing is left of
// this.
template <bool WritesTables>
struct Audited {
  enum : bool { is_on = true, watches_tables = WritesTables };

  // Returns whether the last pass has elements to compare.
  template <class S, bool HasEffects, class... Ops, class Kernel>
  static KILN_FN bool check_rows(Kernel& kernel) {
    bool is_left = false;
    KILN_UNROLL
    for (int d = 0; d < S::depth; ++d) {
      if (!kernel.place_.has_row(d) || kernel.place_.is_past_end()) continue;
      const ElementWatch watch = ElementWatch::start();
      const auto expected = outcome_of<Ops...>(kernel, kernel.sample_, d, 0, Effects::made_up, watch);
      report_misplacement(kernel, expected.trace);
      if (!watch.was_needed_for(expected.digest())) continue;
      is_left = true;
      if constexpr (!Kernel::audits_last_pass) compare_elements<S, Ops...>(kernel, d, expected);
    }
#ifndef __CUDACC__
    // No lane may store what another has yet to compare: a CPU would trap if the body divided by that.
    if constexpr (HasEffects && S::lanes > 1) __syncthreads();
#endif
    return is_left;
  }

  template <class... Ops, class Kernel, class Chunk>
  static KILN_FN void run_last(Kernel& kernel, Chunk& chunk, int d, int k, Effects effects) {
    const auto real = WritesTables ? run_rehearsed<Ops...>(kernel, chunk, d, k, effects)
                                   : outcome_of<Ops...>(kernel, chunk, d, k, effects);
    if (!Kernel::audits_last_pass || effects != Effects::real) return;
    report_misplacement(kernel, real.trace);
    compare(kernel, real, outcome_of<Ops...>(kernel, kernel.sample_, d, 0, Effects::made_up));
  }

 private:
  // The passes saw neither the body's writes to tables nor what its atomics return. If that could matter, the real run
  // must agree with one like theirs.
  template <class... Ops, class Kernel, class Chunk>
  static KILN_FN auto run_rehearsed(Kernel& kernel, Chunk& chunk, int d, int k, Effects effects) {
    const auto rehearsed =
        outcome_of<Ops...>(kernel, chunk, d, k, effects == Effects::real ? Effects::held_back : effects);
    const auto real = outcome_of<Ops...>(kernel, chunk, d, k, effects);
    if (!rehearsed.trace.may_see_effects) return real;
    if (real.trace.arguments != rehearsed.trace.arguments)
      report(kernel, Misuse::after_effect,
             real.trace.first_after_effect < 0 ? rehearsed.trace.first_after_effect : real.trace.first_after_effect);
    compare(kernel, real, rehearsed);
    return real;
  }

  template <int Operands>
  struct Outcome {
    Trace trace;
    u64 outputs[Operands];  // A digest of each row output.

    KILN_FN u64 digest() const {
      u64 all = mixed(mixed(0, trace.reached), trace.misplaced);
      KILN_UNROLL
      for (const u64 output : outputs) all = mixed(all, output);
      return all;
    }
  };

  template <class T>
  static KILN_FN u64 mixed(u64 digest, const T& value) {
    Words<sizeof(T)> words;
    words.set(value);
    KILN_UNROLL
    for (const u32 word : words.word) digest = (digest ^ digest >> 29 ^ word) * 0x9e3779b97f4a7c15;
    return digest;
  }

  struct NoteArguments {
    Trace& trace;
    template <int K, class Reducer>
    KILN_FN void meet(const Reducer& /*reducer*/, const typename Reducer::Value& value) const {
      if (!WritesTables || !trace.may_see_effects) return;
      if (trace.first_after_effect < 0) trace.first_after_effect = K;
      trace.arguments = mixed(trace.arguments + 1, value);
    }
  };

  // A position is watched when a coordinate is taken from it.
  template <class Op, class Value>
  static KILN_FN decltype(auto) watched(Value&& value, ElementWatch watch) {
    if constexpr (!Op::is_read || Op::is_per_row || Op::access() == Access::counter) {
      return If<Op::is_written, Value&, typename Op::Value>(value);
    } else if constexpr (Op::is_written) {
      return value = watch.mark(value);
    } else {
      return watch.mark(value);
    }
  }

  template <class Op, class Kernel>
  static KILN_FN u64 row_output(Kernel& kernel, int d) {
    if constexpr (Op::is_per_row && Op::is_written)
      return mixed(0, kernel.sample_.template of<Op>(d).result[kernel.sample_.place_of(d, 0)]);
    return 0;
  }

  template <class... Ops, class Kernel, class Chunk>
  static KILN_FN auto outcome_of(Kernel& kernel, Chunk& chunk, int d, int k, Effects effects, ElementWatch watch = {}) {
    Trace trace{watch};
    kernel.args_.body(kernel.template pass<Kernel::reductions>(chunk, d, k, effects, NoteArguments{trace}, &trace),
                      kernel.args_.faults, watched<Ops>(kernel.template argument<Ops>(chunk, d, k), watch)...);
    return Outcome<sizeof...(Ops)>{trace, {row_output<Ops>(kernel, d)...}};
  }

  template <class S, class... Ops, class Kernel, int Operands>
  static KILN_FN void compare_elements(Kernel& kernel, int d, const Outcome<Operands>& expected) {
    using Index = typename S::Index;
    const auto& place = kernel.place_;
    // A segment takes its own columns, a lane's edge, and the column that all segments are compared with.
    const bool is_part = S::split && place.args.share.segment > 0 && (!S::limits_columns || place.length() > 0);
    const Index first = is_part ? place.begin : 0;
    const Index count = is_part ? place.end - first : place.length();
#ifdef __CUDACC__
    const bool takes_one_more = is_part;
#else
    const bool takes_one_more = is_part && (place.segment == 0 || !Kernel::stores_elements);
#endif
    constexpr Index step = S::lanes * S::cluster;
    KILN_NO_UNROLL
    for (Index i = Team<S>::lane(); i < count + (takes_one_more ? step : 0); i += step) {
      LoneElement<S, Ops...> element;
      element.template load<Taken::elements, false>(place, i < count ? first + i : place.edge, 0);
      const auto found = outcome_of<Ops...>(kernel, element, d, 0, Effects::made_up);
      report_misplacement(kernel, found.trace);
      compare(kernel, found, expected);
    }
  }

  template <class Kernel, int Operands>
  static KILN_FN void compare(Kernel& kernel, const Outcome<Operands>& one, const Outcome<Operands>& other) {
    if (const u32 differing = one.trace.reached ^ other.trace.reached)
      return report(kernel, Misuse::partly_reached, __ffs(int(differing)) - 1);
    KILN_UNROLL
    for (int slot = 0; slot < Operands; ++slot) {
      if (one.outputs[slot] != other.outputs[slot]) report(kernel, Misuse::varying_output, slot);
    }
  }

  template <class Kernel>
  static KILN_FN void report_misplacement(Kernel& kernel, const Trace& trace) {
    if (trace.misplaced >= 0)
      report(kernel, trace.is_repeated ? Misuse::repeated : Misuse::out_of_order, trace.misplaced);
  }

  template <class Kernel>
  static KILN_FN void report(Kernel& kernel, Misuse misuse, int culprit) {
    report_fault(kernel.args_.faults, culprit, 0, int(misuse), 0, 0);
  }
};
// @end

}  // namespace kiln::device

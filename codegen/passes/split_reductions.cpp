// A reduction down the columns, or over many rows at once, would read its inputs once more than the work along those
// rows does. So that work takes the first step of it, and leaves partial results for a small kernel to finish.
#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>

#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/fusion.h"
#include "codegen/passes/passes.h"
#include "codegen/schedule/choose.h"
#include "codegen/schedule/rows/row_space.h"

namespace kiln::detail {
namespace {

bool is_sum(const Instruction& reduction) {
  return (reduction.function == "sum" || reduction.function == "mean") && kind_of(reduction.type) == Kind::floating;
}

bool takes_its_own_results(const Instruction& reduction) {
  constexpr std::array<std::string_view, 5> reducers{"sum", "amax", "amin", "any", "all"};
  return is_sum(reduction) || llvm::is_contained(reducers, reduction.function);
}

// Whether all its reductions are of that sort, and nothing but the outputs of its rows takes them.
bool only_has(const IrKernel& kernel, bool (*is_of_sort)(const Instruction&)) {
  if (!kernel.is_plain() || kernel.long_row_dims().none() || kernel.partial_rows > 0 || kernel.elements() == 0)
    return false;
  const Program& program = kernel.program;
  const std::vector<int> passes = program.passes_before();
  for (ValueId id = 0; id < passes.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    if (instruction.takes_row() ? !is_of_sort(instruction) || passes[id] > 1
                                : instruction.code == Instruction::Code::check)
      return false;
  }
  for (std::size_t i = 0; i < kernel.stores.size(); ++i) {
    if ((kernel.stores[i].mapping == Mapping::row) != (passes[program.results[i]] > 0)) return false;
  }
  return true;
}

IrKernel with_stores(IrKernel kernel, Mapping kept) {
  const auto results = std::exchange(kernel.program.results, {});
  const std::vector<ViewAccess> stores = std::exchange(kernel.stores, {});
  for (std::size_t i = 0; i < stores.size(); ++i) {
    if (stores[i].mapping == kept) kernel.store(results[i], stores[i].view, kept);
  }
  return kernel;
}

// Such a kernel as two. The first has other rows: a part of each of the kernel's, or else ones that cross them.
class TwoSteps {
 public:
  TwoSteps(const IrKernel& kernel, DimSet first_rows, Pipeline& pipeline)
      : kernel_(kernel),
        pipeline_(pipeline),
        first_rows_(first_rows),
        crosses_((first_rows & *kernel.row_dims).none()),
        partial_shape_(reduced_shape(kernel.domain, crosses_ ? *kernel.row_dims : first_rows, true)) {
    for (ValueId id = 0; id < kernel.program.instructions.size(); ++id) {
      const Instruction& instruction = kernel.program.instructions[id];
      if (instruction.takes_row())
        partials_[id] = pipeline.add_buffer(instruction.type, partial_shape_).broadcast_to(kernel.domain);
    }
  }

  [[nodiscard]] bool crosses() const { return crosses_; }

  [[nodiscard]] IrKernel first() const {
    IrKernel first = with_stores(kernel_, Mapping::element);
    first.row_dims = first_rows_;
    for (ViewAccess& load : first.loads) load.mapping = Mapping::element;
    for (const auto& [id, partial] : partials_) {
      Instruction& reduction = first.program.instructions[id];
      if (reduction.function == "mean") reduction.function = "sum";
      first.store(crosses_ ? reduction.arguments[0] : id, partial, crosses_ ? Mapping::column : Mapping::row);
    }
    return simplified(first);
  }

  IrKernel second(std::int64_t partial_rows) {
    const auto dim = static_cast<std::size_t>(std::countr_zero(kernel_.long_row_dims().to_ulong()));
    IrKernel second = with_stores(kernel_, Mapping::row);
    second.domain.assign(partial_shape_.begin(), partial_shape_.end());
    if (crosses_) second.domain[dim] = partial_rows;
    for (ViewAccess& access : accesses_in(second.loads, second.stores)) access.view.shape = second.domain;
    return rewritten(
        second, [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) -> std::optional<ValueId> {
          if (!partials_.contains(id)) return std::nullopt;
          View partial = partials_.at(id);
          partial.shape = to.domain;
          if (crosses_) partial.strides[dim] = count_elements(partial_shape_, to.name);
          Instruction reduction = kernel_.program.instructions[id];
          pipeline_.buffers[partial.place.number] = {.bytes = pipeline_.bytes_for(partial.dtype, partial.shape),
                                                     .op = reduction.function,
                                                     .why = "it is partly done by the work along the rows"};
          const bool is_mean = reduction.function == "mean";
          if (is_mean) reduction.function = "sum";
          reduction.arguments = {to.load(partial)};
          const ValueId total = to.program.add(std::move(reduction));
          return is_mean
                     ? to.call("div", partial.dtype, {total, to.convert(to.fixed(kernel_.row_length()), partial.dtype)})
                     : total;
        });
  }

 private:
  const IrKernel& kernel_;
  Pipeline& pipeline_;
  DimSet first_rows_;
  bool crosses_;
  Dims partial_shape_;
  std::map<ValueId, View> partials_;
};

int large_inputs(const IrKernel& kernel) {
  const auto is_large = [&](const ViewAccess& load) {
    return !load.view.is_counter() && load.view.footprint() == kernel.elements();
  };
  return static_cast<int>(std::ranges::count_if(kernel.loads, is_large));
}

// Merges the first step with a kernel that has the same rows and inputs. Returns where it is then.
std::optional<std::size_t> join_row_work(Fusion& fusion, std::size_t place, bool crosses) {
  const IrKernel first = *fusion.list[place];
  for (const std::size_t other : fusion.list.around(place)) {
    const std::optional<IrKernel> work = fusion.fusible(other);
    if (!work || !work->is_plain() || !work->row_dims || work->elements() != first.elements() || work->partial_rows > 0)
      continue;
    const auto is_wanted = [&](const IrKernel& fused) {
      return large_inputs(fused) < large_inputs(*work) + large_inputs(first) &&
             (!crosses || partial_rows_for(fused, fusion.target));
    };
    const Fusion::Step step = other < place ? fusion.merge_at({other, *work}, {place, first}, is_wanted)
                                            : fusion.merge_at({place, first}, {other, *work}, is_wanted);
    if (step.place) return step.place;
  }
  return std::nullopt;
}

// Returns whether it did. Unless the first step may stand alone, it has to join other work.
bool split(Fusion& fusion, std::size_t place, const IrKernel& kernel, DimSet first_rows, bool may_stand_alone) {
  KernelList& list = fusion.list;
  const IrKernel given = *list[place];
  TwoSteps steps(kernel, first_rows, fusion.pipeline);
  if (steps.crosses() && !partial_rows_for(steps.first(), fusion.target)) return false;
  list.put(place, steps.first());
  list.put(place + 1, steps.second(1));
  const std::optional<std::size_t> joined = join_row_work(fusion, place, steps.crosses());
  if (!joined && !may_stand_alone) {
    list.put(place, given);
    list.put(place + 1, std::nullopt);
    return false;
  }
  IrKernel first = *list[joined.value_or(place)];
  if (steps.crosses()) first.partial_rows = *partial_rows_for(first, fusion.target);
  list.put(place + 1, steps.second(first.partial_rows));
  list.put(joined.value_or(place), std::move(first));
  return true;
}

// A kernel that stores elements takes a second pass for them, which reads long rows again. Short ones stay in
// registers.
void split_long_rows(Fusion& fusion, std::size_t place, IrKernel kernel) {
  constexpr std::int64_t fewest_elements = 1 << 22;
  constexpr std::int64_t wanted_length = 4096;
  if (kernel.elements() < fewest_elements || kernel.row_length() <= longest_unsplit_row ||
      !kernel.long_row_dims()[kernel.domain.size() - 1])
    return;
  const std::int64_t length =
      kernel.domain.back() <= wanted_length ? kernel.domain.back() : std::gcd(kernel.domain.back(), wanted_length);
  if (length < wanted_length / 32) return;
  kernel.load(counter_view(kernel.domain));
  split_dims(kernel, kernel.loads.size() - 1, IntList{length});
  split(fusion, place, simplified(kernel), DimSet().set(kernel.domain.size() - 1), true);
}

void share_reads(Fusion& fusion, std::size_t place) {
  const IrKernel kernel = with_broadcast_views(*fusion.list[place]);
  const bool stores_elements = kernel.has_store(Mapping::element);
  const DimSet crossing = dims_longer_than_one(kernel.domain) & ~*kernel.row_dims;
  if (crossing.any() && only_has(kernel, is_sum) && split(fusion, place, kernel, crossing, stores_elements)) return;
  for (DimSet inner = kernel.long_row_dims(); inner.count() > 1;) {
    inner.reset(static_cast<std::size_t>(std::countr_zero(inner.to_ulong())));
    if (split(fusion, place, kernel, inner, false)) return;
  }
  if (stores_elements) split_long_rows(fusion, place, kernel);
}

}  // namespace

void split_reductions(Pipeline& pipeline, const PassOptions& options) {
  if (pipeline.kernels.size() == 1 && pipeline.kernels[0].stores.size() <= 1) return;
  Fusion fusion(pipeline, options.target);
  for (const std::size_t place : fusion.list.places()) {
    if (fusion.list[place] && only_has(*fusion.list[place], takes_its_own_results)) share_reads(fusion, place);
  }
  fusion.list.finish();
}

}  // namespace kiln::detail

// A sum down the columns would read a large call's inputs once more than the work along its rows does. So that work
// also adds up the rows that it takes, and the sum is left with a few partial rows.
#include <algorithm>
#include <bit>
#include <map>

#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/fusion.h"
#include "codegen/passes/passes.h"
#include "codegen/schedule/choose.h"

namespace kiln::detail {
namespace {

// Whether all its reductions are sums of floats, which nothing but the outputs of its rows takes.
bool only_sums(const IrKernel& kernel) {
  if (!kernel.is_plain() || kernel.long_row_dims().none() || !kernel.tables.empty() || kernel.partial_rows > 0)
    return false;
  const Program& program = kernel.program;
  const std::vector<int> passes = program.passes_before();
  for (ValueId id = 0; id < passes.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    const bool adds = instruction.function == "sum" || instruction.function == "mean";
    if (instruction.takes_row() && !(adds && kind_of(instruction.type) == Kind::floating && passes[id] == 1))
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

// A kernel that only sums, as two.
class ColumnSums {
 public:
  ColumnSums(const IrKernel& kernel, Pipeline& pipeline)
      : kernel_(kernel), pipeline_(pipeline), columns_(reduced_shape(kernel.domain, *kernel.row_dims, true)) {
    for (ValueId id = 0; id < kernel.program.instructions.size(); ++id) {
      const Instruction& instruction = kernel.program.instructions[id];
      if (instruction.takes_row())
        partials_[id] = pipeline.add_buffer(instruction.type, columns_).broadcast_to(kernel.domain);
    }
  }

  // Its rows run the other way.
  [[nodiscard]] IrKernel adding() const {
    IrKernel adding = with_stores(kernel_, Mapping::element);
    adding.row_dims = dims_longer_than_one(columns_);
    for (const auto& [sum, partial] : partials_)
      adding.store(kernel_.program.instructions[sum].arguments[0], partial, Mapping::column);
    return simplified(adding);
  }

  IrKernel finishing(std::int64_t partial_rows) {
    const std::int64_t length = count_elements(columns_, kernel_.name);
    const auto dim = static_cast<std::size_t>(std::countr_zero(kernel_.long_row_dims().to_ulong()));
    IrKernel finishing = with_stores(kernel_, Mapping::row);
    finishing.domain.assign(columns_.begin(), columns_.end());
    finishing.domain[dim] = partial_rows;
    for (ViewAccess& access : llvm::concat<ViewAccess>(finishing.loads, finishing.stores))
      access.view.shape = finishing.domain;
    return rewritten(
        finishing, [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) -> std::optional<ValueId> {
          if (!partials_.contains(id)) return std::nullopt;
          View partial = partials_.at(id);
          partial.shape = to.domain;
          partial.strides[dim] = length;
          pipeline_.buffers[partial.place.number] = {.bytes = pipeline_.bytes_for(partial.dtype, partial.shape),
                                                     .op = "a sum down the columns",
                                                     .why = "each team adds up the rows that it takes"};
          const ValueId sum = to.program.add({.code = Instruction::Code::reduce,
                                              .type = partial.dtype,
                                              .function = "sum",
                                              .arguments = {to.load(partial)},
                                              .cost = kernel_.program.instructions[id].cost});
          if (kernel_.program.instructions[id].function == "sum") return sum;
          return to.call("div", partial.dtype, {sum, to.convert(to.fixed(kernel_.elements() / length), partial.dtype)});
        });
  }

 private:
  const IrKernel& kernel_;
  Pipeline& pipeline_;
  Dims columns_;
  std::map<ValueId, View> partials_;
};

int large_inputs(const IrKernel& kernel) {
  const auto is_large = [&](const ViewAccess& load) {
    return !load.view.is_counter() && load.view.footprint() == kernel.elements();
  };
  return static_cast<int>(std::ranges::count_if(kernel.loads, is_large));
}

// Returns where the kernel that adds is then.
std::size_t join_row_work(Fusion& fusion, std::size_t place) {
  const IrKernel adding = *fusion.list[place];
  for (const std::size_t other : fusion.list.around(place)) {
    const std::optional<IrKernel> work = fusion.fusible(other);
    if (!work || !work->is_plain() || work->elements() != adding.elements() || work->partial_rows > 0) continue;
    const auto is_wanted = [&](const IrKernel& fused) {
      return large_inputs(fused) < large_inputs(*work) + large_inputs(adding) && partial_rows_for(fused, fusion.target);
    };
    const Fusion::Step step = other < place ? fusion.merge_at({other, *work}, {place, adding}, is_wanted)
                                            : fusion.merge_at({place, adding}, {other, *work}, is_wanted);
    if (step.place) return *step.place;
  }
  return place;
}

void share_reads(Fusion& fusion, std::size_t place) {
  KernelList& list = fusion.list;
  const IrKernel given = *list[place];
  const IrKernel kernel = with_broadcast_views(given);
  ColumnSums sums(kernel, fusion.pipeline);
  const IrKernel adding = sums.adding();
  if (!partial_rows_for(adding, fusion.target)) return;
  list.put(place, adding);
  list.put(place + 1, sums.finishing(1));
  const std::size_t joined = join_row_work(fusion, place);
  IrKernel result = *list[joined];
  if (std::ranges::all_of(result.stores, [](const ViewAccess& store) { return store.mapping == Mapping::column; })) {
    list.put(place, given);
    return list.put(place + 1, std::nullopt);
  }
  result.partial_rows = *partial_rows_for(result, fusion.target);
  list.put(place + 1, sums.finishing(result.partial_rows));
  list.put(joined, std::move(result));
}

}  // namespace

void share_column_reads(Pipeline& pipeline, const PassOptions& options) {
  const auto may_share = [](const IrKernel& kernel) { return kernel.stores.size() > 1; };
  if (pipeline.kernels.size() < 2 && std::ranges::none_of(pipeline.kernels, may_share)) return;
  Fusion fusion(pipeline, options.target);
  for (const std::size_t place : fusion.list.places()) {
    if (fusion.list[place] && fusion.list[place]->elements() > 0 && only_sums(*fusion.list[place]))
      share_reads(fusion, place);
  }
  fusion.list.finish();
}

}  // namespace kiln::detail

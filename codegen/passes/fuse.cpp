// Joins each kernel with those whose results it reads. Two that run over the same elements and rows are merged. Failing
// that, the reader computes again what it needs. What is left goes through scratch, and its buffer says why.
#include <algorithm>

#include "codegen/ir/costs.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/fusion.h"
#include "codegen/passes/passes.h"

namespace kiln::detail {
namespace {

bool takes_length_from(const IrKernel& kernel, std::uint32_t buffer) {
  const auto is_in_it = [&](const Length& length) {
    return length.position && kernel.loads[kernel.program.instructions[length.value].slot].view.is_in(buffer);
  };
  return kernel.program.body && std::ranges::any_of(kernel.program.body->lengths, is_in_it);
}

class ProducerFusion : public Fusion {
 public:
  using Fusion::Fusion;

  void fuse_into(std::size_t reader) {
    std::set<std::uint32_t> tried;
    while (const std::optional<std::uint32_t> buffer = next_buffer(reader, tried)) {
      tried.insert(*buffer);
      const std::size_t writer = *list.writers(*buffer).begin();
      // Those have been tried already, by the writer.
      const std::vector<std::uint32_t> inherited = list[writer]->buffers_read();
      const Step step = take_in(*buffer, writer, reader);
      if (!step.place) {
        Buffer& cut = pipeline.buffers[*buffer];
        cut.why = step.why;
        cut.stays = step.why == costs::too_large;
        continue;
      }
      reader = *step.place;
      tried.insert(inherited.begin(), inherited.end());
      // With the elements recomputed, the values of rows may now line up.
      for (std::uint32_t other :
           writer != reader && list[writer] ? list[writer]->buffers_written() : std::vector<std::uint32_t>())
        tried.erase(other);
    }
  }

 private:
  // The one that is written last, so that no other kernel has to run between.
  [[nodiscard]] std::optional<std::uint32_t> next_buffer(std::size_t reader,
                                                         const std::set<std::uint32_t>& tried) const {
    std::vector<std::uint32_t> buffers = list[reader]->buffers_read();
    std::erase_if(buffers,
                  [&](std::uint32_t buffer) { return tried.contains(buffer) || pipeline.buffers[buffer].stays; });
    if (buffers.empty()) return std::nullopt;
    return std::ranges::max(buffers, {}, [&](std::uint32_t buffer) {
      return std::pair(*list.writers(buffer).begin(), pipeline.buffers[buffer].bytes);
    });
  }

  Step take_in(std::uint32_t buffer, std::size_t writer, std::size_t reader) {
    if (list.writers(buffer).size() > 1) return {{}, "it is written in pieces"};
    if (takes_length_from(*list[reader], buffer)) return {{}, "it is a length, which is read ahead of the body"};
    if (list[writer]->elements() == 0 || list[reader]->elements() == 0)
      return {{}, "it has no elements, or its reader none"};
    const std::optional<IrKernel> first = fusible(writer);
    const std::optional<IrKernel> second = fusible(reader);
    if (!first || !second) return {{}, "a gather is quicker by itself"};
    const auto is_buffer = [&](const ViewAccess& access) { return access.view.is_in(buffer); };
    const auto store = std::ranges::find_if(first->stores, is_buffer);
    const auto load = std::ranges::find_if(second->loads, is_buffer);

    Step step{.why = "its reader looks it up, or is a user's kernel or an in-place op"};
    if (second->is_plain() && load != second->loads.end())
      step = merge_at({writer, *first, store->view}, {reader, *second, load->view});
    if (step.place || step.why == costs::too_large) return step;
    const std::optional<Recipe> recipe =
        recipe_for(*first, static_cast<std::size_t>(store - first->stores.begin()), pipeline);
    return recipe ? recompute_in(reader, *second, writer, *recipe) : step;
  }

  Step recompute_in(std::size_t reader, const IrKernel& kernel, std::size_t writer, const Recipe& recipe) {
    const std::size_t readers = list.readers(recipe.map.stores[0].view.place.number).size();
    if (!pays_to_recompute(kernel, recipe.map, readers, recipe.source.stores.size() == 1))
      return {{}, costs::too_costly};
    Attempt attempt = recompute(kernel, recipe.map);
    if (attempt.kernel) attempt = review(std::move(*attempt.kernel), &kernel, target);
    if (!attempt.kernel) return {{}, attempt.why};
    list.put(reader, std::move(attempt.kernel));
    IrKernel source = list.without_dead_stores(recipe.source);
    // A gather that others still read stays as it was.
    if (source.stores.empty() || !list[writer]->index)
      list.put(writer, source.stores.empty() ? std::nullopt : std::optional(std::move(source)));
    return {reader};
  }
};

}  // namespace

void fuse(Pipeline& pipeline, const PassOptions& options) {
  if (pipeline.kernels.size() < 2) return;
  ProducerFusion fusion(pipeline, options.target);
  for (const std::size_t place : fusion.list.places()) fusion.fuse_into(place);
  fusion.list.finish();
}

}  // namespace kiln::detail

// kiln.Graph.
#include "python/src/graphs.h"

#include "python/src/bindings.h"
#include "python/src/origin.h"
#include "runtime/graph.h"

namespace kiln::python {
namespace {

void launch(const GraphObject& self) {
  std::vector<const detail::TensorData*> tensors;
  for (const auto& [key, use] : detail::Access::state(self.graph).uses()) {
    const Origin& origin = origin_of(*tensors.emplace_back(&detail::Access::data(use.tensor)));
    if (!origin.is_pytorchs()) continue;
    const Snapshot now = origin.library->snapshot(origin.kept);
    if (now.address != origin.snapshot.address || now.layout != origin.snapshot.layout)
      throw ValueError("launch: a tensor has other memory than when it was captured; capture the calls again");
    origin.library->pytorch()->refuse_tracers("launch");
    if (use.is_written) origin.announce_write();
  }
  if (!Target{&self.context}.is_dry()) Placement(tensors, {&self.context}).run([&] { self.graph.launch(); });
}

}  // namespace

void bind_graphs(nb::module_& module) {
  nb::class_<GraphObject>(module, "Graph", "Calls that Context.capture() has recorded.")
      .def("launch", &launch, "Queues them on the context's stream.");
}

}  // namespace kiln::python

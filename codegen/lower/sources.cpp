#include "codegen/lower/sources.h"

#include "codegen/ir/overlap.h"
#include "core/access.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {

View Sources::view_of(const Node& node) const {
  if (!node.is(Family::tensor)) return computed.at(&node);
  const TensorData& data = Access::data(node.tensor());
  View view{{Place::In::tensor, call.slot_of(node)},
            data.address,
            data.dtype,
            IntList(data.shape.begin(), data.shape.end()),
            IntList(data.strides.begin(), data.strides.end())};
  if (is_nibble(data.dtype)) {
    view.place.in_nibbles = true;
    view.address *= 2;
    view.advance(data.starts_high ? 1 : 0);
  }
  if (!view.shape.empty() && view.shape[0] == 1 && view.strides[0] >= 0 && view.strides[0] <= INT32_MAX)
    view.batch.given = static_cast<std::int32_t>(view.strides[0]);
  // Strides that are never used may be anything, so they are kept out of all arithmetic.
  for (std::size_t d = 0; d < view.shape.size(); ++d) {
    if (view.shape[d] == 1 || data.numel == 0) view.strides[d] = 0;
  }
  return view;
}

View Sources::output(const Node& tensor, std::string_view argument) const {
  View view = view_of(tensor);
  if (may_overlap_itself(view)) {
    fail<ValueError>("{}: {} has shape {} and strides {}, so its elements may overlap, and it can't be written",
                     call.name(), argument, view.shape, tensor.tensor().strides());
  }
  if (!covers_whole_bytes(view)) {
    fail<ValueError>(
        "{}: {} is {} with shape {} and strides {}{}, so it doesn't cover whole bytes, and can't be written; compute "
        "an even number of neighbours from an even place, or cast to a wider dtype",
        call.name(), argument, view.dtype, view.shape, tensor.tensor().strides(),
        view.address % 2 != 0 ? " from an odd place" : "");
  }
  return view;
}

void Sources::require_apart(const std::vector<std::pair<std::string, const Node*>>& outputs) const {
  std::vector<View> views;
  for (const auto& [name, tensor] : outputs) {
    View view = output(*tensor, name);
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (may_overlap(view, views[i]))
        fail<ValueError>("{}: outputs {} and {} may overlap", call.name(), outputs[i].first, name);
    }
    views.push_back(std::move(view));
  }
}

}  // namespace kiln::detail

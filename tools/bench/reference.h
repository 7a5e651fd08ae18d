// A naive computation of a user's kernel or an expression, at single places of its call.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "codegen/graph/call.h"
#include "tools/bench/row_check.h"

namespace kiln::bench {

// A call's tensors, by their places in the signature, or in an expression as they first appear.
struct Operands {
  const Context& context;
  const detail::Node& call;

  [[nodiscard]] const Tensor& tensor(std::size_t i) const {
    if (call.definition) return call.argument(i).tensor();
    const detail::Call gathered(call, Bounds::check);
    const auto slot_of = [&](const detail::Node* leaf) { return gathered.slot_of(*leaf); };
    return (*std::ranges::find(gathered.tensor_leaves(), i, slot_of))->tensor();
  }
  [[nodiscard]] double at(std::size_t i, const Dims& place) const {
    return context.download<double>(element_at(tensor(i), place))[0];
  }
  [[nodiscard]] std::int64_t index(std::size_t i, const Dims& place) const {
    return static_cast<std::int64_t>(at(i, place));
  }
  // All elements whose first coordinates are those.
  [[nodiscard]] std::vector<double> part(std::size_t i, const Dims& first) const {
    Tensor rest = tensor(i);
    for (const std::int64_t coordinate : first) rest = rest.select(0, coordinate);
    return context.download<double>(rest);
  }
  [[nodiscard]] Sample expect(std::size_t i, const Dims& place, double value) const {
    return {element_at(tensor(i), place), {value}};
  }
};

struct Reference {
  std::size_t shaped = 0;  // The operand that has the call's shape.
  std::function<std::vector<Sample>(const Operands&, const Dims& place)> samples_at;
  int places = 32;
};

}  // namespace kiln::bench

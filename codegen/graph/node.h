// A call is a graph of immutable nodes: tensors and numbers at the leaves, and something that writes at the root.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <memory>
#include <string_view>
#include <variant>

#include "codegen/graph/op.h"
#include "core/access.h"
#include "core/tensor_data.h"

namespace kiln::detail {

inline constexpr int max_nodes = 2000;
inline constexpr std::size_t max_operands = 64;
inline constexpr std::size_t max_text_bytes = 1 << 20;

struct Node {
  explicit Node(const Tensor& tensor);
  explicit Node(const Number& number);
  // Throws ValueError if the graph is deeper than max_nodes.
  Node(const Op& op, Arguments&& arguments, const Options& options, DType dtype, const Dims& shape);

  const Op* op;
  DType dtype;
  DType operand_dtype;  // What a pointwise op's operands are converted to.
  int depth = 0;
  bool is_exact = true;  // Its dtype holds its value. Arithmetic on small floats keeps more bits.
  Arguments arguments;
  Options options;
  std::shared_ptr<const Definition> definition;

  [[nodiscard]] bool is(Family family) const { return op->family == family; }
  [[nodiscard]] const Dims& shape() const;
  [[nodiscard]] const Tensor& tensor() const { return std::get<Tensor>(payload_); }
  [[nodiscard]] const Number& number() const { return std::get<Number>(payload_); }
  [[nodiscard]] const Node& argument(std::size_t i) const { return *arguments[i]; }
  [[nodiscard]] Strength strength() const;
  [[nodiscard]] bool writes_argument(std::size_t i) const;

 private:
  std::variant<Dims, Tensor, Number> payload_;
};

inline NodePtr leaf(const Tensor& tensor) { return std::make_shared<const Node>(tensor); }
inline NodePtr leaf(const Number& number) { return std::make_shared<const Node>(number); }

// Moves its arguments into a list, which a braced list would copy.
template <class... Nodes>
Arguments arguments_of(Nodes&&... nodes) {
  Arguments list;
  (list.emplace_back(std::forward<Nodes>(nodes)), ...);
  return list;
}

// Checks the number of arguments, then does what Op::build does.
NodePtr build(const Op& op, Arguments&& arguments, const Options& options = {});

// The root of a call that stores several values. They and their outputs alternate, from an output on.
NodePtr build_assignments(Arguments&& pairs);

// Throws TypeError if an argument that the op needs is missing, or one is a call that has no value.
void require_values(const Op& op, llvm::ArrayRef<NodePtr> arguments);

// Throws TypeError unless the node is a tensor, and ValueError if that is read-only.
void require_output(const Node* node, std::string_view op, std::string_view argument);

// Throws TypeError if `value` would go down a kind, and ValueError if it is a number that doesn't fit.
void require_storable(const Node& value, DType dtype, std::string_view op, std::string_view argument);

}  // namespace kiln::detail

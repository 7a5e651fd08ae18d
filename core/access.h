// The library's way into the public handles.
#pragma once

#include <memory>
#include <utility>

#include "kiln/context.h"
#include "kiln/error.h"
#include "kiln/expr.h"
#include "kiln/kernel.h"
#include "kiln/raw.h"
#include "kiln/tensor.h"

namespace kiln::detail {

struct Access {
  static const TensorData& data(const Tensor& tensor) { return *tensor.data_; }
  static bool is_only_handle(const Tensor& tensor) { return tensor.data_.use_count() == 1; }
  static const std::shared_ptr<const Node>& node(const Expr& expr) { return expr.node_; }
  static std::shared_ptr<const Node> node(const OptionalExpr& expr) {
    return expr.value_ ? expr.value_->node_ : nullptr;
  }
  static const std::shared_ptr<const Definition>& definition(const Kernel& kernel) { return kernel.definition_; }
  static const std::optional<Dims>& over(const Kernel& kernel) { return kernel.over_; }
  static const std::optional<Dims>& along(const Kernel& kernel) { return kernel.along_; }
  static const std::shared_ptr<const Definition>& definition(const RawKernel& kernel) { return kernel.definition_; }
  static GraphState& state(const Graph& graph) { return *graph.state_; }
  static ContextState& state(const Context& context) { return *context.state_; }

  static Tensor tensor(std::shared_ptr<const TensorData> data) { return Tensor(std::move(data)); }
  static Expr expr(std::shared_ptr<const Node> node) { return Expr(std::move(node)); }
  static Context context(std::shared_ptr<ContextState> state) { return Context(std::move(state)); }
  static Graph graph(std::shared_ptr<GraphState> state) { return Graph(std::move(state)); }
  static RawKernel raw_kernel(std::shared_ptr<const Definition> definition) { return RawKernel(std::move(definition)); }
  static IndexError index_error(const IndexFault& fault) { return IndexError(fault); }
  static Kernel kernel(std::shared_ptr<const Definition> definition) { return Kernel(std::move(definition)); }
};

}  // namespace kiln::detail

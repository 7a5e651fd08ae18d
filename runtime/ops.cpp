// The public ops: each hands its arguments to its row of the op tables.
#include "codegen/graph/definition.h"
#include "codegen/graph/kernel_arguments.h"
#include "codegen/graph/list_call.h"
#include "codegen/graph/selection_ops.h"
#include "core/text.h"
#include "kiln/creation.h"
#include "kiln/indexing.h"
#include "kiln/kernel.h"
#include "kiln/pointwise.h"
#include "kiln/random.h"
#include "kiln/reduction.h"
#include "kiln/sorting.h"
#include "runtime/context_state.h"

namespace kiln {
namespace {

using detail::Access;
using detail::Options;

detail::NodePtr node_of(const Tensor& tensor) { return detail::leaf(tensor); }
detail::NodePtr node_of(const Expr& expr) { return Access::node(expr); }
detail::NodePtr node_of(const OptionalExpr& expr) { return Access::node(expr); }

template <class... Operands>
Expr make_expr(const detail::Op& op, const Options& options, const Operands&... operands) {
  return Access::expr(build(op, detail::arguments_of(node_of(operands)...), options));
}

template <class... Operands>
void perform(const Context& context, const detail::Op& op, const Options& options, const Operands&... operands) {
  run(context, *build(op, detail::arguments_of(node_of(operands)...), options));
}

Options along(const Dims& dims, bool keepdim) {
  return {.dims = detail::IntList(dims.begin(), dims.end()), .keepdim = keepdim};
}

Expr view_of(const detail::Op& op, const Expr& input, const Dims& integers) {
  return make_expr(op, {.integers = {integers.begin(), integers.end()}}, input);
}

Expr join(const detail::Op& op, const std::vector<Expr>& inputs, std::int64_t dim) {
  detail::Arguments nodes;
  for (const Expr& input : inputs) nodes.push_back(node_of(input));
  return Access::expr(build(op, std::move(nodes), {.dim = dim}));
}

std::pair<Expr, Expr> with_indices(const Expr& values) { return {values, Access::expr(indices_of(node_of(values)))}; }

}  // namespace

// The op that the enclosing function is named for, looked up once.
#define KILN_THIS_OP                                     \
  [](const char* name) -> const detail::Op& {            \
    static const detail::Op& op = detail::find_op(name); \
    return op;                                           \
  }(__func__)

#define KILN_UNARY(name, ...) \
  Expr name(const Expr& input) { return make_expr(KILN_THIS_OP, {}, input); }
#define KILN_BINARY(name, ...) \
  Expr name(const Expr& input, const Expr& other) { return make_expr(KILN_THIS_OP, {}, input, other); }
#include "codegen/graph/pointwise_ops.inc"

Expr where(const Expr& condition, const Expr& input, const Expr& other) {
  return make_expr(KILN_THIS_OP, {}, condition, input, other);
}

Expr lerp(const Expr& start, const Expr& end, const Expr& weight) {
  return make_expr(KILN_THIS_OP, {}, start, end, weight);
}

Expr clamp(const Expr& input, const OptionalExpr& min, const OptionalExpr& max) {
  return make_expr(KILN_THIS_OP, {}, input, min, max);
}

Expr cast(const Expr& input, DType dtype) { return make_expr(KILN_THIS_OP, {.dtype = dtype}, input); }

Expr nan_to_num(const Expr& input, const OptionalExpr& nan, const OptionalExpr& posinf, const OptionalExpr& neginf) {
  return make_expr(KILN_THIS_OP, {}, input, nan, posinf, neginf);
}

Expr softplus(const Expr& input, double beta, double threshold) {
  return make_expr(KILN_THIS_OP, {}, input, Expr(beta), Expr(threshold));
}

Expr gelu(const Expr& input, std::string_view approximate) {
  const detail::Op& op = KILN_THIS_OP;
  return make_expr(op, {.choice = op.choose(approximate)}, input);
}

void masked_fill_(const Context& context, const Tensor& self, const Expr& mask, const Expr& value) {
  perform(context, KILN_THIS_OP, {}, self, mask, value);
}

Expr index_select(const Expr& input, std::int64_t dim, const Expr& index, std::optional<Bounds> bounds) {
  return make_expr(KILN_THIS_OP, {.dim = dim, .bounds = bounds}, input, index);
}

Expr gather(const Expr& input, std::int64_t dim, const Expr& index, std::optional<Bounds> bounds) {
  return make_expr(KILN_THIS_OP, {.dim = dim, .bounds = bounds}, input, index);
}

Expr take(const Expr& input, const Expr& index, std::optional<Bounds> bounds) {
  return make_expr(KILN_THIS_OP, {.bounds = bounds}, input, index);
}

#define KILN_SCATTER(name, source)                                                                                \
  void name(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index, const Expr&(source), \
            std::optional<Bounds> bounds) {                                                                       \
    perform(context, KILN_THIS_OP, {.dim = dim, .bounds = bounds}, self, index, source);                          \
  }
KILN_SCATTER(index_fill_, value)
KILN_SCATTER(index_copy_, source)
KILN_SCATTER(index_add_, source)
KILN_SCATTER(scatter_, source)
KILN_SCATTER(scatter_add_, source)

void scatter_reduce_(const Context& context, const Tensor& self, std::int64_t dim, const Expr& index,
                     const Expr& source, std::string_view reduce, std::optional<Bounds> bounds) {
  const detail::Op& op = KILN_THIS_OP;
  perform(context, op, {.dim = dim, .bounds = bounds, .choice = op.choose(reduce)}, self, index, source);
}

#define KILN_REDUCTION(name)                                                  \
  Expr name(const Expr& input) { return make_expr(KILN_THIS_OP, {}, input); } \
  Expr name(const Expr& input, const Dims& dims, bool keepdim) {              \
    return make_expr(KILN_THIS_OP, along(dims, keepdim), input);              \
  }
KILN_REDUCTION(sum)
KILN_REDUCTION(prod)
KILN_REDUCTION(mean)
KILN_REDUCTION(amax)
KILN_REDUCTION(amin)
KILN_REDUCTION(argmax)
KILN_REDUCTION(argmin)
KILN_REDUCTION(any)
KILN_REDUCTION(all)
KILN_REDUCTION(count_nonzero)
KILN_REDUCTION(logsumexp)

#define KILN_SPREAD(name)                                                                  \
  Expr name(const Expr& input, std::nullopt_t /*dims*/, double correction, bool keepdim) { \
    return make_expr(KILN_THIS_OP, {.keepdim = keepdim}, input, Expr(correction));         \
  }                                                                                        \
  Expr name(const Expr& input, const Dims& dims, double correction, bool keepdim) {        \
    return make_expr(KILN_THIS_OP, along(dims, keepdim), input, Expr(correction));         \
  }
KILN_SPREAD(var)
KILN_SPREAD(std)

#define KILN_FILLING(name)                                                                    \
  Expr name(const Dims& shape, const Expr& seed, const Expr& offset) {                        \
    return make_expr(KILN_THIS_OP, {.integers = {shape.begin(), shape.end()}}, seed, offset); \
  }
KILN_FILLING(rand)
KILN_FILLING(randn)

Expr dropout(const Expr& input, const Expr& p, const Expr& seed, const Expr& offset) {
  return make_expr(KILN_THIS_OP, {}, input, p, seed, offset);
}

Expr sample(const Expr& logits, const Expr& seed, const Expr& offset, const Expr& temperature, const Expr& top_k,
            const Expr& top_p, const Expr& min_p) {
  return make_expr(KILN_THIS_OP, {}, logits, seed, offset, temperature, top_k, top_p, min_p);
}

std::pair<Expr, Expr> topk(const Expr& input, std::int64_t k, std::int64_t dim, bool largest) {
  return with_indices(make_expr(KILN_THIS_OP, {.dim = dim, .flag = largest, .integers = {k}}, input));
}

std::pair<Expr, Expr> sort(const Expr& input, std::int64_t dim, bool descending) {
  return with_indices(make_expr(KILN_THIS_OP, {.dim = dim, .flag = descending}, input));
}

Expr argsort(const Expr& input, std::int64_t dim, bool descending) {
  return make_expr(KILN_THIS_OP, {.dim = dim, .flag = descending}, input);
}

#define KILN_ALONG_DIM(name) \
  Expr name(const Expr& input, std::int64_t dim) { return make_expr(KILN_THIS_OP, {.dim = dim}, input); }
KILN_ALONG_DIM(softmax)
KILN_ALONG_DIM(log_softmax)
KILN_ALONG_DIM(cumsum)
KILN_ALONG_DIM(cumprod)

Expr layer_norm(const Expr& input, const OptionalExpr& weight, const OptionalExpr& bias, double eps) {
  return make_expr(KILN_THIS_OP, {}, input, weight, bias, Expr(eps));
}

Expr rms_norm(const Expr& input, const OptionalExpr& weight, std::optional<double> eps) {
  return make_expr(KILN_THIS_OP, {}, input, weight, OptionalExpr(eps));
}

Expr Expr::transpose(std::int64_t dim0, std::int64_t dim1) const { return view_of(KILN_THIS_OP, *this, {dim0, dim1}); }
Expr Expr::permute(const Dims& dims) const { return view_of(KILN_THIS_OP, *this, dims); }
Expr Expr::slice(std::int64_t dim, std::int64_t start, std::int64_t stop, std::int64_t step) const {
  return view_of(KILN_THIS_OP, *this, {dim, start, stop, step});
}
Expr Expr::select(std::int64_t dim, std::int64_t index) const { return view_of(KILN_THIS_OP, *this, {dim, index}); }
Expr Expr::flip(std::int64_t dim) const { return view_of(KILN_THIS_OP, *this, {dim}); }
Expr Expr::unsqueeze(std::int64_t dim) const { return view_of(KILN_THIS_OP, *this, {dim}); }
Expr Expr::expand(const Dims& shape) const { return view_of(KILN_THIS_OP, *this, shape); }
Expr Expr::reshape(const Dims& shape) const { return view_of(KILN_THIS_OP, *this, shape); }

Expr cat(const std::vector<Expr>& inputs, std::int64_t dim) { return join(KILN_THIS_OP, inputs, dim); }
Expr stack(const std::vector<Expr>& inputs, std::int64_t dim) { return join(KILN_THIS_OP, inputs, dim); }

Expr arange(const Expr& start, const Expr& stop, const Expr& step) {
  return make_expr(KILN_THIS_OP, {}, start, stop, step);
}

void Kernel::call(const Context& context, std::span<const OptionalExpr> arguments) const {
  detail::Arguments nodes;
  for (const OptionalExpr& argument : arguments) nodes.push_back(node_of(argument));
  run(context, *build_kernel_call(*this, std::move(nodes)));
}

KernelResults Kernel::call_eval(const Context& context, std::span<const OptionalExpr> arguments) const {
  const detail::Options options = detail::options_of(*this);
  detail::Arguments nodes;
  for (const OptionalExpr& argument : arguments) nodes.push_back(node_of(argument));
  pad_arguments(*definition_, nodes, options);
  KernelResults results;
  for (const detail::MissingOutput& output : detail::KernelArguments(*definition_, nodes, options).missing_outputs()) {
    results.push_back(output.needs_zeros ? context.zeros(output.shape, output.dtype)
                                         : context.empty(output.shape, output.dtype));
    nodes[output.parameter] = detail::leaf(results.back());
  }
  run(context, *build_kernel_call(definition_, std::move(nodes), options));
  return results;
}

KernelResults::operator Tensor() const {
  if (size() != 1) detail::fail<TypeError>("eval: the kernel gave {} outputs, not one; choose by number", size());
  return front();
}

void Kernel::call_each(const Context& context, std::span<const EachArgument> arguments) const {
  std::vector<detail::ListOrOne> lists;
  for (const EachArgument& argument : arguments) {
    lists.push_back({.is_list = argument.is_list_});
    for (const OptionalExpr& item : argument.items_) lists.back().nodes.push_back(node_of(item));
  }
  run(context, *build_list_call(*this, lists));
}

}  // namespace kiln

#include "tools/bench/row_check.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/graph/definition.h"
#include "codegen/graph/row_ops.h"
#include "core/shapes.h"
#include "core/text.h"

namespace kiln::bench {
namespace {

using namespace detail;
using Values = std::vector<double>;

Values row_at(const Context& context, Tensor tensor, DimSet dims, const Dims& place) {
  for (int d = 0; d < tensor.rank(); ++d) tensor = dims[d] ? tensor : tensor.slice(d, place[d], place[d] + 1);
  return context.download<double>(tensor);
}

template <class Term>
double total(const Values& row, const Term& term) {
  return std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(), term);
}

double root_mean_square(const Values& row) {
  return std::sqrt(total(row, [](double x) { return x * x; }) / static_cast<double>(row.size()) + 1e-6);
}

// `at` is the element's place in its row.
double apply_row_op(std::string_view op, const Values& row, std::size_t at) {
  const auto length = static_cast<double>(row.size());
  const double mean = total(row, std::identity()) / length;
  const auto largest = std::ranges::max_element(row);
  const auto squares = [&] { return total(row, [&](double x) { return (x - mean) * (x - mean); }); };
  if (op == "sum") return mean * length;
  if (op == "mean") return mean;
  if (op == "amax") return *largest;
  if (op == "argmax") return static_cast<double>(largest - row.begin());
  if (op == "var") return squares() / (length - 1);
  if (op == "cumsum") return std::accumulate(row.begin(), row.begin() + at + 1, 0.0);
  if (op == "rms_norm") return row[at] / root_mean_square(row);
  if (op == "layer_norm") return (row[at] - mean) / std::sqrt(squares() / length + 1e-6);
  if (op == "softmax")
    return std::exp(row[at] - *largest) / total(row, [&](double x) { return std::exp(x - *largest); });
  fail<std::runtime_error>("the benchmark can't check {}", op);
}

std::vector<Sample> quantized_at(const Context& context, const Node& call, const Dims& place) {
  const auto tensor = [&](std::size_t i) { return call.argument(i).tensor(); };
  const Values x = row_at(context, tensor(0), 2, place);
  const Values weight = context.download<double>(tensor(1));
  Values sums = row_at(context, tensor(3), 2, place);
  std::ranges::transform(sums, x, sums.begin(), std::plus());
  const double norm = root_mean_square(sums);
  Values scaled(sums.size());
  std::ranges::transform(sums, weight, scaled.begin(), [&](double sum, double w) { return sum / norm * w; });
  const double scale = std::abs(std::ranges::max(scaled, {}, [](double v) { return std::abs(v); })) / 448;
  // In units of f32's tolerance: fp8 keeps 4 bits, and the sum is rounded to bf16.
  return {{element_at(tensor(3), place), {sums[place[1]]}},
          {element_at(tensor(4), place), {scaled[place[1]] / scale}, 7000},
          {element_at(tensor(5), {place[0]}), {scale}, 20}};
}

}  // namespace

Tensor element_at(const Tensor& tensor, const Dims& place) {
  std::int64_t offset = 0;
  for (int d = 1; d <= tensor.rank(); ++d)
    offset += tensor.size(-d) > 1 ? place[place.size() - d] * tensor.stride(-d) : 0;
  return tensor.as_strided({}, {}, offset);
}

const Node* row_input(const Node& call) {
  if (call.definition) return call.definition->text().is_rowwise ? &call.argument(0) : nullptr;
  const Node& value = call.argument(1);
  return value.is(Family::row) || value.is(Family::scan) ? &value.argument(0) : nullptr;
}

std::vector<Sample> row_samples_at(const Context& context, const Node& call, const Dims& place) {
  if (call.definition) return quantized_at(context, call, place);
  const Node& value = call.argument(1);
  const DimSet dims = row_dims(value);
  const Values row = row_at(context, value.argument(0).tensor(), dims, place);
  const bool reduces = (value.op->options & takes::dims) != 0;
  const std::size_t at = reduces ? 0 : place[resolve_dim(value.options.dim.value_or(-1), place.size(), "check")];
  double want = apply_row_op(value.op->name, row, at);
  if (value.op->name.ends_with("_norm") && value.arguments[1])
    want *= context.download<double>(element_at(value.argument(1).tensor(), place))[0];
  // A sum's error grows with its terms, however small it is itself. A probability is judged against its own size.
  const double terms = value.op->name.ends_with("sum") ? 1 + std::sqrt(static_cast<double>(row.size())) / 100
                       : value.op->name == "softmax"   ? want + 1e-4
                                                       : 4;
  return {{element_at(call.argument(0).tensor(), reduces ? reduced_shape(place, dims, false) : place), {want}, terms}};
}

}  // namespace kiln::bench

// Works out single elements of a workload's result on the host.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "codegen/graph/definition.h"
#include "codegen/graph/row_ops.h"
#include "core/shapes.h"
#include "core/text.h"
#include "runtime/context_state.h"
#include "tools/bench/row_check.h"
#include "tools/bench/trial.h"

namespace kiln::bench {
namespace {

using namespace detail;
using Values = std::vector<double>;

double apply_op(std::string_view op, const Values& x) {
  if (op == "add") return x[0] + x[1];
  if (op == "sub") return x[0] - x[1];
  if (op == "mul") return x[0] * x[1];
  if (op == "square") return x[0] * x[0];
  if (op == "abs") return std::abs(x[0]);
  if (op == "relu") return std::max(x[0], 0.0);
  if (op == "tanh") return std::tanh(x[0]);
  if (op == "where") return x[0] != 0 ? x[1] : x[2];
  if (op == "lerp") return x[0] + x[2] * (x[1] - x[0]);
  fail<std::runtime_error>("the benchmark can't check {}", op);
}

// The new values of a kernel's outputs, which are its last arguments.
Values apply_kernel(std::string_view name, const Values& x) {
  if (name == "swiglu") return {x[0] / (1 + std::exp(-x[0])) * x[1]};
  if (name != "adam") fail<std::runtime_error>("the benchmark can't check {}", name);
  const double m = 0.9 * x[2] + 0.1 * x[0];
  const double v = 0.999 * x[3] + 0.001 * x[0] * x[0];
  return {x[1] - 1e-3 * m / (std::sqrt(v) + 1e-8), m, v};
}

double wrapped(double value, DType dtype) {
  if (kind_of(dtype) != Kind::integer || bytes_of(dtype) > 2) return value;
  return dtype == DType::u8 ? static_cast<std::uint8_t>(static_cast<int>(value))
                            : static_cast<std::int16_t>(static_cast<int>(value));
}

class Oracle {
 public:
  explicit Oracle(const Context& context) : context_(context) {}

  [[nodiscard]] double read(const Tensor& element) const { return context_.download<double>(element)[0]; }

  std::vector<Sample> samples_at(const Node& call, const Dims& place) {
    if (row_input(call) != nullptr) return row_samples_at(context_, call, place);
    if (call.is(Family::scatter)) return {scattered(call, place)};
    if (call.is(Family::assign) || call.is(Family::masked_fill))
      return {{element_at(call.argument(0).tensor(), place), {wrapped(value_at(call.argument(1), place), call.dtype)}}};
    Values before;
    for (const NodePtr& argument : call.arguments) before.push_back(value_at(*argument, place));
    const Values after = apply_kernel(call.definition->text().name, before);
    std::vector<Sample> samples;
    for (std::size_t i = 0; i < after.size(); ++i)
      samples.push_back({element_at(call.argument(before.size() - after.size() + i).tensor(), place), {after[i]}});
    return samples;
  }

 private:
  double value_at(const Node& node, Dims place) {
    if (node.is(Family::tensor)) return read(element_at(node.tensor(), place));
    if (node.is(Family::number)) return std::get<double>(node.number());
    if (node.is(Family::gather)) {
      const std::size_t dim = resolve_dim(*node.options.dim, place.size(), "check");
      place[dim] = static_cast<std::int64_t>(
          value_at(node.argument(1), node.op->addressing == Addressing::slices ? Dims{place[dim]} : place));
      return value_at(node.argument(0), place);
    }
    Values operands;
    for (const NodePtr& argument : node.arguments) operands.push_back(value_at(*argument, place));
    return wrapped(apply_op(node.op->name, operands), node.dtype);
  }

  Sample scattered(const Node& call, const Dims& place) {
    const std::size_t dim = resolve_dim(*call.options.dim, place.size(), "check");
    Dims from = place;
    from[dim] = 0;
    const Tensor& index = call.argument(1).tensor();
    const Tensor line =
        index.rank() == 1
            ? index
            : element_at(index, from).as_strided({index.size(*call.options.dim)}, {index.stride(*call.options.dim)});
    std::vector<std::int64_t>& indices = index_lines_[line.data()];
    if (indices.empty()) indices = context_.download<std::int64_t>(line);

    Sample sample{element_at(call.argument(0).tensor(), place), {}};
    for (from[dim] = 0; from[dim] < std::ssize(indices); ++from[dim]) {
      if (indices[from[dim]] == place[dim]) sample.allowed.push_back(value_at(call.argument(2), from));
    }
    if (sample.allowed.empty() || call.op->name.ends_with("add_")) {
      sample.terms += 4.0 * static_cast<double>(sample.allowed.size());
      sample.allowed = {std::accumulate(sample.allowed.begin(), sample.allowed.end(), read(sample.element))};
    }
    return sample;
  }

  const Context& context_;
  std::map<const void*, std::vector<std::int64_t>> index_lines_;
};

}  // namespace

void run_and_check(const Context& context, const Node& call, const Reference& reference) {
  const bool has_own = reference.samples_at != nullptr;
  const Node* rows = has_own ? nullptr : row_input(call);
  const Node& shaped = call.definition && !has_own ? *call.arguments.back() : call.argument(reference.shaped);
  const Dims& shape = (rows != nullptr ? *rows : shaped).shape();
  std::int64_t count = has_own ? reference.places : call.is(Family::scatter) ? 16 : 128;
  if (rows != nullptr) {
    // Each sample downloads a row.
    const DimSet dims = call.definition ? DimSet(2) : row_dims(call.argument(1));
    count = std::clamp<std::int64_t>((1 << 22) / count_elements(reduced_shape(shape, ~dims, true), "check"), 1, 16);
  }
  std::mt19937_64 engine;
  Oracle oracle(context);
  std::vector<Sample> samples;
  for (int i = 0; i < count; ++i) {
    // The last and first elements, then places that are often on an edge.
    Dims place = shape;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      const std::uint64_t kind = i < 2 ? 1 - i : engine() % 8;
      place[d] = kind == 0 ? 0 : kind == 1 ? shape[d] - 1 : static_cast<std::int64_t>(engine() % shape[d]);
    }
    for (Sample& sample : has_own ? reference.samples_at({context, call}, place) : oracle.samples_at(call, place))
      samples.push_back(std::move(sample));
  }
  run(context, call);
  for (const Sample& sample : samples) {
    const DType dtype = sample.element.dtype();
    const double tolerance = sample.terms * (dtype == DType::f8e4m3             ? 7e-2
                                             : dtype == DType::bf16             ? 8e-3
                                             : dtype == DType::f16              ? 1e-3
                                             : kind_of(dtype) == Kind::floating ? 1e-5
                                                                                : 0);
    const double got = oracle.read(sample.element);
    if (std::ranges::none_of(sample.allowed,
                             [&](double want) { return std::abs(got - want) <= tolerance * (1 + std::abs(want)); })) {
      fail<std::runtime_error>("wrong result: an element is {}, not {}", got, sample.allowed.front());
    }
  }
}

}  // namespace kiln::bench

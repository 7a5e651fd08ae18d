// The ops that draw random numbers, and those that pick elements of a row by their order.
#include "codegen/graph/selection_ops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>

#include "codegen/graph/row_ops.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

void require_kind(const Op& op, const Arguments& arguments, std::size_t i, unsigned kinds, std::string_view wanted) {
  if (arguments[i] && (kinds & kinds::of(kind_of(arguments[i]->dtype))) == 0)
    fail<TypeError>("{}: {} is {}, but must be {}", op.name, op.parameters[i], arguments[i]->dtype, wanted);
}

void require_broadcast(const Op& op, const Arguments& arguments, std::size_t i, const Dims& shape) {
  if (!arguments[i] || broadcasts_to(arguments[i]->shape(), shape)) return;
  fail<ShapeError>("{}: {} has shape {}, which does not broadcast to {}", op.name, op.parameters[i],
                   arguments[i]->shape(), shape);
}

// Nothing unless the argument is a number. Throws ValueError if that is outside 0 to `most`.
std::optional<double> number_up_to(const Op& op, const Arguments& arguments, std::size_t i, double most) {
  if (!arguments[i] || !arguments[i]->is(Family::number)) return std::nullopt;
  const double value =
      std::visit([](auto held) { return static_cast<double>(std::real(held)); }, arguments[i]->number());
  if (value >= 0 && value <= most) return value;
  fail<ValueError>("{}: {} is {}, but must be {}", op.name, op.parameters[i], value,
                   std::isinf(most) ? "0 or more" : text("from 0 to {}", most));
}

// The seed and the offset stand side by side. As numbers they are i64, so that no value needs another kernel.
void check_seed(const Op& op, Arguments& arguments, std::size_t seed) {
  if (!arguments[seed + 1]) arguments[seed + 1] = leaf(std::int64_t{0});
  for (const std::size_t i : {seed, seed + 1}) {
    require_kind(op, arguments, i, kinds::integer, "an integer");
    if (!arguments[i]->is(Family::number)) continue;
    if (const auto* wide = std::get_if<std::uint64_t>(&arguments[i]->number()))
      arguments[i] = leaf(std::bit_cast<std::int64_t>(*wide));
  }
}

NodePtr build_draw(const Op& op, Arguments&& arguments, const Options& options) {
  const bool drops = op.form == Form::dropout;
  const Dims shape = drops ? arguments[0]->shape() : Dims(options.integers);
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; }))
    fail<ShapeError>("{}: shape {} has a negative size", op.name, shape);
  count_elements(shape, op.name);
  if (drops) {
    require_kind(op, arguments, 0, kinds::floating, "a float");
    require_kind(op, arguments, 1, kinds::real, "real");
    number_up_to(op, arguments, 1, 1);
  }
  check_seed(op, arguments, arguments.size() - 2);
  for (std::size_t i = 0; i < arguments.size(); ++i) require_broadcast(op, arguments, i, shape);
  const DType dtype = drops ? arguments[0]->dtype : DType::f32;
  return std::make_shared<Node>(op, std::move(arguments), options, dtype, shape);
}

NodePtr build_ordering(const Op& op, Arguments&& arguments, const Options& given) {
  require_kind(op, arguments, 0, kinds::real, "real, to have an order");
  const NodePtr input = arguments[0];
  Dims shape = input->shape();
  const std::size_t dim = resolve_dim(given.dim.value_or(-1), shape.size(), op.name);
  const bool is_partial = !given.integers.empty();
  if (is_partial && (given.integers[0] < 0 || given.integers[0] > shape[dim]))
    fail<ValueError>("{}: k is {}, but must be from 0 to the row's length, {}", op.name, given.integers[0], shape[dim]);
  if (is_partial) shape[dim] = given.integers[0];
  const Options options{
      .dim = static_cast<std::int64_t>(dim), .flag = given.flag.value_or(is_partial), .integers = given.integers};
  return std::make_shared<Node>(op, std::move(arguments), options, input->dtype, shape);
}

NodePtr build_indices(const Op& op, Arguments&& arguments, const Options& options) {
  if (arguments[0]->op->form != Form::ordering) fail<TypeError>("{}: it takes a call of sort or topk", op.name);
  const Dims shape = arguments[0]->shape();
  return std::make_shared<Node>(op, std::move(arguments), options, DType::i64, shape);
}

NodePtr build_argsort(const Op& op, Arguments&& arguments, const Options& options) {
  static const Op& sort = find_op("sort");
  require_kind(op, arguments, 0, kinds::real, "real, to have an order");
  return indices_of(build(sort, std::move(arguments), options));
}

NodePtr build_sample(const Op& op, Arguments&& arguments, const Options& options) {
  using namespace sample_arguments;
  require_kind(op, arguments, logits, kinds::floating, "a float");
  const Dims all = arguments[logits]->shape();
  if (all.empty() || all[all.size() - 1] == 0)
    fail<ShapeError>("{}: logits has shape {}, so its rows have no token to draw", op.name, all);
  const DimSet last(std::uint64_t{1} << (all.size() - 1));
  check_seed(op, arguments, seed);
  require_kind(op, arguments, top_k, kinds::integer, "an integer");
  for (const std::size_t i : {temperature, top_p, min_p}) require_kind(op, arguments, i, kinds::ordered, "real");
  for (std::size_t i = seed; i < arguments.size(); ++i)
    require_broadcast(op, arguments, i,
                      reduced_shape(all, last, arguments[i] && arguments[i]->shape().size() == all.size()));

  if (!arguments[temperature]) arguments[temperature] = leaf(1.0);
  number_up_to(op, arguments, temperature, INFINITY);
  // A filter that is off is left out of the kernel.
  if (number_up_to(op, arguments, top_k, static_cast<double>(all[all.size() - 1])) == 0) arguments[top_k] = nullptr;
  if (number_up_to(op, arguments, top_p, 1) == 1) arguments[top_p] = nullptr;
  if (number_up_to(op, arguments, min_p, 1) == 0) arguments[min_p] = nullptr;
  return std::make_shared<Node>(op, std::move(arguments), options, DType::i64, reduced_shape(all, last, false));
}

// Costs are those of an element that shares its random words with three others.
constexpr Op filling(std::string_view name, Form form, int cost) {
  return {.name = name,
          .family = Family::draw,
          .parameters = {"seed", "offset"},
          .required = 1,
          .build = build_draw,
          .options = takes::list,
          .cost = cost,
          .form = form,
          .integer_keys = {"shape"}};
}

constexpr Op ordering(std::string_view name, decltype(Op::build) build, std::string_view flag_key,
                      std::string_view count_key = {}) {
  return {.name = name,
          .family = Family::selection,
          .parameters = {"input"},
          .required = 1,
          .build = build,
          .options = takes::dim | (count_key.empty() ? 0 : takes::integers),
          .form = build == build_ordering ? Form::ordering : Form::plain,
          .flag_key = flag_key,
          .integer_keys = {count_key}};
}

constexpr std::array selection_table{
    filling("rand", Form::plain, 16),
    filling("randn", Form::normal, 32),
    Op{.name = "dropout",
       .family = Family::draw,
       .parameters = {"input", "p", "seed", "offset"},
       .required = 3,
       .build = build_draw,
       .cost = 20,
       .form = Form::dropout},
    ordering("topk", build_ordering, "largest", "k"),
    ordering("sort", build_ordering, "descending"),
    ordering("argsort", build_argsort, "descending"),
    Op{.name = "indices",
       .family = Family::selection,
       .parameters = {"input"},
       .required = 1,
       .build = build_indices,
       .form = Form::indices},
    Op{.name = "sample",
       .family = Family::selection,
       .parameters = {"logits", "seed", "offset", "temperature", "top_k", "top_p", "min_p"},
       .required = 2,
       .build = build_sample},
};

}  // namespace

std::span<const Op> selection_ops() { return selection_table; }

NodePtr indices_of(NodePtr ordering) {
  static const Op& indices = find_op("indices");
  return build(indices, arguments_of(std::move(ordering)));
}

}  // namespace kiln::detail

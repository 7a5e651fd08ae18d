#include "codegen/graph/kernel_arguments.h"

#include <algorithm>

#include "codegen/graph/row_ops.h"
#include "core/shapes.h"
#include "core/text.h"

namespace kiln::detail {

bool KernelArguments::is_elementwise(std::size_t i) const {
  return argument(i) != nullptr && !argument(i)->is(Family::number) && parameters_[i].is_elementwise();
}

std::string_view KernelArguments::row_advice(const Dims& one, const Dims& other) const {
  const bool fits_rows = one.size() != other.size() || std::ranges::count(one, 1) != std::ranges::count(other, 1);
  return kernel_.is_rowwise && fits_rows ? "; a parameter with one value for each row is declared as in \"row T y\""
                                         : "";
}

Dims KernelArguments::shape() const {
  std::optional<Dims> shape = options_.over ? std::optional<Dims>(*options_.over) : std::nullopt;
  std::string_view owner = "over()";
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (!is_elementwise(i) || parameters_[i].role == Role::in) continue;
    if (shape && *shape != argument(i)->shape())
      fail<ShapeError>("{}: output {} has shape {}, but {} has {}{}", kernel_.name, parameters_[i].name,
                       argument(i)->shape(), owner, *shape, row_advice(argument(i)->shape(), *shape));
    shape = argument(i)->shape();
    owner = parameters_[i].name;
  }
  const bool is_fixed = shape.has_value();
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (!is_elementwise(i)) continue;
    if (!shape) shape.emplace();
    if (is_fixed ? broadcasts_to(argument(i)->shape(), *shape) : broadcast_into(*shape, argument(i)->shape())) continue;
    fail<ShapeError>("{}: {} has shape {}, which does not broadcast to {} {}{}", kernel_.name, parameters_[i].name,
                     argument(i)->shape(), is_fixed ? owner : "the other inputs'", *shape,
                     row_advice(argument(i)->shape(), *shape));
  }
  if (!shape) fail<ShapeError>("{}: no argument gives the call a shape; give it one with over()", kernel_.name);
  count_elements(*shape, kernel_.name);
  return *shape;
}

DType KernelArguments::dtype_of_variable(std::size_t variable) const {
  Promotion promotion(kernel_.name);
  bool has_tensor = false;
  for (const bool outputs : {false, true}) {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      if (parameter.type || parameter.variable != variable || argument(i) == nullptr ||
          (parameter.role == Role::out) != outputs)
        continue;
      promotion.add(argument(i)->dtype, argument(i)->strength());
      has_tensor |= !argument(i)->is(Family::number);
    }
    if (has_tensor) break;
  }
  return promotion.result().value_or(DType::f32);
}

DType KernelArguments::dtype_of_output(std::size_t parameter) const {
  const Parameter& output = parameters_[parameter];
  return output.type ? *output.type : dtype_of_variable(output.variable);
}

Dims KernelArguments::shape_of_output(const Parameter& parameter, const Dims& whole) const {
  if (!parameter.is_row) return whole;
  const DimSet row = dim_set(options_.dims.value_or(IntList{-1}), whole.size(), kernel_.name);
  const Dims others = reduced_shape(whole, row, false);
  if (parameter.group == 0) return others;
  std::size_t first = 0;
  while (first < others.size() && !row[first]) ++first;
  IntList shape(others.begin(), others.end());
  shape.insert(shape.begin() + first,
               ceil_div(count_elements(reduced_shape(whole, ~row, true), kernel_.name), parameter.group));
  return Dims(shape);
}

llvm::SmallVector<MissingOutput, 1> KernelArguments::missing_outputs() const {
  llvm::SmallVector<MissingOutput, 1> outputs;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Parameter& parameter = parameters_[i];
    if (parameter.role == Role::in) check_argument(kernel_.name, parameter, argument(i));
    if (parameter.role == Role::in || argument(i) != nullptr) continue;
    if (parameter.is_table || parameter.role == Role::inout) {
      fail<TypeError>("{}: {} is left out, but it is {}, so it can't be allocated", kernel_.name, parameter.name,
                      parameter.is_table ? "a table, which may have any shape" : "inout");
    }
    const bool has_length =
        std::ranges::any_of(parameters_, [](const Parameter& its) { return its.length_dim.has_value(); });
    outputs.push_back({i, shape_of_output(parameter, shape()), dtype_of_output(i), has_length});
  }
  return outputs;
}

void pad_arguments(const Definition& definition, Arguments& arguments, const Options& options) {
  arguments.resize(std::max(arguments.size(), definition.analysis().signature.parameters.size()));
  check_call(definition, arguments.size(), options);
}

}  // namespace kiln::detail

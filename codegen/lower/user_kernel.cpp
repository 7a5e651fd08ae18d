// Lowers a call of a user's kernel: finds its shape, and binds its type variables and parameters.
#include <algorithm>

#include "codegen/graph/kernel_arguments.h"
#include "codegen/lower/expression.h"
#include "core/text.h"
#include "kiln/error.h"
#include "templates/types.h"

namespace kiln::detail {
namespace {

using Source = Binding::Source;

// A load may lose a float's precision, but not a kind, and none of an integer's values.
bool loads_safely(DType from, DType to) {
  if (kind_of(from) != kind_of(to)) return kind_of(from) < kind_of(to);
  if (is_nibble(from)) return from == DType::u4 || facts(to).is_signed;
  return kind_of(from) != Kind::integer || promote(from, to) == to;
}

class UserKernelLowering {
 public:
  UserKernelLowering(const Sources& sources, const Node& call, std::vector<NumberCheck>& checks)
      : sources_(sources),
        call_(call),
        checks_(checks),
        name_(call.definition->text().name),
        analysis_(call.definition->analysis()),
        parameters_(analysis_.signature.parameters),
        builder_(sources, name_),
        shape_(KernelArguments(call).shape()),
        row_dims_(is_rowwise() ? dim_set(call.options.dims.value_or(IntList{-1}), shape_.size(), name_) : DimSet()) {}

  IrKernel lower() && {
    check_row_parameters();
    check_outputs();
    IrKernel& kernel = builder_.kernel;
    kernel.program.body = {call_.definition, bind_parameters()};
    kernel.program.body->lengths = std::move(lengths_);
    if (analysis_.body.count("row_at") > 0) kernel.program.body->row_bounds = sources_.bounds_of(call_);
    kernel.domain.assign(shape_.begin(), shape_.end());
    if (is_rowwise()) kernel.row_dims = row_dims_;
    count_coordinates(kernel);
    return std::move(kernel);
  }

 private:
  [[nodiscard]] const Node* argument(std::size_t i) const { return call_.arguments[i].get(); }
  [[nodiscard]] bool is_rowwise() const { return call_.definition->text().is_rowwise; }
  [[nodiscard]] bool has_shape(std::size_t i) const {
    return argument(i) != nullptr && !argument(i)->is(Family::number);
  }

  // A counter has 30 bits, and a stride for each dimension among the launch's arguments.
  void count_coordinates(IrKernel& kernel) const {
    constexpr int most_dims = 6;
    if (std::ranges::count_if(shape_, [](std::int64_t size) { return size > 1; }) > most_dims) return;
    for (const int named : analysis_.coordinate_dims) {
      const std::optional<std::size_t> dim = kernel.dim_named(named);
      if (!dim || shape_[*dim] <= 1 << 30) kernel.counted_dims.push_back(named);
    }
  }

  void check_row_parameters() const {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (!parameters_[i].is_row || parameters_[i].group > 0 || !has_shape(i)) continue;
      const Dims& given = argument(i)->shape();
      const Dims wanted = reduced_shape(shape_, row_dims_, given.size() == shape_.size());
      if (parameters_[i].role == Role::in ? !broadcasts_to(given, wanted) : given != wanted) {
        fail<ShapeError>("{}: row {} has shape {}, but the rows of {} make it {} or {}", name_, parameters_[i].name,
                         given, shape_, reduced_shape(shape_, row_dims_, false),
                         reduced_shape(shape_, row_dims_, true));
      }
    }
  }

  // The dimensions that count groups stand where the row's first one does. An input broadcasts.
  [[nodiscard]] View view_of_groups(const Parameter& parameter, const View& given) const {
    const Dims others = reduced_shape(shape_, row_dims_, false);
    const std::int64_t groups =
        ceil_div(count_elements(reduced_shape(shape_, ~row_dims_, true), name_), parameter.group);
    const std::size_t first = first_of(row_dims_, others.size());
    IntList wanted(others.begin(), others.end());
    wanted.insert(wanted.begin() + first, groups);
    const IntList plain = wanted;
    if (given.shape.size() > wanted.size()) {
      const Ints counting = Ints(given.shape).subspan(first, given.shape.size() - others.size());
      if (counting.size() > device::most_group_dims) {
        fail<ShapeError>("{}: row<{}> {} has {} dimensions for its groups, and the limit is {}", name_, parameter.group,
                         parameter.name, counting.size(), int{device::most_group_dims});
      }
      if (count_elements(counting, name_) == groups)
        wanted.insert(wanted.erase(wanted.begin() + first), counting.begin(), counting.end());
    }
    if (parameter.role == Role::in ? broadcasts_to(given.shape, wanted) : given.shape == wanted)
      return given.broadcast_to(wanted);
    fail<ShapeError>(
        "{}: row<{}> {} has shape {}, but the rows of {} make it {}; the {} groups may take several dimensions", name_,
        parameter.group, parameter.name, given.shape, shape_, plain, groups);
  }

  void check_outputs() const {
    std::vector<std::pair<std::string, const Node*>> outputs;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (call_.writes_argument(i) && argument(i)->is(Family::tensor))
        outputs.emplace_back(parameters_[i].name, argument(i));
    }
    sources_.require_apart(outputs);
  }

  std::vector<Binding> bind_parameters() {
    std::vector<Binding> bindings;
    std::vector<DType> variables;
    for (std::size_t v = 0; v < analysis_.signature.variables.size(); ++v)
      variables.push_back(compute_type(KernelArguments(call_).dtype_of_variable(v)));
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      bindings.push_back(bind(i, parameter.type ? *parameter.type : variables[parameter.variable]));
    }
    return bindings;
  }

  Binding bind(std::size_t i, DType seen) {
    const Parameter& parameter = parameters_[i];
    if (argument(i) == nullptr) return {Source::absent, seen, seen};
    const Node& given = *argument(i);
    if (parameter.length_dim) return bind_length(i);
    if (given.is(Family::number)) return bind_number(parameter, given, seen);
    if (parameter.type && parameter.role != Role::out && !loads_safely(given.dtype, seen)) {
      fail<TypeError>(
          "{}: {} is {}, which can't be read as {} without losing values; widen the parameter, or cast the tensor",
          name_, parameter.name, given.dtype, seen);
    }
    if (parameter.role == Role::in && !parameter.is_table && !parameter.is_row)
      return {Source::value, seen, given.dtype, builder_.as(given, seen)};
    IrKernel& kernel = builder_.kernel;
    View view = sources_.view_of(given);
    if (parameter.is_table) {
      kernel.tables.push_back({view, Mapping::table, parameter.role, seen});
      return {.source = Source::table,
              .seen = seen,
              .stored = view.dtype,
              .payload = view.shape.size(),
              .bounds = parameter.bounds.value_or(sources_.bounds_of(call_))};
    }
    const Mapping mapping = parameter.group > 0 ? Mapping::group : parameter.is_row ? Mapping::row : Mapping::element;
    if (mapping == Mapping::row) view = view.unsqueezed(shape_.size(), row_dims_);
    if (mapping == Mapping::group) view = view_of_groups(parameter, view);
    if (parameter.role == Role::in)
      return {Source::value, seen, given.dtype, builder_.convert(kernel.load(view, mapping, parameter.group), seen)};
    kernel.stores.push_back({view, mapping, parameter.role, seen, parameter.group});
    return {.source = Source::store, .seen = seen, .stored = given.dtype, .payload = kernel.stores.size() - 1};
  }

  // What it leaves of a row must be the row's start.
  [[nodiscard]] std::size_t limited_dim(std::size_t i) const {
    const std::string owner = text("length<{}> {}", *parameters_[i].length_dim, parameters_[i].name);
    const std::size_t dim = resolve_dim(*parameters_[i].length_dim, shape_.size(), text("{}: {}", name_, owner));
    if (row_dims_[dim] && dim != first_of(row_dims_, 0))
      fail<ShapeError>("{}: of a row's dimensions, only the first can have a length, but it has {}", name_, owner);
    const Dims wanted = reduced_shape(shape_, DimSet(row_dims_).set(dim), true);
    if (!broadcasts_to(argument(i)->shape(), wanted)) {
      fail<ShapeError>(
          "{}: {} has shape {}, which does not broadcast to {}: it needs size 1 along dimension {}{}, "
          "and dimensions line up from the last",
          name_, owner, argument(i)->shape(), wanted, dim, is_rowwise() ? " and along rows" : "");
    }
    return dim;
  }

  Binding bind_length(std::size_t i) {
    IrKernel& kernel = builder_.kernel;
    const Node& given = *argument(i);
    const std::size_t dim = limited_dim(i);
    Length& length = lengths_.emplace_back(Length{.parameter = i, .bounds = sources_.bounds_of(call_)});
    if (given.is(Family::number)) {
      length.value = bind_number(parameters_[i], given, DType::i64).value;
    } else {
      length.value = kernel.load(sources_.view_of(given), is_rowwise() ? Mapping::row : Mapping::element);
      length.position = kernel.load(counter_view(given.shape()));
    }
    if (!row_dims_[dim]) length.coordinate = kernel.load(coordinate_view(shape_, dim));
    return {Source::value, DType::i64, given.dtype, builder_.convert(length.value, DType::i64)};
  }

  Binding bind_number(const Parameter& parameter, const Node& given, DType seen) {
    if (kind_of(given.dtype) == Kind::complex && kind_of(seen) != Kind::complex) {
      fail<TypeError>("{}: {} is a complex number, which can't be read as {}", name_, parameter.name, seen);
    }
    if (kind_of(seen) == Kind::integer) checks_.push_back({sources_.call.slot_of(given), seen, parameter.name});
    if (!parameter.is_constant) return {Source::value, seen, seen, builder_.as(given, seen)};
    Binding binding{Source::constant, seen, seen};
    pack_number(&binding.payload, given.number(), seen, NumberForm::value);
    return binding;
  }

  const Sources& sources_;
  const Node& call_;
  std::vector<NumberCheck>& checks_;
  std::string_view name_;
  const KernelAnalysis& analysis_;
  const std::vector<Parameter>& parameters_;
  KernelBuilder builder_;
  Dims shape_;
  DimSet row_dims_;
  std::vector<Length> lengths_;
};

}  // namespace

IrKernel lower_user_kernel(const Sources& sources, const Node& call, std::vector<NumberCheck>& checks) {
  return UserKernelLowering(sources, call, checks).lower();
}

}  // namespace kiln::detail

// Plans a call of a user's kernel: finds its shape, binds its type variables and parameters, and guards against
// overlap.
#include <algorithm>

#include "codegen/plan/lowering.h"
#include "codegen/plan/overlap.h"
#include "codegen/plan/rows/row_launches.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

using Source = Binding::Source;

// A load may lose a float's precision, but not a kind, and none of an integer's values.
bool loads_safely(DType from, DType to) {
  if (kind_of(from) != kind_of(to)) return kind_of(from) < kind_of(to);
  return kind_of(from) != Kind::integer || promote(from, to) == to;
}

class UserKernelPlanner {
 public:
  UserKernelPlanner(Planner& planner, const Node& call)
      : planner_(planner),
        call_(call),
        name_(planner.call().name()),
        analysis_(call.definition->analysis()),
        parameters_(analysis_.signature.parameters),
        lowering_(planner),
        views_(parameters_.size()) {}

  void plan() && {
    shape_ = call_shape();
    if (is_rowwise()) row_dims_ = dim_set(call_.options.dims.value_or(IntList{-1}), shape_.size(), name_);
    check_row_parameters();
    find_outputs();
    bind_parameters();
    std::vector<Operand> operands = gather_operands();

    Launch launch{.spec = {.user = UserBody{call_.definition, bindings_}}};
    if (may_fault_ || call_.definition->is_audited()) planner_.report_faults(launch, site());
    const int cost = lowering_.cost() + analysis_.cost * (launch.spec.user->has_tables() ? 4 : 1);
    if (is_rowwise()) {
      const bool writes_elements = std::ranges::any_of(outputs_, [&](std::size_t i) { return !parameters_[i].is_row; });
      const RowWork work = row_work(analysis_, call_, cost, writes_elements || may_fault_);
      return add_row_launches(planner_, std::move(launch),
                              make_row_space(shape_, row_dims_, std::move(operands), work.needs_order), work,
                              [&](Launch& each) { append_body(each); });
    }
    planner_.schedule_map(make_space(shape_, std::move(operands)), cost, launch);
    append_body(launch);
    planner_.add(std::move(launch));
  }

 private:
  [[nodiscard]] const Node* argument(std::size_t i) const { return call_.arguments[i].get(); }
  [[nodiscard]] bool is_rowwise() const { return call_.definition->text().is_rowwise; }
  [[nodiscard]] bool has_shape(std::size_t i) const {
    return argument(i) != nullptr && !argument(i)->is(Family::number);
  }
  [[nodiscard]] bool is_elementwise(std::size_t i) const {
    return has_shape(i) && !parameters_[i].is_table && !parameters_[i].is_row;
  }

  [[nodiscard]] std::string_view row_advice(const Dims& one, const Dims& other) const {
    const bool fits_rows = one.size() != other.size() || std::ranges::count(one, 1) != std::ranges::count(other, 1);
    return is_rowwise() && fits_rows ? "; a parameter with one value for each row is declared as in \"row T y\"" : "";
  }

  // That of the outputs, or of over(); otherwise what the inputs broadcast to.
  [[nodiscard]] Dims call_shape() const {
    std::optional<Dims> shape = call_.options.over ? std::optional<Dims>(*call_.options.over) : std::nullopt;
    std::string_view owner = "over()";
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (!is_elementwise(i) || parameters_[i].role == Role::in) continue;
      if (shape && *shape != argument(i)->shape())
        fail<ShapeError>("{}: output {} has shape {}, but {} has {}{}", name_, parameters_[i].name,
                         argument(i)->shape(), owner, *shape, row_advice(argument(i)->shape(), *shape));
      shape = argument(i)->shape();
      owner = parameters_[i].name;
    }
    const bool is_fixed = shape.has_value();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (!is_elementwise(i)) continue;
      if (!shape) shape.emplace();
      if (is_fixed ? broadcasts_to(argument(i)->shape(), *shape) : broadcast_into(*shape, argument(i)->shape()))
        continue;
      fail<ShapeError>("{}: {} has shape {}, which does not broadcast to {} {}{}", name_, parameters_[i].name,
                       argument(i)->shape(), is_fixed ? owner : "the other inputs'", *shape,
                       row_advice(argument(i)->shape(), *shape));
    }
    if (!shape) fail<ShapeError>("{}: no argument gives the call a shape; give it one with over()", name_);
    count_elements(*shape, name_);
    return *shape;
  }

  void check_row_parameters() const {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (!parameters_[i].is_row || !has_shape(i)) continue;
      const Dims& given = argument(i)->shape();
      const Dims wanted = reduced_shape(shape_, row_dims_, given.size() == shape_.size());
      if (parameters_[i].role == Role::in ? !broadcasts_to(given, wanted) : given != wanted) {
        fail<ShapeError>("{}: row {} has shape {}, but the rows of {} make it {} or {}", name_, parameters_[i].name,
                         given, shape_, reduced_shape(shape_, row_dims_, false),
                         reduced_shape(shape_, row_dims_, true));
      }
    }
  }

  std::vector<Operand> gather_operands() {
    std::vector<Operand> operands;
    for (const View& input : lowering_.inputs()) {
      const bool per_row = std::ranges::count(row_inputs_, operands.size()) > 0;
      operands.push_back(input_operand(protect(input, !per_row).broadcast_to(shape_)));
      operands.back().spec.per_row = per_row;
      operands.back().uses = lowering_.uses_of(operands.size() - 1);
    }
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      Binding& binding = bindings_[i];
      if (binding.source == Source::output) {
        binding.payload = operands.size();
        const View view = parameters_[i].is_row
                              ? spread_over_rows(views_[i], shape_.size(), row_dims_).broadcast_to(shape_)
                              : views_[i];
        operands.push_back(output_operand(view, binding.seen, parameters_[i].role));
        operands.back().spec.per_row = parameters_[i].is_row;
      } else if (binding.source == Source::table) {
        if (parameters_[i].role == Role::in) views_[i] = protect(views_[i], false);
        may_fault_ |= binding.bounds != Bounds::skip && binding.bounds != Bounds::unchecked;
      }
    }
    if (may_fault_ || analysis_.uses_coordinates || operands.empty())
      operands.push_back(counter_operand(counter_view(shape_)));
    return operands;
  }

  void find_outputs() {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].role == Role::in) continue;
      views_[i] = planner_.output(*argument(i), parameters_[i].name);
      for (const std::size_t other : outputs_) {
        if (may_overlap(views_[i], views_[other]))
          fail<ValueError>("{}: outputs {} and {} may overlap", name_, parameters_[other].name, parameters_[i].name);
      }
      outputs_.push_back(i);
    }
  }

  View protect(View input, bool elementwise) {
    for (const std::size_t i : outputs_)
      input = planner_.protect(input, views_[i], elementwise && !parameters_[i].is_table && !parameters_[i].is_row);
    return input;
  }

  // Of its inputs and inouts; if those are only numbers, of its outputs too.
  [[nodiscard]] DType type_of_variable(std::size_t variable) const {
    Promotion promotion(name_);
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
    return compute_type(promotion.result().value_or(DType::f32));
  }

  void bind_parameters() {
    std::vector<DType> variables;
    for (std::size_t v = 0; v < analysis_.signature.variables.size(); ++v) variables.push_back(type_of_variable(v));
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      bindings_.push_back(bind(i, parameter.type ? *parameter.type : variables[parameter.variable]));
    }
  }

  Binding bind(std::size_t i, DType seen) {
    const Parameter& parameter = parameters_[i];
    if (argument(i) == nullptr) return {Source::absent, seen, seen};
    const Node& given = *argument(i);
    if (given.is(Family::number)) return bind_number(parameter, given, seen);
    if (parameter.type && parameter.role != Role::out && !loads_safely(given.dtype, seen)) {
      fail<TypeError>(
          "{}: {} is {}, which can't be read as {} without losing values; widen the parameter, or cast the tensor",
          name_, parameter.name, given.dtype, seen);
    }
    if (parameter.is_table) {
      if (parameter.role == Role::in) views_[i] = planner_.materialize(given);
      return {Source::table, seen, views_[i].dtype, views_[i].shape.size(),
              parameter.bounds.value_or(planner_.bounds_of(call_))};
    }
    if (parameter.is_row && parameter.role == Role::in) {
      row_inputs_.push_back(lowering_.inputs().size());
      const ValueId value =
          lowering_.separate_input(spread_over_rows(planner_.materialize(given), shape_.size(), row_dims_));
      return {Source::value, seen, given.dtype, lowering_.convert(value, seen)};
    }
    return parameter.role == Role::in ? Binding{Source::value, seen, given.dtype, lowering_.as(given, seen)}
                                      : Binding{Source::output, seen, given.dtype};
  }

  Binding bind_number(const Parameter& parameter, const Node& given, DType seen) {
    if (kind_of(given.dtype) == Kind::complex && kind_of(seen) != Kind::complex) {
      fail<TypeError>("{}: {} is a complex number, which can't be read as {}", name_, parameter.name, seen);
    }
    if (kind_of(seen) == Kind::integer) planner_.require_fit(given, seen, parameter.name);
    if (!parameter.is_constant) return {Source::value, seen, seen, lowering_.as(given, seen)};
    Binding binding{Source::constant, seen, seen};
    pack_number(&binding.payload, given.number(), seen, NumberForm::value);
    return binding;
  }

  [[nodiscard]] FaultSite site() const {
    FaultSite site{std::string(name_), {}};
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      site.arguments.push_back(parameters_[i].name);
      if (bindings_[i].source == Source::output) site.outputs[bindings_[i].payload] = parameters_[i].name;
    }
    for (const MarkedReduction& reduction : analysis_.body.reductions)
      site.reductions.push_back(text("{} at line {} of the body", reduction.name, reduction.line));
    return site;
  }

  void append_body(Launch& launch) const {
    lowering_.copy_into(launch);
    append_tables(launch);
    if (analysis_.uses_coordinates) append_frame(launch);
  }

  // Appends a device::TableArguments for each.
  void append_tables(Launch& launch) const {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (bindings_[i].source != Source::table) continue;
      const View& table = views_[i];
      launch.arguments.append_address(table.place);
      for (std::size_t d = 0; d < table.shape.size(); ++d)
        launch.arguments.append(std::array{table.shape[d], table.strides[d]});
      if (table.shape.empty()) launch.arguments.append(std::array<std::int64_t, 2>{});
    }
  }

  void append_frame(Launch& launch) const {
    const Dims steps = row_major_strides(shape_);
    device::Frame frame{.rank = std::ssize(shape_), .row_dims = row_dims_.to_ulong()};
    for (std::size_t d = 0; d < shape_.size(); ++d) {
      frame.dim[d] = {make_divisor(shape_[d], launch.spec.wide), make_divisor(steps[d], launch.spec.wide)};
      // The outputs of an empty row may ask for its size.
      frame.dim[d].size.size = static_cast<std::uint64_t>(shape_[d]);
    }
    launch.arguments.append(frame);
  }

  Planner& planner_;
  const Node& call_;
  std::string_view name_;
  const KernelAnalysis& analysis_;
  const std::vector<Parameter>& parameters_;
  Lowering lowering_;
  std::vector<View> views_;  // Of outputs and tables, by parameter.
  std::vector<std::size_t> outputs_;
  std::vector<Binding> bindings_;
  Dims shape_;
  DimSet row_dims_;
  std::vector<std::size_t> row_inputs_;  // By operand.
  bool may_fault_ = false;
};

}  // namespace

void plan_user_kernel(Planner& planner, const Node& call) { UserKernelPlanner(planner, call).plan(); }

}  // namespace kiln::detail

// Plans a call of a user's kernel: finds its shape, binds its type variables and parameters, and guards against
// overlap.
#include <algorithm>

#include "codegen/plan/lowering.h"
#include "codegen/plan/overlap.h"
#include "codegen/plan/planner.h"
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
    const Dims shape = call_shape();
    find_outputs();
    bind_parameters();

    std::vector<Operand> operands;
    for (const View& input : lowering_.inputs())
      operands.push_back(input_operand(protect(input, true).broadcast_to(shape)));
    bool may_fault = false;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      Binding& binding = bindings_[i];
      if (binding.source == Source::output) {
        binding.payload = operands.size();
        operands.push_back(output_operand(views_[i], binding.seen, parameters_[i].role));
      } else if (binding.source == Source::table) {
        if (parameters_[i].role == Role::in) views_[i] = protect(views_[i], false);
        may_fault |= binding.bounds != Bounds::skip && binding.bounds != Bounds::unchecked;
      }
    }
    if (may_fault || analysis_.uses_coordinates || operands.empty())
      operands.push_back(counter_operand(counter_view(shape)));

    Launch launch{.spec = {.user = UserBody{call_.definition, bindings_}}};
    if (may_fault) planner_.report_faults(launch, site());
    const auto tables = static_cast<int>(std::ranges::count(bindings_, Source::table, &Binding::source));
    planner_.schedule_map(make_space(shape, std::move(operands)),
                          lowering_.cost() + analysis_.cost * (tables > 0 ? 4 : 1), launch);
    lowering_.move_into(launch);
    append_tables(launch);
    if (analysis_.uses_coordinates) append_frame(shape, launch);
    planner_.add(std::move(launch));
  }

 private:
  [[nodiscard]] const Node* argument(std::size_t i) const { return call_.arguments[i].get(); }
  [[nodiscard]] bool is_elementwise(std::size_t i) const {
    return argument(i) != nullptr && !parameters_[i].is_table && !argument(i)->is(Family::number);
  }

  // That of the outputs, or of over(); otherwise what the inputs broadcast to.
  [[nodiscard]] Dims call_shape() const {
    std::optional<Dims> shape = call_.options.over ? std::optional<Dims>(*call_.options.over) : std::nullopt;
    std::string_view owner = "over()";
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (!is_elementwise(i) || parameters_[i].role == Role::in) continue;
      if (shape && *shape != argument(i)->shape())
        fail<ShapeError>("{}: output {} has shape {}, but {} has {}", name_, parameters_[i].name, argument(i)->shape(),
                         owner, *shape);
      shape = argument(i)->shape();
      owner = parameters_[i].name;
    }
    const bool is_fixed = shape.has_value();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (!is_elementwise(i)) continue;
      if (!shape) shape.emplace();
      if (is_fixed ? broadcasts_to(argument(i)->shape(), *shape) : broadcast_into(*shape, argument(i)->shape()))
        continue;
      fail<ShapeError>("{}: {} has shape {}, which does not broadcast to {} {}", name_, parameters_[i].name,
                       argument(i)->shape(), is_fixed ? owner : "the other inputs'", *shape);
    }
    if (!shape) fail<ShapeError>("{}: no argument gives the call a shape; give it one with over()", name_);
    count_elements(*shape, name_);
    return *shape;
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
      input = planner_.protect(input, views_[i], elementwise && !parameters_[i].is_table);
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
    for (const Parameter& parameter : parameters_) site.arguments.push_back(parameter.name);
    return site;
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

  static void append_frame(const Dims& shape, Launch& launch) {
    const Dims steps = row_major_strides(shape);
    device::Frame frame{.rank = std::ssize(shape)};
    for (std::size_t d = 0; d < shape.size(); ++d)
      frame.dim[d] = {make_divisor(shape[d], launch.spec.wide), make_divisor(steps[d], launch.spec.wide)};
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
};

}  // namespace

void plan_user_kernel(Planner& planner, const Node& call) { UserKernelPlanner(planner, call).plan(); }

}  // namespace kiln::detail

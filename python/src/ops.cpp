// A Python function for each row of the op tables, with its arguments in the order of the C++ API.
#include <algorithm>
#include <string>
#include <vector>

#include "codegen/graph/selection_ops.h"
#include "core/text.h"
#include "kiln/error.h"
#include "python/src/bindings.h"

namespace kiln::python {
namespace {

using detail::Op;
using detail::Options;
using detail::text;

struct OpParameter {
  std::string_view name;
  std::string type;
  std::string_view fallback;  // As the stub shows it. Empty if the parameter must be given.
  // Null for an operand.
  void (*read)(const Op& op, nb::handle value, Slot slot, Options& options) = nullptr;
};

std::string literal_of(std::span<const std::string_view> words) {
  std::vector<std::string> quoted;
  for (const std::string_view word : words) {
    if (!word.empty()) quoted.push_back(text("'{}'", word));
  }
  return text("typing.Literal[{}]", detail::joined(quoted));
}

detail::IntList list_from(nb::handle value, Slot slot) {
  const Dims dims = dims_from(value, slot);
  return {dims.begin(), dims.end()};
}

std::vector<OpParameter> parameters_of(const Op& op) {
  namespace takes = detail::takes;
  const bool joins = op.family == detail::Family::join;
  std::vector<OpParameter> list;
  for (std::size_t i = 0; i < op.arity(); ++i) {
    const bool is_written = i == 0 && op.writes();
    const char* type = is_written ? "kiln._types.Array" : joins ? "kiln._types.Operands" : "kiln._types.Operand";
    list.push_back({op.parameters[i], type, i < op.required ? "" : "None"});
  }
#define KILN_READ(field, expression) \
  []([[maybe_unused]] const Op& op, nb::handle value, Slot slot, Options& options) { options.field = (expression); }
  if ((op.options & takes::dims) != 0) {
    list.insert(list.begin() + 1, {"dims", "kiln._types.Dims", "None", KILN_READ(dims, list_from(value, slot))});
    list.push_back({"keepdim", "bool", "False", KILN_READ(keepdim, flag_from(value, slot))});
  } else if ((op.options & takes::dim) != 0) {
    const std::string_view fallback = joins ? "0" : op.family == detail::Family::selection ? "-1" : "";
    list.insert(list.begin() + 1, {"dim", "int", fallback, KILN_READ(dim, integer_from(value, slot))});
  }
  if (op.options == takes::list)
    list.insert(list.begin(),
                {op.integer_keys[0], "kiln._types.Dims", "", KILN_READ(integers, list_from(value, slot))});
  if ((op.options & takes::integers) != 0) {
    list.insert(list.begin() + 1,
                {op.integer_keys[0], "int", "", KILN_READ(integers, detail::IntList{integer_from(value, slot)})});
  }
  if (!op.flag_key.empty()) {
    list.push_back(
        {op.flag_key, "bool", op.integer_keys[0].empty() ? "False" : "True", KILN_READ(flag, flag_from(value, slot))});
  }
  if ((op.options & takes::dtype) != 0)
    list.push_back({"dtype", "kiln._types.DTypeLike", "", KILN_READ(dtype, dtype_from(value, slot))});
  if (!op.choice_key.empty()) {
    list.push_back({op.choice_key, literal_of(op.choices), op.writes() ? "" : "None",
                    KILN_READ(choice, op.choose(word_from(value, slot)))});
  }
  if ((op.options & takes::bounds) != 0) {
    list.push_back(
        {"bounds", "kiln._types.Bounds", "None", KILN_READ(bounds, detail::parse_bounds(word_from(value, slot)))});
  }
#undef KILN_READ
  return list;
}

class OpFunction {
 public:
  explicit OpFunction(const Op& op) : op_(op), parameters_(parameters_of(op)) {}

  [[nodiscard]] std::string signature(bool with_context) const {
    std::vector<std::string> items;
    if (with_context) items = {"context: Context", "/"};
    for (const OpParameter& parameter : parameters_) {
      items.push_back(text("{}: {}{}{}{}", parameter.name, parameter.type,
                           parameter.fallback == "None" ? " | None" : "", parameter.fallback.empty() ? "" : " = ",
                           parameter.fallback));
    }
    if (op_.writes()) items.emplace_back(with_context ? "*" : "*, stream: kiln._types.StreamLike | None = None");
    if (op_.writes()) items.emplace_back("deterministic: bool = False");
    return text("def {}({}) -> {}", op_.name, detail::joined(items),
                op_.writes()                         ? "None"
                : op_.form == detail::Form::ordering ? "tuple[Expr, Expr]"
                                                     : "Expr");
  }

  nb::object operator()(const ContextObject* context, const nb::args& positional, const nb::kwargs& named) const {
    Target target{.context = context};
    const llvm::SmallVector<nb::handle, 8> values = match(positional, named, target);
    detail::Arguments operands;
    Options options;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const OpParameter& parameter = parameters_[i];
      const nb::handle value = values[i].is_valid() ? values[i] : nb::handle(Py_None);
      const Slot slot{op_.name, parameter.name};
      if (value.is_none() && parameter.fallback.empty())
        detail::fail<TypeError>("{}: {} is missing", op_.name, parameter.name);
      if (parameter.read == nullptr && op_.family == detail::Family::join) {
        operands = operands_from(value, slot);
      } else if (parameter.read == nullptr) {
        operands.push_back(operand_from(value, slot));
      } else if (!value.is_none()) {
        parameter.read(op_, value, slot, options);
      }
    }
    detail::NodePtr node = detail::build(op_, std::move(operands), options);
    if (op_.form == detail::Form::ordering)
      return nb::make_tuple(detail::Access::expr(node), detail::Access::expr(indices_of(node)));
    if (!op_.writes()) return nb::cast(detail::Access::expr(std::move(node)));
    perform(std::move(node), target);
    return nb::none();
  }

 private:
  // The value of each parameter, or null.
  llvm::SmallVector<nb::handle, 8> match(const nb::args& positional, const nb::kwargs& named, Target& target) const {
    if (positional.size() > parameters_.size())
      detail::fail<TypeError>("{}: takes {} arguments, but was given {}", op_.name, parameters_.size(),
                              positional.size());
    llvm::SmallVector<nb::handle, 8> values(parameters_.size());
    for (std::size_t i = 0; i < positional.size(); ++i) values[i] = positional[i];
    if (named.empty()) return values;
    for (const auto [key, value] : named) {
      const std::string name = word_from(key, {});
      if (name == "stream" && op_.writes()) {
        target.stream = value;
        continue;
      }
      if (name == "deterministic" && op_.writes()) {
        target.deterministic = flag_from(value, {op_.name, name});
        continue;
      }
      const auto found = std::ranges::find(parameters_, name, &OpParameter::name);
      if (found == parameters_.end()) refuse_keyword(name);
      nb::handle& place = values[static_cast<std::size_t>(found - parameters_.begin())];
      if (place.is_valid()) detail::fail<TypeError>("{}: {} is given twice", op_.name, name);
      place = value;
    }
    return values;
  }

  [[noreturn]] void refuse_keyword(const std::string& name) const {
    std::vector<std::string_view> names(parameters_.size());
    std::ranges::transform(parameters_, names.begin(), &OpParameter::name);
    detail::fail<TypeError>("{}: it has no parameter {}{}", op_.name, detail::in_quotes(name),
                            detail::suggestion(name, names));
  }

  const Op& op_;
  std::vector<OpParameter> parameters_;
};

}  // namespace

void bind_ops(nb::module_& module) {
  for (const Op* op : detail::all_ops()) {
    // Views are methods, and indices come in a pair with their values.
    if (op->family == detail::Family::view || op->form == detail::Form::indices) continue;
    const auto function = std::make_shared<const OpFunction>(*op);
    const std::string name(op->name);
    if (name == "assign") {
      // Most calls end in this one, so it is spared the tuple and the dict that other signatures need.
      module.def(
          "assign",
          [op](nb::handle out, nb::handle value, nb::handle stream, bool deterministic) {
            perform(assignment(operand_from(out, {op->name, "out"}), operand_from(value, {op->name, "value"})),
                    {nullptr, stream, deterministic});
          },
          nb::arg("out"), nb::arg("value"), nb::kw_only(), nb::arg("stream") = nb::none(),
          nb::arg("deterministic") = false, nb::sig(function->signature(false).c_str()));
      module.def(
          "assign",
          [](const AssignmentsLike& pairs, const StreamLike& stream, bool deterministic) {
            perform_assignments(pairs, {nullptr, stream, deterministic});
          },
          nb::arg("pairs"), nb::kw_only(), nb::arg("stream") = nb::none(), nb::arg("deterministic") = false);
      continue;
    }
    if (op->writes()) {
      module.def(
          name.c_str(),
          [function](const ContextObject& context, const nb::args& positional, const nb::kwargs& named) {
            return (*function)(&context, positional, named);
          },
          nb::sig(function->signature(true).c_str()));
    }
    module.def(
        name.c_str(),
        [function](const nb::args& positional, const nb::kwargs& named) {
          return (*function)(nullptr, positional, named);
        },
        nb::sig(function->signature(false).c_str()));
  }
}

}  // namespace kiln::python

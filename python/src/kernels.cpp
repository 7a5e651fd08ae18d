// What kiln/_kernel.py makes a Kernel of.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "codegen/graph/kernel_arguments.h"
#include "codegen/graph/list_call.h"
#include "core/text.h"
#include "python/src/bindings.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using detail::Parameter;

const detail::Definition& definition_of(const Kernel& kernel) { return *detail::Access::definition(kernel); }

// The arguments of one call, in signature order, and its options.
class BoundArguments {
 public:
  BoundArguments(const Kernel& kernel, const nb::tuple& positional, const nb::dict& named)
      : name(definition_of(kernel).text().name), parameters(definition_of(kernel).analysis().signature.parameters) {
    for (const nb::handle value : positional) {
      const bool may_be_context =
          values.empty() && target.context == nullptr && value.type().is(nb::type<ContextObject>());
      if (may_be_context) target.context = nb::inst_ptr<ContextObject>(value);
      if (!may_be_context) values.push_back(value);
    }
    if (values.size() > parameters.size()) check_call(definition_of(kernel), values.size(), {});
    values.resize(parameters.size());
    for (const auto [key, value] : named) add_named(word_from(key, {name, "a keyword"}), value);
    for (nb::handle& value : values) value = value.is_valid() ? value : nb::none();
  }

  [[nodiscard]] std::size_t place_of(const std::string& parameter) const {
    const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
    if (found != parameters.end()) return static_cast<std::size_t>(found - parameters.begin());
    std::vector<std::string_view> names(parameters.size());
    std::ranges::transform(parameters, names.begin(), &Parameter::name);
    detail::fail<TypeError>("{}: it has no parameter {}{}", name, detail::in_quotes(parameter),
                            detail::suggestion(parameter, names));
  }

  [[nodiscard]] detail::Arguments nodes() const {
    detail::Arguments all;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Slot slot{name, parameters[i].name};
      if (is_list(values[i])) refuse_type(slot, values[i], "one operand; to run over lists, call each()");
      all.push_back(operand_from(values[i], slot));
    }
    return all;
  }

  // With the dtypes that the caller chose.
  [[nodiscard]] llvm::SmallVector<detail::MissingOutput, 1> missing_outputs(
      const detail::KernelArguments& arguments) const {
    llvm::SmallVector<detail::MissingOutput, 1> outputs = arguments.missing_outputs();
    if (dtypes.is_none()) return outputs;
    if (!nb::isinstance<nb::dict>(dtypes))
      refuse_type({name, "dtypes"}, dtypes, "a dict from outputs' names to dtypes");
    for (const auto [key, dtype] : nb::borrow<nb::dict>(dtypes)) {
      const std::string output = word_from(key, {name, "a key of dtypes"});
      auto* found = std::ranges::find(outputs, place_of(output), &detail::MissingOutput::parameter);
      if (found == outputs.end())
        detail::fail<TypeError>("{}: dtypes names {}, which is not an output that is left out", name, output);
      found->dtype = dtype_from(dtype, {name, "a value of dtypes"});
    }
    return outputs;
  }

  const std::string& name;
  const std::vector<Parameter>& parameters;
  llvm::SmallVector<nb::handle, 8> values;
  Target target;
  nb::handle dtypes = nb::none();

 private:
  void add_named(const std::string& key, nb::handle value) {
    if (key == "stream") {
      target.stream = value;
    } else if (key == "deterministic") {
      target.deterministic = flag_from(value, {name, "deterministic"});
    } else if (key == "dtypes") {
      dtypes = value;
    } else if (std::exchange(values[place_of(key)], value).is_valid()) {
      detail::fail<TypeError>("{}: {} is given twice", name, key);
    }
  }
};

nb::object call_kernel(const Kernel& kernel, const nb::tuple& positional, const nb::dict& named) {
  const BoundArguments bound(kernel, positional, named);
  detail::Arguments nodes = bound.nodes();
  const detail::Options options = detail::options_of(kernel);
  check_call(definition_of(kernel), nodes.size(), options);
  const bool is_complete = std::ranges::count(nodes, nullptr) == 0 && bound.dtypes.is_none();
  const auto missing = is_complete ? llvm::SmallVector<detail::MissingOutput, 1>()
                                   : bound.missing_outputs({definition_of(kernel), nodes, options});
  if (missing.empty()) {
    perform(build_kernel_call(detail::Access::definition(kernel), std::move(nodes), options), bound.target);
    return nb::none();
  }
  return perform_allocating(kernel, std::move(nodes), missing, bound.target);
}

void call_each(const Kernel& kernel, const nb::tuple& positional, const nb::dict& named) {
  const BoundArguments bound(kernel, positional, named);
  if (!bound.dtypes.is_none())
    detail::fail<TypeError>("{}: each() allocates nothing, so it takes no dtypes", bound.name);
  std::vector<detail::ListOrOne> arguments;
  for (const nb::handle value : bound.values) {
    const Slot slot{bound.name, bound.parameters[arguments.size()].name};
    detail::ListOrOne& argument = arguments.emplace_back(detail::ListOrOne{.is_list = is_list(value)});
    if (!argument.is_list) {
      if (!argument.nodes.emplace_back(try_operand(value, slot)) && !value.is_none())
        refuse_type(slot, value, "an array, a number, an Expr, or a list or tuple of those");
      continue;
    }
    for (const nb::handle item : value) argument.nodes.push_back(operand_from(item, {bound.name, "an item of a list"}));
  }
  perform(detail::build_list_call(kernel, arguments), bound.target);
}

nb::list in_order(const Kernel& kernel, const nb::tuple& positional, const nb::dict& named) {
  nb::list values;
  for (const nb::handle value : BoundArguments(kernel, positional, named).values) values.append(value);
  return values;
}

// By their places in the signature.
nb::dict missing_dtypes(const Kernel& kernel, const nb::tuple& positional, const nb::dict& named) {
  const BoundArguments bound(kernel, positional, named);
  nb::dict dtypes;
  for (const detail::MissingOutput& output :
       bound.missing_outputs({definition_of(kernel), bound.nodes(), detail::options_of(kernel)}))
    dtypes[nb::int_(output.parameter)] = nb::cast(std::string(name_of(output.dtype)));
  return dtypes;
}

void construct_kernel(Kernel* self, bool is_rowwise, const std::string& name, const std::string& signature,
                      const std::string& body, const std::string& preamble, bool fast_math,
                      const std::vector<std::filesystem::path>& include_dirs) {
  new (self) Kernel((is_rowwise ? rowwise : elementwise)(name, signature, body, {preamble, fast_math, include_dirs}));
}

Kernel with_sizes(Kernel kernel, const DimsLike& over, const DimsLike& along) {
  if (!over.is_none()) kernel = kernel.over(dims_from(over, {"over", "shape"}));
  if (!along.is_none()) kernel = kernel.along(dims_from(along, {"along", "dims"}));
  return kernel;
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Parameter>(module, "_Parameter")
      .def_ro("name", &Parameter::name)
      .def_ro("is_row", &Parameter::is_row)
      .def_ro("group", &Parameter::group)
      .def_prop_ro("is_elementwise", &Parameter::is_elementwise)
      .def_prop_ro("is_length", [](const Parameter& self) { return self.length_dim.has_value(); })
      .def_prop_ro("is_written", [](const Parameter& self) { return self.role != detail::Role::in; })
      .def_prop_ro("can_be_allocated",
                   [](const Parameter& self) { return self.role == detail::Role::out && !self.is_table; });
  const auto taking_arguments = [](const char* name, const char* result) {
    return detail::text(
        "def {}(self, positional: tuple[object, ...], named: collections.abc.Mapping[str, object], /) -> {}", name,
        result);
  };
  nb::class_<Kernel>(module, "_Kernel")
      .def("__init__", &construct_kernel, "is_rowwise"_a, "name"_a, "signature"_a, "body"_a, "preamble"_a,
           "fast_math"_a, "include_dirs"_a)
      .def("with_sizes", &with_sizes, "over"_a = nb::none(), "along"_a = nb::none())
      .def("call", &call_kernel, nb::sig(taking_arguments("call", "typing.Any").c_str()))
      .def("each", &call_each, nb::sig(taking_arguments("each", "None").c_str()))
      .def("in_order", &in_order, nb::sig(taking_arguments("in_order", "list[typing.Any]").c_str()))
      .def("missing_dtypes", &missing_dtypes, nb::sig(taking_arguments("missing_dtypes", "dict[int, str]").c_str()))
      .def("parameters", [](const Kernel& self) { return definition_of(self).analysis().signature.parameters; });
}

}  // namespace kiln::python

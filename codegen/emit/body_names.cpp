#include "codegen/emit/body_names.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <array>

#include "codegen/emit/template_library.h"
#include "codegen/graph/user_text.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

struct Definable {
  std::string_view name;
  std::string_view text;
};

constexpr auto constants = std::to_array<Definable>({
#define KILN_CONSTANT(name, value) {#name, #value},
#include "codegen/emit/constants.inc"
#undef KILN_CONSTANT
});

// What a bare name means, if it is no op or if CUDA's function is not simply the op on floats.
constexpr auto bare_meanings = std::to_array<Definable>({
    {"abs", "KILN_ON_MIXED_TYPES(abs, Widened)"},
    {"pow", "KILN_POW(pow, AsInCpp)"},
    {"min", "KILN_EXTREME(min)"},
    {"max", "KILN_EXTREME(max)"},
    {"round",
     R"(KILN_TWO_MEANINGS(round, "write ::round for halves away from zero, or kiln::round for halves to even"))"},
    {"remainder", R"(KILN_TWO_MEANINGS(remainder, "write ::remainder for IEEE's, or kiln::remainder for Python's %"))"},
    {"gelu_tanh", "KILN_ON_MIXED_TYPES(gelu_tanh, Floating)"},
    {"random_bits", "KILN_DRAW(random_bits)"},
    {"uniform", "KILN_DRAW(uniform)"},
    {"normal", "KILN_DRAW(normal)"},
    {"gumbel", "KILN_DRAW(gumbel)"},
    {"arg", "KILN_ON_MIXED_TYPES(arg, AsInCpp)"},
    {"norm", "KILN_ON_MIXED_TYPES(norm, AsInCpp)\nusing ::norm;"},
    {"polar", "KILN_ON_MIXED_TYPES(polar, AsInCpp)"},
    {"proj", "KILN_ON_MIXED_TYPES(proj, AsInCpp)"},
});

template <std::size_t Count>
std::string_view find_in(const std::array<Definable, Count>& table, std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Definable::name);
  return found != table.end() ? found->text : "";
}

const Op* op_named(std::string_view name) {
  const auto found = std::ranges::find(pointwise_ops(), name, &Op::name);
  return found != pointwise_ops().end() && name != "cast" ? &*found : nullptr;
}

bool is_cuda_function(std::string_view name) {
  constexpr std::string_view table = "templates/cpu/cuda_functions.h";
  return has_row(table, name) || (name.ends_with('f') && has_row(table, name.substr(0, name.size() - 1)));
}

std::string op_wrapper(const Op& op) {
  const std::string_view macro = op.typing == Typing::selected ? "KILN_SELECT_ON_MIXED_TYPES"
                                 : op.name == "pow"            ? "KILN_POW"
                                                               : "KILN_ON_MIXED_TYPES";
  const bool needs_floats = op.typing == Typing::floating || (op.kinds & kinds::integer) == 0;
  return text("{}({}, {})", macro, op.name,
              op.typing == Typing::logical ? "Logical"
              : needs_floats               ? "Floating"
                                           : "Common");
}

// Empty for a name that is not kiln's to define.
std::string bare_wrapper(std::string_view name) {
  if (const std::string_view meaning = find_in(bare_meanings, name); !meaning.empty()) return std::string(meaning);
  const Op* op = op_named(name);
  if (op == nullptr) return "";
  return is_cuda_function(name) ? text("KILN_ON_MIXED_TYPES({}, AsInCpp)", name) : op_wrapper(*op);
}

// Whether the function at `name` has a parameter of a class type, and so can't be meant to replace one on numbers.
bool takes_a_class(const UserText& preamble, std::size_t name, const std::set<std::string_view>& classes) {
  for (std::size_t i = name + 2; i < preamble.partner(name + 1); ++i) {
    const llvm::StringRef stem = llvm::StringRef(preamble.at(i)).rtrim("1234");
    const bool is_vector =
        stem.size() + 1 == preamble.at(i).size() && preamble.is_any(i - 1, {"(", ",", "const"}) && stem.size() >= 3;
    if (is_vector || classes.contains(preamble.at(i))) return true;
  }
  return false;
}

std::set<std::string_view> classes_of(const UserText& preamble) {
  std::set<std::string_view> classes{"complex", "c64", "c128"};
  for (std::size_t i = 0; i < preamble.size(); ++i) {
    const bool is_defined = preamble.is_any(i - 1, {"struct", "class", "union"}) && preamble.is_any(i + 1, {"{", ":"});
    const bool is_typedef = preamble.at(i - 1) == "}" && preamble.is_name(i) && preamble.at(i + 1) == ";";
    if (is_defined || is_typedef) classes.insert(preamble.at(i));
  }
  return classes;
}

}  // namespace

void BodyNames::add(const KernelText& kernel) {
  std::set<std::string_view> mentioned, declared;
  for (const std::string* code : {&kernel.body, &kernel.options.preamble}) {
    const std::vector<Token> tokens = tokenize(*code);
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const std::string_view name = tokens[i].text;
      mentioned.insert(name);
      if (i + 1 < tokens.size() && tokens[i + 1].text == "=") declared.insert(name);
      const Op* op = i >= 2 && tokens[i - 1].text == "::" && tokens[i - 2].text == "kiln" ? op_named(name) : nullptr;
      if (op != nullptr) qualified.insert(op_wrapper(*op) + "\n");
    }
  }
  for (const std::string_view name : mentioned) {
    if (const std::string wrapper = bare_wrapper(name); !wrapper.empty()) bare.insert(wrapper + "\n");
    if (const std::string_view value = find_in(detail::constants, name); !value.empty() && !declared.contains(name))
      constants.insert(detail::text("#ifndef {0}\n#define {0} ({1})\n#endif\n", name, value));
  }
}

std::string BodyNames::text() const {
  const auto in_namespace = [](std::string_view name, const std::set<std::string>& lines) {
    if (lines.empty()) return std::string();
    return detail::text("namespace {0} {{\n{1}}}  // namespace {0}\n", name, joined({lines.begin(), lines.end()}, ""));
  };
  return joined({constants.begin(), constants.end()}, "") + in_namespace("kiln::device", bare) +
         in_namespace("kiln", qualified);
}

std::string overloaded_names(const KernelText& kernel) {
  const UserText preamble(kernel.name, "preamble", kernel.options.preamble);
  const std::set<std::string_view> classes = classes_of(preamble);
  std::set<std::string_view> overloaded, replaced;
  for (const std::size_t i : preamble.functions()) {
    const std::string_view name = preamble.at(i);
    // A helper on numbers that shares only an op's name, as `clamp` may, means something else by it.
    const bool is_cudas_too =
        name == "min" || name == "max" || name == "abs" ||
        (op_named(name) != nullptr && is_cuda_function(name) && name != "round" && name != "remainder");
    (is_cudas_too || takes_a_class(preamble, i, classes) ? overloaded : replaced).insert(name);
  }
  std::string lines;
  for (const std::string_view name : overloaded) {
    if (replaced.contains(name)) continue;
    if (!bare_wrapper(name).empty()) {
      lines += text("using device::{};\n", name);
    } else if (is_cuda_function(name)) {
      lines += text("using ::{};\n", name);
    }
  }
  return lines;
}

}  // namespace kiln::detail

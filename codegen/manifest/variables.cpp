#include "codegen/manifest/variables.h"

#include <llvm/ADT/StringExtras.h>

#include "codegen/graph/call.h"
#include "codegen/manifest/fields.h"
#include "core/dtypes.h"

namespace kiln::detail {
namespace {

using namespace fields;

constexpr std::string_view wanted_values = R"(a list of dtypes or sizes, or a rising range of sizes such as "1..8192")";

const Json& variables_of(const Json& line) {
  static const Json& no_variables = *new Json(Json::object());
  const Json* variables = find(line, "for");
  if (variables == nullptr) return no_variables;
  if (!variables->is_object()) refuse_type("for", R"(an object such as {"T": ["f16", "f32"]})", *variables);
  if (variables->size() > max_operands) fail<ValueError>("\"for\" has more than {} variables", max_operands);
  return *variables;
}

void check_size_name(const std::string& name) {
  const auto is_part = [](char c) { return (llvm::isAlnum(c) || c == '_') && c != 'x'; };
  if (name.empty() || llvm::isDigit(name[0]) || !std::ranges::all_of(name, is_part))
    fail<ValueError>("{} can't stand for a size: take a name such as N, with no x in it", in_quotes(name));
}

SizeRange parse_range(const std::string& name, const Json& value) {
  const auto [first, last] = llvm::StringRef(string_of(value, name)).split("..");
  SizeRange sizes;
  if (first.trim().getAsInteger(10, sizes.first) || last.trim().getAsInteger(10, sizes.last) || sizes.first < 0 ||
      sizes.last < sizes.first)
    refuse_type(name, wanted_values, value);
  check_size_name(name);
  return sizes;
}

Variables with_value(Variables choice, const std::string& name, const Json& value, bool is_size) {
  if (is_size) {
    check_size_name(name);
    choice.sizes[name] = integer_of(value, name);
    return choice;
  }
  const std::string& word = string_of(value, name);
  if (llvm::isDigit(word[0])) {
    fail<ValueError>(R"({} has {} in its list: write sizes as [1, 8], and a range as "1..8", with no brackets)",
                     in_quotes(name), in_quotes(word));
  }
  choice.dtypes[name] = name_of(parse_dtype(word));
  return choice;
}

// X parts the sizes of a shape, as x does.
bool is_meant_as_variable(llvm::StringRef item) {
  return item.contains("..") || std::ranges::any_of(item, [](char c) { return llvm::isAlpha(c) && c != 'X'; });
}

}  // namespace

std::optional<std::int64_t> Variables::use_size(const std::string& name) {
  const auto size = sizes.find(name);
  if (size == sizes.end()) return std::nullopt;
  used_sizes.insert(name);
  return size->second;
}

std::string Variables::put_into(std::string_view operand) {
  std::size_t end = std::min(operand.find(':'), operand.size());
  const std::string head = llvm::StringRef(operand.substr(0, end)).trim().str();
  const auto dtype = dtypes.find(head);
  if (sizes.contains(head)) fail<ValueError>("{} stands for a size, so it is no operand or dtype", in_quotes(head));
  std::string result = dtype != dtypes.end() ? dtype->second : std::string(operand.substr(0, end));
  while (end < operand.size()) {
    result += operand[end];
    const std::size_t start = end + 1;
    end = std::min(operand.find_first_of(":x,", start), operand.size());
    const llvm::StringRef item = operand.substr(start, end - start);
    const std::optional<std::int64_t> size = use_size(item.trim().str());
    if (!size && is_meant_as_variable(item)) {
      fail<ValueError>(R"(operand {}: {} is neither an integer nor the name of a size, as N is in "for": {})",
                       in_quotes(operand), in_quotes(item), R"({"N": "1..8192"})");
    }
    result += size ? std::to_string(*size) : item.str();
  }
  return result;
}

void Variables::require_sizes_used() const {
  for (const auto& [name, size] : sizes) {
    if (!used_sizes.contains(name))
      fail<ValueError>("\"for\" gives sizes to {}, which the line never uses", in_quotes(name));
  }
}

std::map<std::string, SizeRange> size_ranges(const Json& line) {
  // Each multiplies the calls that are planned by a thousand.
  constexpr std::size_t most_ranges = 2;
  std::map<std::string, SizeRange> ranges;
  for (const auto& [name, value] : variables_of(line).items()) {
    if (value.is_string()) ranges[name] = parse_range(name, value);
  }
  if (ranges.size() > most_ranges) fail<ValueError>("\"for\" has more than {} ranges of sizes", most_ranges);
  return ranges;
}

std::vector<Variables> choices_of(const Json& line, std::map<std::string, std::int64_t> sizes) {
  constexpr std::size_t most_choices = 10'000;
  for (const auto& [name, range] : size_ranges(line)) sizes.try_emplace(name, range.last);
  std::vector<Variables> choices{{.sizes = std::move(sizes)}};
  for (const auto& [variable, values] : variables_of(line).items()) {
    if (values.is_string()) continue;
    if (!values.is_array()) refuse_type(variable, wanted_values, values);
    if (values.empty() || choices.size() * values.size() > most_choices)
      fail<ValueError>("\"for\" must give from 1 to {} calls", most_choices);
    std::vector<Variables> longer;
    for (const Variables& choice : choices) {
      for (const Json& value : values) longer.push_back(with_value(choice, variable, value, values[0].is_number()));
    }
    choices = std::move(longer);
  }
  return choices;
}

}  // namespace kiln::detail

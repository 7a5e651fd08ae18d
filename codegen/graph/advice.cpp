#include "codegen/graph/advice.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/text.h"

namespace kiln::detail {
namespace {

struct Cure {
  std::string_view word;
  std::string_view advice;
};

// For a word that the compiler complains of.
constexpr auto cures = std::to_array<Cure>({
    {"i", "For CuPy's i, write flat_index(); coord(d) is the place along one dimension."},
    {"_ind", "For _ind.get()[d], write coord(d). For _ind.size(), multiply size(d) over the dimensions."},
    {"continue", "A body is no loop: write return to go on to the next element."},
    {"std", "A kernel has no standard library: write sqrt or max, without std::."},
    {"thrust", "Leave out thrust::. complex<T> and its functions are there without it."},
    {"half", "A body computes in float: write float, and cast<f16>(v) to round."},
    {"__half", "A body computes in float: write float, and cast<f16>(v) to round."},
    {"__half2float", "A body computes in float, so its inputs are floats already."},
    {"numeric_limits", "A kernel has no standard library: write FLT_MAX, INT_MAX or INFINITY."},
    {"rand", "In a body, write uniform(seed, offset)."},
    {"randn", "In a body, write normal(seed, offset)."},
    {"cutoff", "Write cutoff(value, weight, total). With a weight of 1, the total is a count."},
    {"row_at", "Write row_at(value, column), with an integer column."},
    {"atomicAdd", "Write atomic_add(table(i), v), with the table right of \"->\"."},
    {"atomicMax", "Write atomic_max(table(i), v), with the table right of \"->\"."},
    {"atomicMin", "Write atomic_min(table(i), v), with the table right of \"->\"."},
    {"atomicExch", "Write atomic_exchange(table(i), v), with the table right of \"->\"."},
    {"atomicCAS", "Write atomic_cas(table(i), expected, desired), with the table right of \"->\"."},
});

bool mentions(std::string_view error, std::string_view word) {
  // Quotes may be typographic, so only what surrounds the word is looked at.
  const auto is_part = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
  };
  for (std::size_t at = error.find(word); at != std::string_view::npos; at = error.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !is_part(error[at - 1])) && (end == error.size() || !is_part(error[end]))) return true;
  }
  return false;
}

std::string advice_on_parameter(const Parameter& parameter, bool is_written, std::string_view after) {
  const std::string& name = parameter.name;
  if (parameter.is_table && after == "[")
    return text("Write {0}(i, j) for {0}[k], with an index for each dimension of the tensor.", name);
  if (!parameter.is_table && (after == "[" || after == "(" || after == "."))
    return text("{0} is one element. For the whole tensor, declare it as {0}[] and write {0}(i, j).", name);
  if (parameter.is_table && after != "(" && after != ".")
    return text("{0} is a table. Write {0}(i, j) for an element.", name);
  if (parameter.is_table && parameter.role == Role::in && is_written)
    return text("{} is an input, so it is only read. To write it, declare it right of \"->\".", name);
  return "";
}

}  // namespace

std::string advice_for(const Definition& kernel, std::string_view code, std::string_view error) {
  const std::vector<Token> tokens = tokenize(code);
  const std::vector<Parameter>& parameters = kernel.analysis().signature.parameters;
  std::set<std::string> lines;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view word = tokens[i].text;
    const std::string_view after = i + 1 < tokens.size() ? tokens[i + 1].text : "";
    const auto parameter = std::ranges::find(parameters, word, &Parameter::name);
    if (parameter != parameters.end()) {
      const bool is_target = i >= 2 && tokens[i - 2].text.starts_with("atomic_");
      const bool is_assigned = i == 0 && std::ranges::count(tokens, "=", &Token::text) > 0;
      const bool has_member = after == "." && i + 2 < tokens.size() && tokens[i + 2].text != "size";
      if (!has_member) lines.insert(advice_on_parameter(*parameter, is_target || is_assigned, after));
    } else if (is_reduction_name(word) && (after == "(" || after == "<") && mentions(error, word) &&
               (!kernel.text().is_rowwise || std::ranges::count(cures, word, &Cure::word) == 0)) {
      lines.insert(kernel.text().is_rowwise
                       ? text("The reduction {0} takes no dimension, which along() gives. It must stand in the body "
                              "itself, and not in a helper or macro. If one of "
                              "yours has its name, write kiln::{0}.",
                              word)
                       : text("{} reduces over a row, so define the kernel with rowwise, not elementwise.", word));
    } else if (word == "return" && after != ";") {
      lines.emplace("A body returns nothing: assign to its output.");
    } else if (error.find(text("{} takes two values", word)) != std::string_view::npos) {
      lines.insert(text("The reduction over a row is a{}.", word));
    } else if (const std::string_view type = cpp_spelling(word); !type.empty()) {
      lines.insert(text("Write {} for {}.", type, word));
    } else if (const auto* cure = std::ranges::find(cures, word, &Cure::word); cure != cures.end()) {
      if (after == "::" || word.starts_with("atomic") || mentions(error, word)) lines.emplace(cure->advice);
    }
  }
  lines.erase("");
  return lines.empty() ? "" : joined({lines.begin(), lines.end()}, "\n") + "\n";
}

}  // namespace kiln::detail

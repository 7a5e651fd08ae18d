#include "codegen/graph/op.h"

#include <algorithm>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

std::uint8_t place_among(std::span<const std::string_view> words, std::string_view word, std::string_view what) {
  const auto found = std::ranges::find(words, normalized(word));
  if (found == words.end()) {
    fail<ValueError>("{} is {}, which is not one of: {}", what, in_quotes(word), joined({words.begin(), words.end()}));
  }
  return static_cast<std::uint8_t>(found - words.begin());
}

}  // namespace

std::size_t Op::arity() const {
  return static_cast<std::size_t>(std::ranges::find(parameters, "") - parameters.begin());
}

std::uint8_t Op::choose(std::string_view word) const {
  const std::span<const std::string_view> words(choices.begin(), std::ranges::find(choices, ""));
  const auto exact = std::ranges::find(words, word);
  return exact != words.end() ? static_cast<std::uint8_t>(exact - words.begin())
                              : place_among(words, word, text("{}: {}", name, choice_key));
}

const std::vector<const Op*>& all_ops() {
  static const auto& ops = *[] {
    auto* list = new std::vector<const Op*>;
    for (const std::span<const Op> table :
         {pointwise_ops(), assign_ops(), index_ops(), row_ops(), shape_ops(), selection_ops()}) {
      for (const Op& op : table) list->push_back(&op);
    }
    return list;
  }();
  return ops;
}

const Op& find_op(std::string_view name) {
  const auto found = std::ranges::find(all_ops(), name, &Op::name);
  if (found != all_ops().end()) return **found;
  std::vector<std::string_view> names;
  for (const Op* op : all_ops()) names.push_back(op->name);
  fail<ValueError>("{} is not an op{}", in_quotes(name), suggestion(name, names));
}

std::string_view bounds_name(Bounds bounds) {
  const auto code = static_cast<std::size_t>(bounds);
  if (code >= bounds_names.size()) fail<ValueError>("{} is not a bounds mode", code);
  return bounds_names[code];
}

Bounds parse_bounds(std::string_view name) { return static_cast<Bounds>(place_among(bounds_names, name, "bounds")); }

}  // namespace kiln::detail

// The `for` of a manifest line: variables for dtypes, and for ranges of sizes.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/inspect.h"

namespace kiln::detail {

// One value for each.
struct Variables {
  std::map<std::string, std::string> dtypes;
  std::map<std::string, std::int64_t> sizes;
  std::set<std::string> used_sizes;

  [[nodiscard]] std::optional<std::int64_t> use_size(const std::string& name);
  // The text of an operand or a dtype, with no variable left. Throws ValueError for an unknown size.
  [[nodiscard]] std::string put_into(std::string_view operand);
  // A range that a line never names would cover one size and seem to cover all, so it is a ValueError.
  void require_sizes_used() const;
};

// Both throw a kiln::Error.
std::map<std::string, SizeRange> size_ranges(const nlohmann::json& line);
// Each choice from the lists, with those sizes for the ranges. A range that has none takes its last.
std::vector<Variables> choices_of(const nlohmann::json& line, std::map<std::string, std::int64_t> sizes);

}  // namespace kiln::detail

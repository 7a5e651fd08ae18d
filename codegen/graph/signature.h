// The signature of a user's kernel: "T x, float scale = 1 -> inout T y".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/bounds.h"
#include "kiln/dtype.h"

namespace kiln::detail {

enum class Role : std::uint8_t { in, out, inout };

struct Parameter {
  std::string name;
  Role role = Role::in;
  std::optional<DType> type;  // If not, `variable` is its place in Signature::variables.
  std::size_t variable = 0;
  bool is_table = false;
  bool is_row = false;
  int group = 0;                  // Of a row parameter that has a value for each group of so many columns.
  std::optional<int> length_dim;  // Of a length: the dimension that it limits.
  bool is_constant = false;
  std::optional<Bounds> bounds;
  std::optional<std::string> fallback;  // The C++ constant of an optional parameter.

  [[nodiscard]] bool is_elementwise() const { return !is_table && !is_row && !length_dim; }
};

struct Signature {
  std::vector<Parameter> parameters;
  std::vector<std::string> variables;
};

// "double" for "float64", or nothing for a name that is none of NumPy's types.
std::string_view cpp_spelling(std::string_view numpy_type);

inline constexpr std::string_view group_rule = "n is a power of two from 2 to 1024, written as a number";
std::optional<int> group_size(std::string_view token);

// Throws CompileError, or ValueError for too many parameters.
Signature parse_signature(std::string_view kernel, std::string_view text);

}  // namespace kiln::detail

// From a manifest's lines to calls. It knows ops only through their tables. docs/manifests.md gives the format.
#pragma once

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/graph/node.h"
#include "codegen/manifest/operand_text.h"

namespace kiln::detail {

inline constexpr int manifest_version = 1;

struct TensorRequest {
  OperandLayout layout;
  std::string buffer;          // Tensors with the same name here share memory. Empty for a buffer of its own.
  const nlohmann::json* json;  // The operand as it was written; null for an `out` that was left out.
  bool is_out = false;         // It is the line's `out`.
};

struct ReaderOptions {
  // By default, tensors have no memory.
  std::function<Tensor(const TensorRequest&)> make_tensor = {};
  // Keys that are the caller's own business, in a line or an operand.
  std::vector<std::string_view> other_keys = {};
  // For the ranges of `for`. By default, each has its last.
  std::map<std::string, std::int64_t> sizes = {};
};

// The roots of the calls that a line describes: one, or one for each choice of dtypes. Throws a kiln::Error.
std::vector<NodePtr> read_calls(const nlohmann::json& line, const ReaderOptions& options = {});

// Throws ValueError for text that is too long or is no JSON.
nlohmann::json parse_line(std::string_view line);

// A JSON number, true or false, "nan", "inf", "-inf", or [real, imaginary].
std::optional<Number> read_number(const nlohmann::json& value);

struct ManifestLine {
  std::size_t number;  // From 1.
  std::string_view text;
};

// The lines that are not blank, without a byte-order mark. Throws ValueError for a file that is not UTF-8.
std::vector<ManifestLine> split_manifest(std::string_view contents);

}  // namespace kiln::detail

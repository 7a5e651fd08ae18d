// Marks the few places in a body that generated code must know of. A mark in the wrong place fails to compile, and
// the kernel itself checks how reductions are used, so no result rests on this reading of the text.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "codegen/graph/signature.h"
#include "codegen/graph/user_text.h"

namespace kiln::detail {

struct MarkedReduction {
  std::string name;
  int line;
  std::size_t start, end;   // The tokens of its name and its closing parenthesis.
  bool starts_pass = true;  // If not, it shares that of the one before.
  int group = 0;            // If it covers only so many columns.

  // Whether each element has a result of its own.
  [[nodiscard]] bool is_scan() const { return name == "cumsum" || group > 0; }
};

struct MarkedBody {
  std::string text;                         // Every token is still on its line.
  std::vector<MarkedReduction> reductions;  // In the order of their ends.
  std::set<std::string> draws;              // The random functions that it calls, and the preamble leaves to it.

  [[nodiscard]] int count(std::string_view reduction) const {
    return static_cast<int>(std::ranges::count(reductions, reduction, &MarkedReduction::name));
  }
};

bool is_reduction_name(std::string_view name);
bool is_draw_name(std::string_view name);

// Throws CompileError for too many reductions.
MarkedBody mark_body(const UserText& body, const UserText& preamble, const Signature& signature, bool is_rowwise);

}  // namespace kiln::detail

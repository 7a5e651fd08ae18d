// Declares the names that a user's text mentions, and no others: compile time follows the length of the source.
#pragma once

#include <set>
#include <string>

#include "codegen/graph/definition.h"

namespace kiln::detail {

struct BodyNames {
  std::set<std::string> constants;
  std::set<std::string> bare;       // In kiln::device. A name that CUDA has too means what it does in C++.
  std::set<std::string> qualified;  // In kiln, where such a name is kiln's op.

  void add(const KernelText& kernel);
  [[nodiscard]] std::string text() const;
};

// To go before the preamble, so that its functions overload the built-in ones of their names.
std::string overloaded_names(const KernelText& kernel);

}  // namespace kiln::detail

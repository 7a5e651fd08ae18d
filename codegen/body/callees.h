// What a use of a kernel's own functions, lambdas and macros can do to the body's variables.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "codegen/body/syntax.h"

namespace kiln::detail {

struct Callee {
  std::uint64_t written_arguments = 0;  // Bit i: it may write through argument i.
  std::vector<std::string_view> names;  // Those in a macro's text, but for its parameters.
};

std::map<std::string_view, Callee> find_callees(const Preprocessed& preamble, const Preprocessed& body);

bool is_assignment(std::string_view token);

}  // namespace kiln::detail

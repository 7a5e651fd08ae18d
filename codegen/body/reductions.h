// Finds the reductions of a row body, makes sure that every element reaches each of them once, and numbers them.
#pragma once

#include <string>
#include <vector>

#include "codegen/body/syntax.h"
#include "codegen/call/signature.h"

namespace kiln::detail {

struct Reduction {
  std::size_t begin;  // Its name, or the "kiln" before that.
  std::size_t open;   // Its parenthesis.
  std::size_t statement_end;
};

// In the order of their closing parentheses. Throws CompileError.
std::vector<Reduction> find_reductions(const BodySyntax& syntax, std::string_view preamble, const Signature& signature);

// The body with the macros of templates/rows/pass.h in it. Every token stays on its line.
std::string number_reductions(const BodySyntax& syntax, const std::vector<Reduction>& reductions);

}  // namespace kiln::detail

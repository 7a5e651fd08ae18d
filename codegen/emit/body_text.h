// A user's body as source, in the struct that computes one element.
#pragma once

#include <string>
#include <string_view>

#include "codegen/emit/spec.h"

namespace kiln::detail {

// A line that the emitter replaces with a #line directive, to get back from a user's text.
inline constexpr std::string_view resume_marker = "#line kiln_resume\n";

// The compiler's messages then give that name, and lines within the user's text.
std::string quoted_block(std::string_view file, std::string_view code);

// Defines `struct Body`, whose members are the launch's numbers and tables.
std::string body_text(const KernelSpec& spec);

}  // namespace kiln::detail

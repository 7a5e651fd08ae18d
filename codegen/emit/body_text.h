// The part of a kernel's source that computes one element.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "codegen/plan/spec.h"

namespace kiln::detail {

// The device types that hold a dtype in memory, and in a body.
std::string_view stored_type(DType dtype);
std::string_view value_type(DType dtype);

// How many of the operands the body sees. The rest belong to the index.
std::size_t body_operands(const KernelSpec& spec);

// A line that the emitter replaces with a #line directive, to get back from a user's text.
inline constexpr std::string_view resume_marker = "#line kiln_resume\n";

// Defines `struct Body`, whose members are the launch's numbers and tables.
std::string body_text(const KernelSpec& spec);

// Adds a line for each op that a user's text names, which makes it callable on mixed types.
void add_op_wrappers(const KernelSpec& spec, std::set<std::string>& wrappers);

}  // namespace kiln::detail

// The part of a kernel's source that computes one element.
#pragma once

#include <string>
#include <string_view>

#include "codegen/plan/spec.h"

namespace kiln::detail {

// The device types that hold a dtype in memory, and in a body.
std::string_view stored_type(DType dtype);
std::string_view value_type(DType dtype);

// The type in which the body has an operand.
std::string operand_value_type(const KernelSpec& spec, std::size_t i);

// How many of the operands the body sees. The rest belong to the index.
std::size_t body_operands(const KernelSpec& spec);

// A line that the emitter replaces with a #line directive, to get back from a user's text.
inline constexpr std::string_view resume_marker = "#line kiln_resume\n";

// Defines `struct Body`, whose members are the launch's numbers and tables.
std::string body_text(const KernelSpec& spec);

}  // namespace kiln::detail

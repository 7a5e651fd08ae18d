// A program's instructions as source, in the struct that computes one element.
#pragma once

#include <string>

#include "codegen/emit/spec.h"

namespace kiln::detail {

std::string members_text(const std::vector<ArgumentMember>& members);

std::string operand_name(const KernelSpec& spec, std::size_t i);
std::string store_name(const KernelSpec& spec, std::size_t store);
std::string value_name(const KernelSpec& spec, ValueId id);
// The type that the body sees.
std::string operand_value_type(const KernelSpec& spec, std::size_t i);
std::string table_layout(const KernelSpec& spec, std::size_t table, std::size_t rank);

// The struct Body, whose call runs the instructions and then those statements.
std::string body_struct(const KernelSpec& spec, const std::string& last_statements);
// The struct State of a kernel with tables, given its further members and what ends a chunk.
std::string state_struct(const KernelSpec& spec, const std::string& members = "", const std::string& statements = "");

// Both, for a program with no user's body.
std::string program_text(const KernelSpec& spec);

}  // namespace kiln::detail

// From specs to source text. The text is short glue: the loops are in templates/.
#pragma once

#include <span>
#include <string>

#include "codegen/emit/spec.h"

namespace kiln::detail {

// The kernel's symbol, which profilers show: "kiln_lerp_vector_1a2b3c4d5e6f".
std::string entry_name(const KernelSpec& spec);

enum class Library : std::uint8_t { included, left_out };

// One file with all of these kernels. With the library, it compiles for any architecture, and for the cpu device.
std::string emit_source(std::span<const KernelSpec* const> specs, Library library = Library::included);
std::string emit_source(const KernelSpec& spec);

// What a host compiler must read before that source.
std::string cpu_prelude(std::string_view source);

}  // namespace kiln::detail

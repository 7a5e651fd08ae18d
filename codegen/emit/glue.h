// The lines of a kernel's source that tie its body to the loops of its schedule.
#pragma once

#include <string>
#include <string_view>

#include "codegen/emit/spec.h"

namespace kiln::detail {

struct Glue {
  std::string_view header;  // Of the loops.
  std::string schedule;     // The type that holds the schedule's constants.
  std::string statement;
  std::string attributes = {};  // Of the kernel, beside its launch bounds.
  int blocks_at_once = 0;       // That must fit on one SM.
  // The compiler reads a parameter again after each store, and repeats all that follows from it, such as a row's
  // division by its length. So such a kernel works on a copy.
  bool stores_in_steps = false;
};

Glue glue_for(const KernelSpec& spec);

// Defines the types that the statement names, beside Schedule.
std::string operand_types(const KernelSpec& spec);

// The expression for that grid, within the lengths in those arguments.
std::string limited_grid(const KernelSpec& spec, std::string_view grid, std::string_view arguments);

}  // namespace kiln::detail

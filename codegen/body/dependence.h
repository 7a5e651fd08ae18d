// Which parameters each of a body's outputs depends on other than through a reduction.
//
// It follows assignments, conditions, references and the arguments of calls by name. It can't see what a lambda or a
// macro writes to a variable that it is not handed.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/body/reductions.h"

namespace kiln::detail {

// Bit i stands for parameter i.
using ParameterSet = std::uint64_t;

// By parameter: the elementwise inputs and inouts that its last value may come from.
std::vector<ParameterSet> find_element_sources(const BodySyntax& syntax, const std::vector<Reduction>& reductions,
                                               std::string_view preamble, const Signature& signature);

}  // namespace kiln::detail

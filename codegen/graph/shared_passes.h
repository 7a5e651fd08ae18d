// Finds the reductions of a row body that need nothing from the ones before them, and so can share their pass.
#pragma once

#include <span>

#include "codegen/graph/body_marks.h"

namespace kiln::detail {

// Clears starts_pass wherever the text proves that it can.
void share_passes(const UserText& body, const UserText& preamble, const Signature& signature,
                  std::span<MarkedReduction> reductions);

}  // namespace kiln::detail

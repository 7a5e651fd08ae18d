// A tensor as text.
#pragma once

#include <string>
#include <string_view>

#include "kiln/context.h"

namespace kiln::detail {

// As in: NAME([1, 2], f32[2], cpu). It reads the values that it shows through that context.
std::string tensor_text(std::string_view name, const Tensor& tensor, const Context& context);
// For one that has no memory.
std::string tensor_text(std::string_view name, const Tensor& tensor);

}  // namespace kiln::detail

#pragma once

#include "runtime/backend.h"

namespace kiln::detail {

Backend& cpu_backend();

}  // namespace kiln::detail

#include "runtime/backend.h"

#include "codegen/graph/definition.h"

namespace kiln::detail {

bool CompileRequest::is_raw() const { return kernel != nullptr && kernel->text().is_raw; }

std::span<const std::filesystem::path> CompileRequest::include_dirs() const {
  if (kernel == nullptr) return {};
  return kernel->text().options.include_dirs;
}

}  // namespace kiln::detail

// NVRTC, opened on the first compile.
#pragma once

#include <string>

#include "runtime/backend.h"

namespace kiln::detail {

inline constexpr int oldest_nvrtc_major = 12;

inline std::string cuda_flavor(int major) { return "cu" + std::to_string(major); }

class NvrtcCompiler : public Compiler {
 public:
  // For reading only: a driver refuses PTX that is newer than itself.
  [[nodiscard]] virtual std::string compile_to_ptx(const CompileRequest& request) const = 0;
  [[nodiscard]] virtual std::string path() const = 0;
};

// Throws CompileError if compiling is off, or if there is no NVRTC that the driver can run.
const NvrtcCompiler& nvrtc_compiler();

}  // namespace kiln::detail

// A call of a raw kernel, checked against the parameters that its binary lists.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include "kiln/raw.h"
#include "runtime/backend.h"

namespace kiln::detail {

struct RawInterface {
  struct Parameter {
    std::size_t bytes;
    bool is_pointer, may_write;
    RawArgument::Kind kind;
  };

  // Throws BinaryRefused.
  RawInterface(std::string_view binary, std::size_t most_shared_bytes);

  std::vector<Parameter> parameters;
  std::size_t most_shared_bytes;
};

struct RawCall {
  const RawLaunch& launch;
  std::span<const RawArgument> arguments;
};

// The call and the kernel must outlive it.
class BoundRawCall {
 public:
  // Throws TypeError or ValueError.
  BoundRawCall(std::string_view name, const RawCall& call, const LoadedKernel& kernel);

  // Nothing for an empty grid.
  void queue(Launcher& launcher);

 private:
  KernelLaunch launch_;
  llvm::SmallVector<void*, 16> addresses_, arguments_;
  llvm::SmallVector<std::size_t, 16> sizes_;
};

}  // namespace kiln::detail

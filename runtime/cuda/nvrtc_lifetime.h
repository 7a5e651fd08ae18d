// Keeps compiles away from an NVRTC that exit() has destroyed, since it would crash.
#pragma once

namespace kiln::detail {

// While one of these lives, exit() waits before it runs NVRTC's destructors.
class UsingNvrtc {
 public:
  // Throws CompileError if they have run, as they may have in a static destructor.
  UsingNvrtc();
  UsingNvrtc(const UsingNvrtc&) = delete;
  UsingNvrtc& operator=(const UsingNvrtc&) = delete;
  ~UsingNvrtc();
};

}  // namespace kiln::detail

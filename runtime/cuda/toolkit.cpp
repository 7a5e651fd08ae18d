#include "runtime/cuda/toolkit.h"

#include <cstdlib>

namespace kiln::detail {

namespace fs = std::filesystem;

std::vector<fs::path> toolkit_roots() {
  std::vector<fs::path> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') roots.emplace_back(root);
  }
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

std::vector<fs::path> toolkit_headers(const fs::path& nvrtc) {
  std::vector<fs::path> roots = toolkit_roots();
  const fs::path own = nvrtc.parent_path().parent_path();
  roots.insert(roots.begin(), {own, own.parent_path() / "cuda_runtime", own.parent_path() / "cuda_cccl"});
  std::vector<fs::path> folders;
  for (const fs::path& root : roots) {
    // Where NVRTC lies with the system's libraries, that would be the host's own headers.
    if (std::error_code ignored; fs::exists(root / "include/stdio.h", ignored)) continue;
    for (const char* folder : {"include", "include/cccl"}) {
      if (std::error_code ignored; fs::is_directory(root / folder, ignored)) folders.push_back(root / folder);
    }
  }
  return folders;
}

}  // namespace kiln::detail

// Where a CUDA toolkit may be.
#pragma once

#include <filesystem>
#include <vector>

namespace kiln::detail {

// The one that the environment names, and then the usual place.
std::vector<std::filesystem::path> toolkit_roots();

// The folders of headers that exist. Those beside that NVRTC come first, as a toolkit or NVIDIA's wheels lay them out.
std::vector<std::filesystem::path> toolkit_headers(const std::filesystem::path& nvrtc);

}  // namespace kiln::detail

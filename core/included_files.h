// What a user's source may include, so that a changed header makes another kernel.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace kiln::detail {

using Digest = std::array<std::uint64_t, 4>;

// Of every file that an #include names, whatever #if it stands under, and of what those include. The toolkit's are not
// looked for. It is all zeros if there is none.
Digest digest_of_headers(std::string_view source, std::span<const std::filesystem::path> include_dirs);

// What follows #include, or nothing for any other line.
std::string_view included_by(std::string_view line);

}  // namespace kiln::detail

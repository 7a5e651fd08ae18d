// The names of the files in a store. A file with any other name is someone else's, and is never touched.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::cache {

enum class FileRole : std::uint8_t {
  entry,      // NAME.kiln
  lock,       // NAME.kiln.lock
  temporary,  // NAME.kiln.RANDOM.tmp
  foreign,
};

bool is_entry_name(std::string_view name);

std::string entry_file_name(std::string_view name);
std::string lock_file_name(std::string_view name);
// A different one each time, also across the hosts that share a disk.
std::string temporary_file_name(std::string_view name);

FileRole role_of(std::string_view file_name);

// The NAME in one of the store's own file names.
std::string_view entry_name_of(std::string_view file_name);

}  // namespace kiln::cache

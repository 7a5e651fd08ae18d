// The bytes of an entry on disk. Integers are little-endian.
//
//   offset 0  magic "KILNENTR"         16  format version, 4 bytes    24  size of the metadata, 8 bytes
//          8  checksum of the rest     20  size of the name, 4 bytes  32  size of the payload, 8 bytes
//         40  name, metadata, payload
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "cache/disk_store.h"

namespace kiln::cache {

inline constexpr std::size_t entry_header_bytes = 40;
// Far above any kernel. It bounds what a damaged file can make a reader allocate.
inline constexpr std::uint64_t max_entry_bytes = std::uint64_t{256} << 20;

std::string encode_entry(std::string_view name, const Entry& entry);

// Judges a file by its start and size, before the rest is read. Throws std::runtime_error, which says what is wrong.
void check_entry_header(std::string_view start, std::uint64_t file_bytes);

// Throws likewise, also for an entry that was written under another name.
Entry decode_entry(std::string_view name, std::string_view bytes);

}  // namespace kiln::cache

#include "cache/entry_format.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/xxhash.h>

#include <stdexcept>

namespace kiln::cache {
namespace {

constexpr std::string_view magic = "KILNENTR";
constexpr std::uint64_t format_version = 1;

struct Field {
  std::size_t offset;
  std::size_t bytes;
};
constexpr Field checksum_field{8, 8};
constexpr Field version_field{16, 4};
constexpr Field name_size_field{20, 4};
constexpr Field metadata_size_field{24, 8};
constexpr Field payload_size_field{32, 8};

void put(std::string& bytes, Field field, std::uint64_t value) {
  for (std::size_t i = 0; i < field.bytes; ++i) bytes[field.offset + i] = static_cast<char>(value >> (8 * i));
}

std::uint64_t get(std::string_view bytes, Field field) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < field.bytes; ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(bytes[field.offset + i])} << (8 * i);
  }
  return value;
}

std::uint64_t checksum(std::string_view bytes) {
  bytes.remove_prefix(checksum_field.offset + checksum_field.bytes);
  return llvm::xxHash64(llvm::StringRef(bytes.data(), bytes.size()));
}

}  // namespace

std::string encode_entry(std::string_view name, const Entry& entry) {
  std::string bytes(magic);
  bytes.resize(entry_header_bytes);
  put(bytes, version_field, format_version);
  put(bytes, name_size_field, name.size());
  put(bytes, metadata_size_field, entry.metadata.size());
  put(bytes, payload_size_field, entry.payload.size());
  bytes.append(name).append(entry.metadata).append(entry.payload);
  put(bytes, checksum_field, checksum(bytes));
  return bytes;
}

void check_entry_header(std::string_view start, std::uint64_t file_bytes) {
  if (file_bytes == 0) throw std::runtime_error("it is empty");
  if (!magic.starts_with(start.substr(0, magic.size()))) throw std::runtime_error("it is not a kiln entry");
  if (start.size() < entry_header_bytes) throw std::runtime_error("it is truncated within its header");
  if (const std::uint64_t version = get(start, version_field); version != format_version) {
    throw std::runtime_error("it has format version " + std::to_string(version) + ", and this kiln reads version " +
                             std::to_string(format_version));
  }

  std::uint64_t expected = entry_header_bytes;
  for (const Field field : {name_size_field, metadata_size_field, payload_size_field}) {
    const std::uint64_t size = get(start, field);
    if (size > max_entry_bytes - expected) throw std::runtime_error("its header gives an impossible size");
    expected += size;
  }
  if (file_bytes != expected) {
    throw std::runtime_error(std::string(file_bytes < expected ? "it is truncated: " : "it is too long: ") +
                             std::to_string(file_bytes) + " bytes instead of " + std::to_string(expected));
  }
}

Entry decode_entry(std::string_view name, std::string_view bytes) {
  check_entry_header(bytes, bytes.size());
  if (get(bytes, checksum_field) != checksum(bytes)) throw std::runtime_error("its checksum does not match");

  const std::size_t name_size = get(bytes, name_size_field);
  const std::size_t metadata_size = get(bytes, metadata_size_field);
  const std::string_view body = bytes.substr(entry_header_bytes);
  if (body.substr(0, name_size) != name) throw std::runtime_error("it was written under another name");
  return {std::string(body.substr(name_size, metadata_size)), std::string(body.substr(name_size + metadata_size))};
}

}  // namespace kiln::cache

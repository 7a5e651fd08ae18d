#include <llvm/Support/Endian.h>
#include <llvm/Support/xxhash.h>

#include <stdexcept>
#include <string>

#include "cache/entry_format.h"
#include "tests/fuzz/exercise.h"

namespace kiln::fuzzing {
namespace {

void read(const std::string& bytes) {
  try {
    const cache::Entry entry = cache::decode_entry("name", bytes);
    require(cache::encode_entry("name", entry) == bytes, "only what kiln would write is accepted");
  } catch (const std::runtime_error& error) {
    require(*error.what() != '\0', "an error has a message");
  }
}

}  // namespace
}  // namespace kiln::fuzzing

void kiln::fuzzing::fuzz(std::string_view input) {
  std::string bytes(input);
  read(bytes);
  // No mutation would find the checksum, and what lies behind it must hold without it.
  constexpr std::size_t checksum_at = 8, checked_from = 16;
  if (bytes.size() < checked_from) return;
  llvm::support::endian::write64le(&bytes[checksum_at], llvm::xxHash64(llvm::StringRef(bytes).substr(checked_from)));
  read(bytes);
}

#include "runtime/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <system_error>

#include "core/text.h"

namespace kiln::detail {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail_at(const std::filesystem::path& path, int error = errno) {
  throw std::system_error(error, std::generic_category(), path.string());
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail_at(path);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (const std::size_t bytes = std::fread(block.data(), 1, block.size(), file.get()))
    contents.append(block.data(), bytes);
  if (std::ferror(file.get()) != 0) fail_at(path);
  return contents;
}

void replace_file(const std::filesystem::path& path, std::string_view contents, std::filesystem::perms permissions) {
  const std::filesystem::path draft = text("{}.{:08x}.part", path, std::random_device()());
  File file(std::fopen(draft.c_str(), "wbxe"));
  if (!file) fail_at(path);
  std::error_code error;
  if (std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fclose(file.release()) != 0) {
    error.assign(errno, std::generic_category());
  }
  if (!error && permissions != std::filesystem::perms::unknown) std::filesystem::permissions(draft, permissions, error);
  if (!error) std::filesystem::rename(draft, path, error);
  if (!error) return;
  std::remove(draft.c_str());
  fail_at(path, error.value());
}

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = std::filesystem::temp_directory_path() / "kiln-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) fail_at(pattern);
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace kiln::detail

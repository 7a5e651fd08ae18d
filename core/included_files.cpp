#include "core/included_files.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/SHA256.h>

#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

class HeaderSearch {
 public:
  explicit HeaderSearch(std::span<const fs::path> include_dirs) : include_dirs_(include_dirs) {}

  Digest run(std::string_view source) {
    follow_includes(source, ".");
    // It grows meanwhile.
    for (std::size_t next = 0; next < files_.size();) {
      const fs::path file = files_[next++];
      std::ostringstream contents;
      contents << std::ifstream(file, std::ios::binary).rdbuf();
      hash_.update(file.filename().native() + ":" + std::to_string(contents.view().size()) + ":");
      hash_.update(llvm::StringRef(contents.view()));
      follow_includes(contents.view(), file.parent_path());
    }
    Digest digest{};
    if (!files_.empty()) std::memcpy(digest.data(), hash_.final().data(), sizeof digest);
    return digest;
  }

 private:
  void follow_includes(llvm::StringRef rest, const fs::path& own_folder) {
    rest.consume_front("\xef\xbb\xbf");
    for (llvm::StringRef line; !rest.empty();) {
      std::tie(line, rest) = rest.split('\n');
      const llvm::StringRef named = included_by(line);
      if (named.empty()) continue;
      const bool is_quoted = named.front() == '"';
      if (!is_quoted && named.front() != '<') {
        add_every_file();
        continue;
      }
      const fs::path name = named.drop_front().split(is_quoted ? '"' : '>').first.str();
      if (is_quoted || name.is_absolute()) add(own_folder / name);
      for (const fs::path& folder : include_dirs_) add(folder / name);
    }
  }

  // A macro may name any.
  void add_every_file() {
    if (std::exchange(has_every_file_, true)) return;
    for (const fs::path& folder : include_dirs_) {
      std::error_code error;
      std::set<fs::path> in_order;
      for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end; at.increment(error))
        in_order.insert(at->path());
      for (const fs::path& file : in_order) add(file);
    }
  }

  void add(const fs::path& file) {
    std::error_code ignored;
    if (fs::is_regular_file(file, ignored) && seen_.insert(fs::canonical(file, ignored)).second) files_.push_back(file);
  }

  std::span<const fs::path> include_dirs_;
  std::vector<fs::path> files_;
  std::set<fs::path> seen_;
  bool has_every_file_ = false;
  llvm::SHA256 hash_;
};

}  // namespace

std::string_view included_by(std::string_view line) {
  llvm::StringRef rest = llvm::StringRef(line).ltrim();
  if (!rest.consume_front("#")) return {};
  rest = rest.ltrim();
  return rest.consume_front("include_next") || rest.consume_front("include") ? std::string_view(rest.trim())
                                                                             : std::string_view();
}

Digest digest_of_headers(std::string_view source, std::span<const fs::path> include_dirs) {
  return HeaderSearch(include_dirs).run(source);
}

}  // namespace kiln::detail

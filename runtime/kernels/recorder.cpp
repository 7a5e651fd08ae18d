#include "runtime/kernels/recorder.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <system_error>
#include <tuple>

#include "codegen/graph/list_call.h"
#include "codegen/manifest/reader.h"
#include "codegen/manifest/writer.h"
#include "codegen/plan/kernel_set.h"
#include "core/text.h"
#include "kiln/error.h"
#include "runtime/files.h"

namespace kiln::detail {
namespace {

// Of every kernel that a bundle for any architecture would hold. None for what launches nothing.
std::vector<std::string> keys_of(const std::function<KernelSet(const Target&, PlanMode)>& kernels_for) {
  KernelSet kernels;
  for (const Target& target : targets) kernels.merge(kernels_for(target, PlanMode::tuned));
  if (!kernels.empty()) kernels.merge(kernels_for(targets[0], PlanMode::reserve));
  std::vector<std::string> keys;
  for (const auto& [key, spec] : kernels) keys.push_back(key);
  return keys;
}

std::vector<std::string> keys_of(const Call& call) {
  return keys_of([&](const Target& target, PlanMode mode) { return kernels_in(make_plan(call, target, mode)); });
}

// Throws a kiln::Error.
std::vector<std::string> keys_of(std::string_view line) {
  const nlohmann::json json = parse_line(line);
  return keys_of([&](const Target& target, PlanMode mode) { return kernels_of_line(json, target, mode); });
}

}  // namespace

bool Recorder::knows(const std::vector<std::string>& keys) const {
  return std::ranges::all_of(keys, [&](const std::string& key) { return keys_.contains(key); });
}

void Recorder::learn(std::string_view lines) {
  for (const ManifestLine& line : split_manifest(lines)) {
    try {
      for (std::string& key : keys_of(line.text)) keys_.insert(std::move(key));
    } catch (const Error&) {
      // A line that can't be read needs no kernel. precompile will point it out.
      continue;
    }
  }
}

void Recorder::record(const Call& call) {
  if (call.root().is(Family::list) && count_positions(call.root()) != 1) {
    for (const NodePtr& member : distinct_members(call)) record(Call(*member, call.bounds(), call.is_deterministic()));
    return;
  }
  const std::vector<std::string> keys = keys_of(call);
  const std::lock_guard lock(mutex_);
  if (knows(keys)) return;
  // A line that can't be read back would stop the whole manifest from compiling, so that throws here.
  const std::string line = manifest_line(call);
  const bool is_faithful = keys_of(line) == keys;

  std::filesystem::create_directories(path_.parent_path());
  const int file = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) throw std::system_error(errno, std::generic_category(), path_.string());
  const auto close_file = llvm::make_scope_exit([&] { ::close(file); });
  // Where there are no locks, the worst is a line written twice.
  ::flock(file, LOCK_EX);
  const std::string contents = std::filesystem::is_regular_file(path_) ? read_file(path_) : "";
  learn(std::string_view(contents).substr(std::min(bytes_read_, contents.size())));
  bytes_read_ = contents.size();
  if (knows(keys)) return;

  const std::string added = (contents.empty() || contents.ends_with('\n') ? "" : "\n") + line + "\n";
  const ssize_t written = ::write(file, added.data(), added.size());
  if (written != std::ssize(added)) {
    const int error = written < 0 ? errno : ENOSPC;
    // Half a line would stop the manifest from compiling too.
    if (written > 0) std::ignore = ::ftruncate(file, std::ssize(contents));
    throw std::system_error(error, std::generic_category(), path_.string());
  }
  keys_.insert(keys.begin(), keys.end());
  if (!is_faithful)
    fail<ValueError>("the line of {} gives other kernels; is all its text UTF-8?", in_quotes(call.name()));
}

}  // namespace kiln::detail

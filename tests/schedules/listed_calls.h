// The calls in schedules.jsonl. Between them they reach every schedule, so a new schedule needs a line there.
#pragma once

#include <string>
#include <vector>

#include "codegen/manifest/reader.h"
#include "runtime/files.h"

namespace kiln::detail {

inline std::vector<std::string> listed_calls() {
  const std::string contents = read_file(KILN_TESTS_DIR "/schedules/schedules.jsonl");
  std::vector<std::string> lines;
  for (const ManifestLine& line : split_manifest(contents)) lines.emplace_back(line.text);
  return lines;
}

}  // namespace kiln::detail

// What a cache entry says about its kernel, for people. Finding and loading an entry never reads it.
#pragma once

#include <string>
#include <string_view>

#include "codegen/emit/summary.h"

namespace kiln::detail {

struct EntryMetadata {
  Summary summary;
  std::string compiler;
  std::string generator;
};

std::string write_metadata(const EntryMetadata& metadata);

// What is missing or unreadable is left empty.
EntryMetadata read_metadata(std::string_view json);

}  // namespace kiln::detail

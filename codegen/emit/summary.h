// A kernel in words: for the top of its source, the cache's listing, and the log of misses.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "codegen/emit/spec.h"

namespace kiln::detail {

struct Summary {
  std::string op;
  std::string definition;  // The ops of an expression, or a digest of a user's text and constants.
  std::string dtypes;
  std::string layout;
  std::string bounds;
  std::string schedule;
  std::string offsets;
  std::string architecture;
};

struct SummaryField {
  std::string_view name;
  std::string Summary::*member;
};

inline constexpr std::array<SummaryField, 8> summary_fields{{
    {"op", &Summary::op},
    {"definition", &Summary::definition},
    {"dtypes", &Summary::dtypes},
    {"layout", &Summary::layout},
    {"bounds", &Summary::bounds},
    {"schedule", &Summary::schedule},
    {"offsets", &Summary::offsets},
    {"architecture", &Summary::architecture},
}};

// Leaves the architecture empty.
Summary summarize(const KernelSpec& spec);

// The same in every process, and different for every spec: 32 hex digits.
std::string digest_of(std::string_view key);

// "lerp-1a2b3c4d5e6f": short enough for a file name, whatever the kernel is called.
std::string file_stem(const KernelSpec& spec);

}  // namespace kiln::detail

// A kernel in words: for the top of its source, the cache's listing, and the log of misses.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "codegen/plan/spec.h"

namespace kiln::detail {

struct OperandTrait {
  std::string_view name;   // In templates/operand.h.
  std::string_view label;  // In a summary.
  bool OperandSpec::*member;
};

inline constexpr std::array<OperandTrait, 11> operand_traits{{
    {"staged", "staged", &OperandSpec::staged},
    {"indexed", "indexed", &OperandSpec::indexed},
    {"per_row", "row", &OperandSpec::per_row},
    {"gapless", "flat", &OperandSpec::gapless},
    {"reversed", "reversed", &OperandSpec::reversed},
    {"reread", "reread", &OperandSpec::reread},
    {"late", "late", &OperandSpec::late},
    {"prefetched", "prefetched", &OperandSpec::prefetched},
    {"primed", "primed", &OperandSpec::primed},
    {"passing", "passing", &OperandSpec::passing},
    {"owns_words", "paired", &OperandSpec::owns_words},
}};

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

// Leaves the architecture empty: source is the same for all.
Summary summarize(const KernelSpec& spec);

// By AccessKind, Rows, Teams and Span.
inline constexpr std::array<std::string_view, 5> access_names{"packed", "shifted", "broadcast", "strided", "counter"};
inline constexpr std::array<std::string_view, 3> rows_names{"whole", "crossed", "scattered"};
inline constexpr std::array<std::string_view, 4> teams_names{"along", "across", "abreast", "woven"};
inline constexpr std::array<std::string_view, 4> span_names{"held", "streamed", "split", "relayed"};

// The same in every process, and different for every spec: 32 hex digits.
std::string digest_of(std::string_view key);

// "lerp-1a2b3c4d5e6f": short enough for a file name, whatever the kernel is called.
std::string file_stem(const KernelSpec& spec);

}  // namespace kiln::detail

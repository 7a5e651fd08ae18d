// The bytes of a kernel's one parameter, with holes for the addresses and numbers of each call.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/graph/call.h"
#include "codegen/ir/program.h"

namespace kiln::detail {

struct NumberArgument {
  std::uint32_t slot;  // In Call::numbers().
  NumberSpec spec;
};

// They start with a device::FaultSink.
struct LaunchArguments {
  // What CUDA allows.
  static constexpr std::size_t max_bytes = 32'760;

  // The word holds an offset from that tensor of the call, or else from its scratch.
  struct AddressHole {
    std::size_t word;
    std::optional<std::uint32_t> tensor;
    bool in_nibbles;
  };
  struct NumberHole {
    std::size_t word;
    NumberArgument number;
  };

  std::vector<std::uint64_t> words;
  std::vector<AddressHole> addresses;
  std::vector<NumberHole> numbers;
  // Those of a list start with so many members' own, each with a sink.
  std::size_t members = 1;
  std::size_t member_words = 0;

  // Writes all the words. The caller then sets the sink's record, claim and site.
  void fill(std::uint64_t* to, const Call& call, std::uintptr_t scratch) const;
};

}  // namespace kiln::detail

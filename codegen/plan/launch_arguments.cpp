#include "codegen/plan/launch_arguments.h"

#include <cstring>

namespace kiln::detail {

void LaunchArguments::fill(std::uint64_t* to, const Call& call, std::uintptr_t scratch) const {
  std::memcpy(to, words.data(), words.size() * sizeof words[0]);
  for (const auto& [word, tensor, in_nibbles] : addresses)
    to[word] += (tensor ? call.tensors()[*tensor]->address : scratch) << (in_nibbles ? 1 : 0);
  for (const auto& [word, number] : numbers)
    pack_number(to + word, *call.numbers()[number.slot], number.spec.dtype, number.spec.form);
}

}  // namespace kiln::detail

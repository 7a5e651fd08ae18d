// A user's kernel over lists. Its members are the plain calls at each position.
#pragma once

#include <vector>

#include "codegen/graph/call.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {

inline constexpr std::size_t max_positions = 16'384;

// A node for each position, or one for all of them.
struct ListOrOne {
  Arguments nodes;
  bool is_list;
};

// Throws ValueError for lists that differ in length or are too long, TypeError if there is none, and otherwise as
// build_kernel_call() does.
NodePtr build_list_call(const Kernel& kernel, llvm::ArrayRef<ListOrOne> arguments);
NodePtr list_of_one(const Node& member);

std::size_t count_positions(const Node& list);
NodePtr member_at(const Node& list, std::size_t position);

// An expression that goes to every position is computed once, before any of them writes.
struct SharedValues {
  std::vector<NodePtr> assignments;  // Each to a dense tensor that has no memory.
  NodePtr list;                      // It reads those tensors.
};
SharedValues with_shared_values(const Node& list);

// Calls that need all of the list's kernels between them: those assignments, and lists of one.
std::vector<NodePtr> distinct_members(const Call& list);

// Does the work, and has its error say which position it is about.
template <class Work>
void at_position(std::size_t position, const Work& work) {
  const auto again = [&]<class Kind>(const Kind& error) {
    fail<Kind>("{} (at position {} of the lists)", error.what(), position);
  };
  try {
    work();
  } catch (const ShapeError& error) {
    again(error);
  } catch (const TypeError& error) {
    again(error);
  } catch (const ValueError& error) {
    again(error);
  }
}

}  // namespace kiln::detail

// How a walk cuts its space into chunks, and each operand's access to one.
#pragma once

#include "codegen/schedule/space.h"

namespace kiln::detail {

struct Chunking {
  int width = 1;
  int spacing = 1;
  std::int64_t head = 0;
  Rows rows = Rows::whole;
  bool is_borrowed = false;  // From a space whose rows are whole, aligned vectors. This one has no such chunk.
};

// Whether its rows follow each other.
bool is_flat(const Space& space, const Operand& operand);
bool is_streamed(const Operand& operand);
int widest_bytes(const Space& space);
bool has_uniform_index(const Space& space, const Chunking& chunking);
bool can_pack(const Space& space, const Operand& operand, const Chunking& chunking);
bool stores_well(const Space& space, const Chunking& chunking);
AccessKind access_of(const Space& space, const Operand& operand, const Chunking& chunking);

// A warp's lanes take consecutive elements.
Chunking spaced_chunking(const Space& space, int most_elements);
Chunking packed_chunking(const Space& space, int most_elements, bool adds_in_pairs = false);
// That of whole, aligned vectors, for outputs whose rows are contiguous.
Chunking shared_chunking(const Space& space, int most_elements);

// For a body with coordinates or tables, which should see how those of a chunk's elements differ.
Chunking counted_chunking(const IrKernel& kernel, const Space& space, int most_elements);
bool has_lined_table(const IrKernel& kernel, const Space& space, const Chunking& chunking);
Counting counting_of(const Space& space, const Operand& counter, const Chunking& chunking);

}  // namespace kiln::detail

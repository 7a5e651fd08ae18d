// The constants that schedules are tuned by. Unless it is called an estimate, each was measured with kiln-bench on an
// H200. Those that take a Target are scaled from there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/schedule/target.h"

namespace kiln::detail::tuning {

namespace walk {
inline constexpr int threads = 256;
// A check may have to make do with few blocks.
inline constexpr int check_threads = 1024;
// Loads in flight for each thread. A light kernel keeps an SM full of threads, and is fastest with fewer.
inline constexpr int light_bytes = 16;
inline constexpr int light_cost = 16;
inline constexpr int bytes = 32;
inline constexpr int chunks_without_loads = 2;
// These share the keys of Philox's rounds.
inline constexpr int drawing_chunks = 4;
// Near a row's ends a shifted load goes element by element, so most chunks must be clear of them.
inline constexpr std::int64_t shifted_row_chunks = 8;
// Runs this long are as good as contiguous.
inline constexpr std::int64_t run_bytes = 128;
// Under this many elements, a higher rank is not worth a kernel of its own.
inline constexpr std::int64_t small_count = 1 << 15;
inline constexpr std::size_t common_rank = 6;
// A call of fewer elements lasts as long as one thread does.
inline constexpr std::int64_t brief_count = 1 << 17;
}  // namespace walk

namespace table {
// The size of a table's contiguous dimension may be compiled in up to this.
inline constexpr std::int64_t longest_fixed_dim = 16;
// A chunk takes several rows of up to this length.
inline constexpr std::int64_t longest_grouped_row = 7;
// Loads in flight for each thread. Those of a table most often wait for an index first.
inline constexpr int bytes = 64;
// One warp in each row then goes element by element. It is an estimate from instruction counts.
inline constexpr std::int64_t fewest_warps_in_parted_row = 6;
// Of locating a chunk and what its elements share, in elements. It is an estimate from instruction counts.
inline constexpr double chunk_cost = 2;
}  // namespace table

namespace index {
// Above this, the few blocks that can clear the flag themselves would be slower than clearing it first.
inline constexpr std::int64_t short_index = 1 << 19;
// A scatter of fewer elements is over so soon that a launch for its check would be much of its time.
inline constexpr std::int64_t checked_by_each_block = 1 << 20;
// Reads of a shorter row fall in so few cache lines that they are cheap as they are.
inline constexpr std::int64_t shortest_staged_row = 2048;
// With fewer indices in a row, much of a block would have nothing to load.
inline constexpr std::int64_t fewest_staged_indices = 3072;
// As Op::cost.
inline constexpr int atomic_cost = 30;
// An input this large pushes the target out of L2. So does an index of slices of half the size.
constexpr std::int64_t large_input_bytes(const Target& target) { return target.l2_bytes * 4 / 25; }
inline constexpr std::int64_t most_reads_of_evicted_index = 2;
}  // namespace index

// Strips of the columns that an index selects from. Visits are those to each sector.
namespace strip {
constexpr std::int64_t bytes(const Target& target) { return target.l2_bytes * 2 / 25; }
inline constexpr int shortest_run_bytes = 64;
inline constexpr double fewest_visits = 1.9;
}  // namespace strip

// A scattered store costs in proportion to its line, up to a long one: in a short one, a warp's stores share sectors.
namespace masked_fill {
inline constexpr std::int64_t long_line_bytes = 1536;
// Of an element under a mask, in those bytes.
inline constexpr double element_cost = 146;
// That pay for the launches that make the mask.
inline constexpr std::int64_t fewest_stores = 1 << 20;
}  // namespace masked_fill

namespace tile {
// A smaller call is over before a tile would pay.
inline constexpr std::int64_t fewest_elements = 1 << 15;
inline constexpr int threads = 256;
// The bytes of one staged operand, and of all operands, in a box.
inline constexpr std::int64_t staged_bytes = 16 << 10;
inline constexpr std::int64_t all_bytes = 64 << 10;
// That a thread computes at once, with and without loads of its own.
inline constexpr int loading_elements = 32;
inline constexpr int elements = 16;
// Up to this many threads along a box's row can share the 8 banks that wide padding reaches.
inline constexpr std::int64_t few_lanes = 4;
// A call of this many elements goes to an exchange if that brings the cost down to this share.
inline constexpr std::int64_t fewest_weighed = 1 << 22;
inline constexpr double exchange_share = 0.8;
}  // namespace tile

namespace exchange {
inline constexpr std::int64_t fewest_elements = 1 << 17;
inline constexpr int steps = 4;
inline constexpr int chunks_each = 2;
// Runs of single elements are shared among at least half this many threads.
inline constexpr std::int64_t run_threads = 24;
// Each piece of an edge is a request of its own, so an output's shorter runs go element by element.
inline constexpr std::int64_t shortest_written_run = 100;
// Costs, in bytes that could have been moved instead: of a box, of starting a run, and of a sector written in part.
inline constexpr double box_cost = 4096;
inline constexpr double read_cost = 64;
inline constexpr double write_cost = 50;
inline constexpr double partial_cost = 256;
inline constexpr double single_element_cost = 3;
}  // namespace exchange

namespace row {
// Rows are split if they give fewer threads than this, and then aim for `wanted_threads`. A second pass over memory is
// only worth it for a GPU that would be mostly idle.
constexpr std::int64_t enough_to_reduce(const Target& target) { return target.threads(); }
constexpr std::int64_t enough_to_revisit(const Target& target) { return target.threads() / 4; }
constexpr std::int64_t enough_to_scan(const Target& target) { return target.threads() / 8; }
// A scan also needs this much in flight.
constexpr std::int64_t scan_bytes(const Target& target) { return target.threads() * 8; }
// Past the cache, shorter segments end more evenly, and leave more of what a pass read last in L2 for the next.
constexpr std::int64_t wanted_threads(const Target& target, bool past_cache) {
  return target.threads() * (past_cache ? 4 : 2);
}
// Wide loads across rows do best in a single wave of blocks, which has this many threads.
constexpr std::int64_t wave_threads(const Target& target) { return std::int64_t{target.multiprocessors} * 1024; }
// The same for several reductions with a spread among them, which take more registers.
constexpr std::int64_t heavy_wave_threads(const Target& target) { return std::int64_t{target.multiprocessors} * 768; }
inline constexpr std::int64_t scan_segments_per_lane = 8;
// For each thread: what it holds, the least that it loads, and what it streams at once.
inline constexpr int register_bytes = 128;
inline constexpr int fewest_bytes = 32;
inline constexpr int streamed_bytes = 64;
// Going through shared memory has a fixed cost for each thread, so in a call of so many elements it loads more.
inline constexpr std::int64_t many_staged_elements = 1 << 20;
inline constexpr int fewest_staged_bytes = 64;
inline constexpr int scan_elements = 16;
// A longer row is mostly relayed, which is faster in vectors unless its inputs are narrow.
inline constexpr std::int64_t longest_row_in_wide_runs = 1 << 20;
// The least that a team's lanes should load side by side.
inline constexpr int team_bytes = 64;
// The halves that a thread holds over several passes, as a rule and at most. In a longer row than the last figure, it
// is slow to load as many weights one by one.
inline constexpr int held_halves = 48;
inline constexpr int most_held_halves = 64;
inline constexpr std::int64_t longest_row_of_many_weights = 512;
inline constexpr int held_threads = 128;
inline constexpr int most_lanes = 512;
inline constexpr int streamed_lanes = 256;
inline constexpr int scan_lanes = 128;
// Across rows this short, there is about as much to store as to load.
inline constexpr std::int64_t few_elements = 16;
// Across the contiguous dimension, a row of up to so many batches is never split.
inline constexpr std::int64_t most_unsplit_batches = 8;
// A lane merges up to this many shares of a split row before another level of merges pays.
inline constexpr std::int64_t shares_per_lane = 16;
// Fewer rows leave most of the GPU idle, and stay in L2 anyway.
inline constexpr std::int64_t fewest_cluster_rows = 32;
inline constexpr std::int64_t longest_cluster_row = 1 << 19;
// What a block of a cluster streams at most, and how much of a row's inputs, counting the lead twice at least, is still
// in L2 for the next pass.
inline constexpr std::int64_t cluster_block_bytes = 48 << 10;
inline constexpr std::int64_t cached_row_bytes = 512 << 10;
// Across the contiguous dimension: the longest rows that a thread takes eight of, and that are taken interleaved, if
// they are written.
inline constexpr std::int64_t longest_deep_row = 128;
inline constexpr std::int64_t longest_interleaved_row = 4096;
// Of rows whose spread is taken: the longest that a thread takes eight of, and the shortest of halves that go in pairs.
inline constexpr std::int64_t longest_deep_spread = 4;
inline constexpr std::int64_t shortest_paired_spread = 64;
// A ragged row has a fixed cost for each thread, so a thread takes up to this many of its elements.
inline constexpr std::int64_t ragged_elements = 256;
inline constexpr std::int64_t shortest_ragged_row = 2048;
// Of a row that is searched or looked up: the least and the most that a thread takes at once, and the most that a block
// of a cluster takes.
inline constexpr int fewest_searched = 8;
inline constexpr int searched_elements = 16;
inline constexpr std::int64_t searched_in_a_block = 20 << 10;
// Of a row of nibbles that is only reduced.
inline constexpr int nibbles_for_each_unrolled = 4;
inline constexpr int most_nibble_chunks = 16;
// Of a kernel that has only groups: a block's threads, the bytes that each loads at once, and the most batches that a
// block takes once there are so many blocks.
inline constexpr int group_threads = 128;
inline constexpr int group_bytes = 32;
inline constexpr std::int64_t most_group_batches = 8;
constexpr std::int64_t group_blocks(const Target& target) { return target.threads() * 3 / group_threads; }
// In a longer row that has groups, a chunk is two vectors.
inline constexpr std::int64_t longest_row_of_narrow_groups = 512;
// How far a prefetch is ahead. Four times as much would be lost from L2.
constexpr std::int64_t prefetched_bytes(const Target& target) { return target.l2_bytes / 12; }
// Teams that also sum columns make one wave, with this many blocks on each SM, given what each thread holds.
constexpr int summing_blocks(int threads, int elements) {
  return elements > 16 ? 512 / threads : threads < 512 ? 768 / threads : 2;
}
// With fewer rows for each team, the partial sums would be a large share of the traffic. It is an estimate from bytes.
inline constexpr std::int64_t fewest_rows_in_a_sum = 8;
}  // namespace row

// Together they keep a row op within 30 kernels for lengths up to 8,192, or 12 across rows.
namespace row_classes {
inline constexpr std::int64_t first_longest = 4;
// From the class that ends here, each is halved for rows of whole vectors.
inline constexpr std::int64_t first_halved = 1024;
inline constexpr std::int64_t longest_in_singles = 2048;
// Up to so many elements, a call across rows has classes that are twice as wide.
inline constexpr std::int64_t small_call = 1 << 22;
// Past both, a call's kernel fits its own length, which saves up to a third of its time.
inline constexpr std::int64_t most_rows = 4096;
inline constexpr std::int64_t huge_call = 1 << 24;
}  // namespace row_classes

namespace length {
// With so many threads, blocks take several pieces each. It is an estimate.
constexpr std::int64_t threads(const Target& target) { return target.threads() * 4; }
// Of a row's batch. Those past its end are computed in vain.
inline constexpr int most_chunks = 4;
// Across rows, or the longest would hold up the whole call.
inline constexpr int fewest_lanes = 4;
}  // namespace length

// Of rows whose order of merges is fixed. Their bits follow from the first two. All are estimates.
namespace fixed_order {
inline constexpr int lanes = 128;
inline constexpr std::int64_t segment = 8192;
// With so many, each has a block to itself.
constexpr std::int64_t enough_rows(const Target& target) { return target.threads() / 2 / lanes; }
}  // namespace fixed_order

namespace list {
// Members that run at once have no more between them, unless one needs it. It is an estimate.
inline constexpr std::int64_t scratch_bytes = 64 << 20;
}  // namespace list

// In bytes of input. Much more lag than this would lose the input from L2, and less makes blocks wait.
namespace relay {
inline constexpr std::int64_t piece_bytes = 32 << 10;
constexpr std::int64_t margin_bytes(const Target& target, bool across) {
  return target.l2_bytes * (across ? 7 : 5) / 25;
}
// A scan's windows wait for each other, so each must start well after the last.
constexpr std::int64_t window_bytes(const Target& target) { return target.l2_bytes / 25; }
inline constexpr std::int64_t fewest_in_window = 16;
}  // namespace relay

}  // namespace kiln::detail::tuning

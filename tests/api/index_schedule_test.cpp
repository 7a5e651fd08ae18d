// Random calls of every index op, in every mode and schedule, with one bad index planted, against a naive loop.

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

enum class Op : std::uint8_t { select, gather, take, fill, copy, add, scatter, scatter_add, scatter_reduce };
constexpr std::array op_names = {"index_select", "gather",   "take",         "index_fill_",    "index_copy_",
                                 "index_add_",   "scatter_", "scatter_add_", "scatter_reduce_"};
constexpr std::array mode_names = {"check", "clamp", "wrap", "skip", "unchecked"};

enum class Geometry : std::uint8_t { rows, elements, long_rows, many_columns };
constexpr std::array geometry_names = {"rows", "elements", "long_rows", "many_columns"};

struct Family {
  Op op;
  Bounds mode;
  Geometry geometry;

  [[nodiscard]] std::string op_name() const { return op_names.at(static_cast<int>(op)); }
  [[nodiscard]] std::string name() const {
    return op_name() + (reads() ? "_" : "") + mode_names.at(static_cast<int>(mode)) + "_" +
           geometry_names.at(static_cast<int>(geometry));
  }
  [[nodiscard]] bool reads() const { return op <= Op::take; }
  [[nodiscard]] bool indexes_slices() const { return op == Op::select || (op >= Op::fill && op <= Op::add); }
  [[nodiscard]] bool accumulates() const { return op == Op::add || op >= Op::scatter_add; }
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.name(); }

std::vector<Family> families() {
  std::vector<Family> result;
  for (std::size_t m = 0; m < mode_names.size(); ++m) {
    const auto mode = static_cast<Bounds>(m);
    for (std::size_t op = 0; op < op_names.size(); ++op) {
      result.push_back({static_cast<Op>(op), mode, Geometry::rows});
      result.push_back({static_cast<Op>(op), mode, Geometry::elements});
    }
    result.push_back({Op::select, mode, Geometry::long_rows});
    result.push_back({Op::gather, mode, Geometry::long_rows});
    result.push_back({Op::fill, mode, Geometry::many_columns});
  }
  return result;
}

struct Call : Family {
  std::string reduce;
  std::int64_t dim;
  Layout self;
  Layout index;
  Layout moved;  // The result of an op that reads, or the source of one that writes.

  [[nodiscard]] std::int64_t size() const { return op == Op::take ? self.numel() : self.shape[dim]; }
};

void launch(const Context& ctx, const Call& call, const Tensor& self, const Tensor& index, const Tensor& moved) {
  switch (call.op) {
    case Op::select: return ctx.assign(moved, index_select(self, call.dim, index, call.mode));
    case Op::gather: return ctx.assign(moved, gather(self, call.dim - self.rank(), index, call.mode));
    case Op::take: return ctx.assign(moved, take(self, index, call.mode));
    case Op::fill: return index_fill_(ctx, self, call.dim, index, 1, call.mode);
    case Op::copy: return index_copy_(ctx, self, call.dim, index, moved, call.mode);
    case Op::add: return index_add_(ctx, self, call.dim, index, moved, call.mode);
    case Op::scatter: return scatter_(ctx, self, call.dim, index, moved, call.mode);
    case Op::scatter_add: return scatter_add_(ctx, self, call.dim, index, moved, call.mode);
    case Op::scatter_reduce: return scatter_reduce_(ctx, self, call.dim, index, moved, call.reduce, call.mode);
  }
}

// One choice of dtypes at several sizes, so that a round needs few kernels.
std::vector<Call> draw_round(const Family& family, Random& random) {
  const DType dtype = random.pick(all_dtypes);
  const DType index_dtype = random.one_in(2) ? DType::i64 : random.pick(integer_dtypes);
  std::string reduce = "sum";
  if (family.op == Op::scatter_reduce) {
    reduce = kind_of(dtype) == Kind::complex ? "prod" : random.pick<const char*>({"sum", "prod", "amax", "amin"});
  }

  std::vector<Call> calls;
  const auto add_call = [&](const Shape& shape, std::int64_t dim, std::int64_t count) {
    const bool scrambled = family.geometry == Geometry::elements;
    const auto lay = [&](DType d, const Shape& s) { return scrambled ? random.layout(d, s) : dense(d, s); };
    Shape moved = shape;
    if (scrambled && !family.indexes_slices()) {
      for (std::int64_t& size : moved) size -= size > 1 && random.one_in(3) ? 1 : 0;
    }
    moved[dim] = count;
    const Shape index = family.indexes_slices() ? Shape{count} : moved;
    calls.push_back({family, reduce, dim, lay(dtype, shape), lay(index_dtype, index), lay(dtype, moved)});
  };

  switch (family.geometry) {
    case Geometry::rows:
      for (const std::int64_t length : {16, 1008, 1024, 4112}) {
        add_call({random.between(2, 9), length}, 0, length == 16 ? random.between(255, 257) : random.between(2, 7));
      }
      // Too many indices for each block to check.
      add_call({random.between(2, 9), 2}, 0, 1025);
      break;
    case Geometry::elements: {
      Shape shape(random.between(1, 4));
      for (std::int64_t& size : shape) size = random.between(1, shape.size() <= 2 ? 33 : 5);
      add_call(shape, random.between(0, std::ssize(shape) - 1), random.pick({1, 16, 17, 255, 257, 1025}));
      break;
    }
    case Geometry::long_rows:
      for (const std::int64_t edge : {std::int64_t{2048}, 32768 / bytes_of(dtype)}) {
        for (const std::int64_t size : {edge - 1, edge, edge + 1})
          add_call({3, size}, 1, std::max<std::int64_t>(size / 2 + 1, 3073));
      }
      break;
    case Geometry::many_columns: add_call({random.between(320, 323), random.between(1600, 1603)}, 1, 3329); break;
  }
  return calls;
}

// Where an index leads, or nothing if it is dropped.
std::optional<std::int64_t> follow(const Call& call, Real index) {
  const auto size = static_cast<Real>(call.size());
  const bool from_end = call.mode == Bounds::check && (call.op == Op::fill || call.op == Op::take);
  if (from_end && index < 0) index += size;
  if (call.mode == Bounds::clamp) index = std::clamp(index, 0.0L, size - 1);
  if (call.mode == Bounds::wrap) index = std::fmod(std::fmod(index, size) + size, size);
  if (index < 0 || index >= size) return std::nullopt;
  return static_cast<std::int64_t>(index);
}

// For each moved element, the row-major place in self that it goes to or comes from, or -1.
Shape targets_of(const Call& call, const Values& index) {
  Layout index_steps = dense(call.index.dtype, call.moved.shape);
  if (call.indexes_slices()) {
    index_steps.strides.assign(call.moved.shape.size(), 0);
    index_steps.strides[call.dim] = 1;
  }
  Layout self_steps = dense(call.self.dtype, call.self.shape);
  const std::int64_t step = call.op == Op::take ? 1 : self_steps.strides[call.dim];
  self_steps.shape = call.moved.shape;
  self_steps.strides[call.dim] = 0;
  if (call.op == Op::take) self_steps.strides.assign(call.moved.shape.size(), 0);

  const Shape positions = index_steps.places();
  Shape targets = self_steps.places();
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const std::optional<std::int64_t> at = follow(call, index[positions[i]].real());
    targets[i] = at ? targets[i] + *at * step : -1;
  }
  return targets;
}

// A source whose result doesn't depend on order: duplicates agree, and sums and products stay exact in fp8.
Values draw_source(const Call& call, const Shape& targets, Random& random) {
  if (call.op == Op::fill) return Values(targets.size(), 1);
  Values source = random.modest_values(call.moved);
  if (call.reduce == "amax" || call.reduce == "amin") return source;
  const Values by_target = random.any_values(call.self);
  std::vector<int> updates(by_target.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] < 0) continue;
    if (!call.accumulates()) {
      source[i] = by_target[targets[i]];
    } else {
      const int limit = call.reduce == "sum" && bytes_of(call.self.dtype) > 1 ? 200 : 4;
      const bool changes = !random.one_in(3) && updates[targets[i]]++ < limit;
      source[i] = (call.reduce == "prod" ? 1 : 0) + (changes ? 1 : 0);
    }
  }
  return source;
}

Value merge(const Call& call, Value old, Value update) {
  if (!call.accumulates()) return update;
  if (call.reduce == "sum") return old + update;
  if (call.reduce == "prod") return old * update;
  return (call.reduce == "amax") == (update.real() > old.real()) ? update : old;
}

struct Planted {
  std::int64_t position;
  Real index;
};

void check(const Call& call, std::optional<Planted> planted, const Memory& memory, Random& random) {
  SCOPED_TRACE(::testing::Message() << seed_note() << ", dim " << call.dim << " of " << call.self << ", index "
                                    << call.index << ", moving " << call.moved << ", " << call.reduce << ", planted "
                                    << (planted ? planted->index : 0) << " at " << (planted ? planted->position : -1));
  Values indices(call.index.numel());
  const auto last = static_cast<std::int64_t>(std::min<Real>(call.size() - 1, highest(call.index.dtype)));
  // A fill of nearly all slices would hide a misplaced one.
  const std::int64_t step = call.op == Op::fill && call.index.numel() > last ? 3 : 1;
  for (Value& item : indices) item = random.one_in(8) ? last : random.between(0, last) / step * step;
  if (planted) indices[planted->position] = planted->index;
  const Shape targets = targets_of(call, indices);
  const bool faults = call.mode == Bounds::check && planted && !follow(call, planted->index);

  Values initial = random.any_values(call.self);
  if (call.accumulates()) {
    for (Value& value : initial) value = random.between(0, 3);
  }
  const Buffer self(memory, call.self, initial);
  const Buffer index(memory, call.index, indices);
  const Buffer moved(memory, call.moved, call.reads() ? Values() : draw_source(call, targets, random));
  launch(memory.context, call, self.tensor(), index.tensor(), moved.tensor());

  const std::optional<IndexError> fault = fault_of(memory.context);
  ASSERT_EQ(fault.has_value(), faults) << (fault ? fault->what() : "");
  if (fault) {
    EXPECT_EQ(fault->op(), call.op_name());
    EXPECT_EQ(fault->argument(), "index");
    EXPECT_EQ(Value(fault->index()), convert(planted->index, call.index.dtype, DType::i64));
    EXPECT_EQ(fault->dim(), call.op == Op::take ? 0 : call.dim);
    EXPECT_EQ(fault->size(), call.size());
    EXPECT_EQ(fault->position(), planted->position);
  }

  Values selves = self.initial();
  Values moves = moved.initial();
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (call.reads()) {
      moves[i] = targets[i] < 0 ? 0 : selves[targets[i]];
    } else if (targets[i] >= 0 && !faults) {
      selves[targets[i]] = merge(call, selves[targets[i]], moves[i]);
    }
  }
  EXPECT_TRUE(self.holds(selves));
  EXPECT_TRUE(moved.holds(moves));
  EXPECT_TRUE(index.unchanged());
}

// Each bad value that the dtype can hold, at the first, the last or any position.
std::vector<Planted> draw_plants(const Call& call, Random& random) {
  if (call.mode == Bounds::unchecked) return {};
  const DType dtype = call.index.dtype;
  const auto size = static_cast<Real>(call.size());
  const std::int64_t last = call.index.numel() - 1;
  std::vector<Planted> plants;
  for (const Real index : {-1.0L, size, -size - 1, 0x1p32L + 1, lowest(dtype), highest(dtype)}) {
    if (index < lowest(dtype) || index > highest(dtype) || (index >= 0 && index < size)) continue;
    plants.push_back({random.pick<std::int64_t>({0, last, random.between(0, last)}), index});
  }
  // A million elements take a while on cpu.
  if (call.geometry == Geometry::many_columns && !plants.empty()) return {random.pick(plants)};
  return plants;
}

// With good indices, and then with each bad one. `turn` counts the checks, which take the kinds of memory in turn.
void check_with_plants(const Call& call, int& turn, Random& random) {
  const auto next_memory = [&] { return memory_for_round(turn++, call.accumulates()); };
  check(call, std::nullopt, next_memory(), random);
  for (const Planted& planted : draw_plants(call, random)) check(call, planted, next_memory(), random);
}

class IndexFamily : public ::testing::TestWithParam<Family> {};
INSTANTIATE_TEST_SUITE_P(Every, IndexFamily, ::testing::ValuesIn(families()), ::testing::PrintToStringParamName());

TEST_P(IndexFamily, TreatsABadIndexAsItsModePromises) {
  for (int round = 0; round < scaled(GetParam().geometry == Geometry::elements ? 2 : 1); ++round) {
    Random random(GetParam().name(), round);
    int turn = round + static_cast<int>(GetParam().mode);
    for (const Call& call : draw_round(GetParam(), random)) {
      check_with_plants(call, turn, random);
      if (HasFailure()) return;
    }
  }
}

// Slices that are written in pairs of halves, if they are aligned, and lines on each side of where a thread takes one
// element.
TEST(NarrowScatters, TreatABadIndexAsTheirModePromises) {
  std::vector<Layout> layouts{dense(DType::f16, {3, 309, 6}), dense(DType::f16, {3, 352})};
  if (on_gpu()) {
    layouts.insert(layouts.end(),
                   {dense(DType::bf16, {1, 500, 2}), dense(DType::i16, {2, 205, 102}).shifted(2),
                    dense(DType::f16, {2, 205, 102}).shifted(1), dense(DType::u8, {2, 205, 16}).shifted(4),
                    dense(DType::bf16, {2, 205, 6}).padded(2), dense(DType::f16, {3, 351}),
                    dense(DType::f32, {2, 4096}).flipped(1), dense(DType::f32, {2, 4097})});
  }
  Random random("narrow scatters");
  int turn = 0;
  for (const Layout& self : layouts) {
    Shape moved = self.shape;
    moved[1] = 131;
    for (const Op op : {Op::fill, Op::copy, Op::add}) {
      for (int mode = 0; mode < (on_gpu() ? std::ssize(mode_names) : 1); ++mode) {
        const Call call{{op, static_cast<Bounds>(mode), Geometry::rows},
                        "sum",
                        1,
                        self,
                        dense(DType::i64, {131}),
                        dense(self.dtype, moved)};
        check_with_plants(call, turn, random);
      }
    }
  }
}

TEST(IndexFamilies, ReachTheirSchedules) {
  std::set<Op> checked;
  for (const Family& family : families()) {
    SCOPED_TRACE(seed_note() + ", " + family.name());
    Random random(family.name());
    std::set<std::string> reached;
    for (const Call& call : draw_round(family, random)) {
      const auto schedules = schedules_of([&](Context& dry) {
        launch(dry, call, call.self.imagined(0), call.index.imagined(1), call.moved.imagined(2));
      });
      reached.insert(schedules.begin(), schedules.end());
    }
    EXPECT_TRUE(reached.contains(family.geometry == Geometry::many_columns ? "vector" : "indexed"));
    if (family.geometry == Geometry::long_rows) {
      EXPECT_TRUE(reached.contains("staged"));
    }
    if (reached.contains("check")) checked.insert(family.op);
  }
  EXPECT_THAT(checked,
              ::testing::ElementsAre(Op::fill, Op::copy, Op::add, Op::scatter, Op::scatter_add, Op::scatter_reduce));
}

}  // namespace
}  // namespace kiln::testing

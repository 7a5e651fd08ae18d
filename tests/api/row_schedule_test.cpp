// Random calls on rows, aimed at each schedule and at both sides of its boundaries, against a naive loop.

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

enum class Op : std::uint8_t { sum, dependent, argmax, own_merge, scan, only_rows };
constexpr int op_count = 6;

struct Call {
  Op op;
  Layout input;
  Shape dims;
  Layout elements;  // The output of the input's shape.

  [[nodiscard]] Layout rows() const {
    Shape shape = input.shape;
    for (const std::int64_t d : dims) shape[d] = 1;
    return dense(DType::f64, shape);
  }
  [[nodiscard]] std::int64_t length() const {
    std::int64_t length = 1;
    for (const std::int64_t d : dims) length *= input.shape[d];
    return length;
  }
  [[nodiscard]] bool is_defined() const { return op == Op::scan ? dims.size() == 1 : op != Op::argmax || length() > 0; }
};

void launch(const Context& ctx, const Call& call, const Tensor& x, const Tensor& y, const Tensor& per_row) {
  static const Kernel dependent = rowwise("dependent", "float x -> float y, inout row double total", R"(
    float gap = amax(x) - x;
    float gaps = sum(gap);
    y = gaps - gap;
    total = total + gaps;)");
  static const Kernel only_rows = rowwise("only_rows", "float x -> row double y", "y = sum(amax(x) - x);");
  static const Kernel own_merge = rowwise("own_merge", "float x -> row double y", R"(
    struct Tally { float low; int odd; };
    Tally all = reduce(Tally{x, int(x) & 1}, Tally{8, 0},
                       [](Tally a, Tally b) { return Tally{min(a.low, b.low), a.odd + b.odd}; });
    y = all.odd * 16.0 + all.low;)");
  switch (call.op) {
    case Op::sum: return ctx.assign(per_row, sum(x, call.dims, true));
    case Op::dependent: return dependent.along(call.dims)(ctx, x, y, per_row);
    case Op::argmax: return ctx.assign(per_row, argmax(x, call.dims, true));
    case Op::own_merge: return own_merge.along(call.dims)(ctx, x, per_row);
    case Op::scan: return ctx.assign(y, cumsum(x, call.dims[0]));
    case Op::only_rows: return only_rows.along(call.dims)(ctx, x, per_row);
  }
}

// Fills `y` for one row, whose elements are at `places`, and returns the row's own output.
Real naive_row(Op op, const Values& x, const Shape& places, Values& y, Real old) {
  Real total = 0, high = -8, low = 8, odd = 0, first_high = 0;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Real value = x[places[i]].real();
    total += value;
    odd += static_cast<int>(value) & 1;
    low = std::min(low, value);
    if (value > high) first_high = i;
    high = std::max(high, value);
    if (op == Op::scan) y[places[i]] = total;
  }
  const Real gaps = places.empty() ? 0 : high * places.size() - total;
  if (op == Op::dependent) {
    for (const std::int64_t place : places) y[place] = gaps - (high - x[place].real());
  }
  return std::array{total, old + gaps, first_high, odd * 16 + low, old, gaps}[static_cast<int>(op)];
}

// Small whole numbers, which every dtype holds and which add up exactly in any order. The extremes are rare.
Values draw_values(Random& random, const Call& call) {
  const DType dtype = call.input.dtype;
  const int lowest_value = kind_of(dtype) == Kind::integer && lowest(dtype) == 0 ? 0 : -3;
  const auto rarity = static_cast<int>(call.length() / 2 + 1);
  Values values(call.input.numel());
  for (Value& value : values)
    value = random.one_in(rarity) ? random.between(2 * lowest_value, 7) : random.between(lowest_value, 3);
  return values;
}

void check(const Call& call, const Memory& memory, Random& random) {
  std::ostringstream description;
  description << seed_note() << ", op " << static_cast<int>(call.op) << " on " << call.input << " along "
              << ::testing::PrintToString(call.dims) << " into " << call.elements;
  SCOPED_TRACE(description.str());

  const Buffer x(memory, call.input, draw_values(random, call));
  const Buffer y(memory, call.elements);
  const Buffer per_row(memory, call.rows(), random.modest_values(call.rows()));
  launch(memory.context, call, x.tensor(), y.tensor(), per_row.tensor());

  const Values in = x.initial();
  const Shape row_of = call.rows().places(call.input.shape);
  std::vector<Shape> places(call.rows().numel());
  for (std::int64_t i = 0; i < std::ssize(row_of); ++i) places[row_of[i]].push_back(i);
  Values elements(in.size());
  Values rows = per_row.initial();
  for (std::size_t r = 0; r < rows.size(); ++r) rows[r] = naive_row(call.op, in, places[r], elements, rows[r].real());
  EXPECT_TRUE(per_row.holds(rows));
  EXPECT_TRUE(call.op == Op::dependent || call.op == Op::scan ? y.holds(elements) : y.unchanged());
  EXPECT_TRUE(x.unchanged());
}

DType draw_dtype(Random& random) {
  return random.pick({DType::f32, DType::f32, DType::f16, DType::bf16, DType::f8e4m3, DType::f64, DType::i8, DType::u8,
                      DType::i16, DType::i32, DType::i64});
}

struct Family {
  std::string name;
  std::vector<std::string> schedules;
  std::vector<Shape> shapes;
  Shape dims;
  std::function<Layout(const Layout&)> arrange = [](const Layout& layout) { return layout; };
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

// A team and its chunks are powers of two, so each boundary is one too, or for halves three times one.
std::vector<Shape> rows_around(std::int64_t rows, const Shape& edges) {
  std::vector<Shape> shapes;
  for (const std::int64_t edge : edges) {
    for (const std::int64_t past : {-16, -1, 0, 1, 16}) {
      if (edge + past >= 0) shapes.push_back({rows, edge + past});
    }
  }
  return shapes;
}

Layout narrowed(const Layout& layout) { return bytes_of(layout.dtype) > 2 ? dense(DType::bf16, layout.shape) : layout; }

std::vector<Family> families() {
  const std::vector<Shape> some_rows = {{300, 6}, {37, 48}, {5, 1000}, {3, 4099}, {2, 20000}};
  std::vector<Shape> columns = rows_around(256, {32, 256});
  columns.insert(columns.end(), {{0, 40}, {1, 40}, {3, 1025}, {15, 1024}, {17, 300}, {255, 3}, {257, 48}, {2049, 33}});
  std::vector<Shape> halves = rows_around(5, {384, 12288});
  halves.insert(halves.end(), {{259, 47}, {259, 49}});
  return {
      {"Short", {"short"}, rows_around(259, {1, 4, 8, 16, 32, 64, 128, 256}), {1}},
      {"Held", {"held"}, rows_around(5, {512, 1024, 2048, 4096}), {1}},
      {"Long", {"held", "streamed"}, rows_around(2, {8192, 16384}), {1}},
      {"HeldHalves", {"short", "held"}, halves, {1}, narrowed},
      {"ManyLong",
       {"cluster", "split"},
       {{31, 16400}, {32, 16385}, {32, 16400}, {33, 32768}, {32, 33001}, {32, 170001}},
       {1}},
      {"Split", {"split"}, {{1, 32767}, {1, 32768}, {3, 32769}, {2, 100000}, {1, 300007}}, {1}},
      {"Across", {"across"}, columns, {0}},
      {"AcrossSplit",
       {"across", "several launches"},
       {{4096, 16}, {8191, 3}, {5003, 40}, {40000, 2}, {40000, 36}, {200003, 17}},
       {0}},
      {"AcrossLines", {"across", "several launches"}, {{2, 9001, 42}, {3, 7000, 12}, {5, 3001, 13}}, {1}},
      {"StreamedLines", {"across", "scan"}, {{5, 300, 18}, {3, 700, 9}, {4, 200, 42}}, {1}},
      {"UnevenLines",
       {"across", "scan"},
       {{2, 5001, 3}, {2, 4100, 9}, {1, 3001, 23}, {2, 2100, 75}, {1, 3000, 144}},
       {1}},
      {"WholeLines", {"across", "scan"}, {{100, 3, 9}, {57, 17, 12}, {20, 64, 19}, {5, 100, 30}, {3, 500, 9}}, {1}},
      {"ShortWovenRows", {"across", "scan"}, {{70, 5, 2}, {70, 64, 2}, {33, 64, 3}, {20, 100, 4}, {9, 513, 8}}, {1}},
      {"AcrossInALargeBlock", {"across"}, {{257, 32}, {513, 70}, {1024, 9}, {2048, 24}, {2049, 24}}, {0}},
      {"OddRuns", {"across"}, {{6, 700, 3}, {900, 75, 3}, {700, 11, 9}, {40, 33, 15}, {50, 9, 21}}, {0, 2}},
      {"Misaligned", {"short", "held"}, some_rows, {1}, [](const Layout& l) { return l.shifted(1); }},
      {"Flipped", {"short", "held"}, some_rows, {1}, [](const Layout& l) { return l.flipped(1); }},
      {"Stepped", {"short", "held"}, some_rows, {1}, [](const Layout& l) { return l.stepped(2); }},
      {"Woven",
       {"across", "scan"},
       {{300, 5, 3}, {41, 64, 3}, {3, 1001, 5}, {2, 30001, 6}, {1, 9000, 7}, {5, 77, 2}},
       {1}},
      {"Padded",
       {"short", "held"},
       {{300, 7}, {37, 69}, {5, 1001}, {3, 4099}, {33, 20001}},
       {1},
       [](const Layout& l) { return l.padded(2); }},
      {"Ragged", {"ragged"}, {{3, 2047}, {9, 2049}, {9, 4103}, {2, 8193}, {3, 16383}}, {1}, narrowed},
      {"RaggedAndMisaligned",
       {"ragged"},
       {{9, 2051}, {1, 4095}, {2, 12345}},
       {1},
       [](const Layout& l) { return narrowed(l).shifted(3); }},
      {"Channels", {"split"}, {{3, 5, 4, 4}, {4, 3, 7, 9}, {9, 2, 48, 48}, {5, 3, 61, 67}}, {0, 2, 3}},
  };
}

std::vector<Call> draw_round(const Family& family, int round, Random& random) {
  const DType dtype = round < op_count ? DType::f32 : draw_dtype(random);
  std::vector<Call> calls;
  for (const Shape& shape : family.shapes) {
    const Call call{static_cast<Op>(round % op_count), family.arrange(dense(dtype, shape)), family.dims,
                    family.arrange(dense(DType::f32, shape))};
    if (call.is_defined()) calls.push_back(call);
  }
  return calls;
}

class RowFamily : public ::testing::TestWithParam<Family> {};
INSTANTIATE_TEST_SUITE_P(Every, RowFamily, ::testing::ValuesIn(families()), ::testing::PrintToStringParamName());

// Most sizes are kernels of their own, so a round takes a share of them, and a scale of 6 takes all.
TEST_P(RowFamily, AgreesWithANaiveLoop) {
  const int share = GetParam().shapes.size() > 5 ? std::max(1, op_count / scaled(1)) : scaled(1) > 1 ? 1 : 2;
  for (int round = 0; round < scaled(op_count) && !HasFailure(); ++round) {
    Random random(GetParam().name, round);
    int turn = round;
    for (const Call& call : draw_round(GetParam(), round + op_count, random)) {
      if (++turn % share == 0) check(call, memory_for_round(turn / share), random);
    }
  }
}

TEST_P(RowFamily, ReachesItsSchedules) {
  std::set<std::string> reached;
  for (int round = 0; round < op_count; ++round) {
    Random random(GetParam().name, round);
    for (const Call& call : draw_round(GetParam(), round, random)) {
      const auto schedules = schedules_of([&](Context& dry) {
        launch(dry, call, call.input.imagined(0), call.elements.imagined(1), call.rows().imagined(2));
      });
      reached.insert(schedules.begin(), schedules.end());
      if (schedules.size() > 1) reached.insert("several launches");
    }
  }
  EXPECT_THAT(reached, ::testing::IsSupersetOf(GetParam().schedules));
}

TEST(WideScan, AgreesWithANaiveLoop) {
  int round = 0;
  for (const DType dtype : {DType::u8, DType::f64}) {
    for (const Shape& shape : std::vector<Shape>{{67, 69}, {9, 512}, {9, 514}, {3, 4099}, {2, 70160}}) {
      Random random("wide scan", round);
      const DType wide = dtype == DType::f64 ? dtype : DType::i64;
      const Call call{Op::scan, dense(dtype, shape).shifted(round % 3), {1}, dense(wide, shape)};
      check(call, memory_for_round(round++), random);
    }
  }
}

TEST(WideScan, GivesATeamOneLongRowAtATime) {
  for (const Shape& shape : {Shape{1, 30000000}, Shape{4096, 8192}}) {
    const Tensor flags = dense(DType::boolean, shape).imagined(0);
    const Tensor counts = dense(DType::i64, shape).imagined(1);
    auto launches = explain("sm_90", [&](const Context& dry) { dry.assign(counts, cumsum(flags, 1)); });
    std::erase_if(launches, [](const KernelInfo& launch) { return launch.schedule.starts_with("vector"); });
    ASSERT_FALSE(launches.empty());
    for (const KernelInfo& launch : launches) EXPECT_THAT(launch.source, ::testing::HasSubstr("/*Depth=*/1,"));
  }
}

class AnyRows : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(OfRank, AnyRows, ::testing::Range(1, 7));

TEST_P(AnyRows, AgreeWithANaiveLoop) {
  for (int round = 0; round < scaled(op_count) && !HasFailure(); ++round) {
    Random random("rows of rank " + std::to_string(GetParam()), round);
    Shape shape(GetParam());
    std::int64_t room = 100000;
    for (std::int64_t& size : shape) {
      size = std::min(room,
                      random.one_in(2) ? random.between(1, 6) : (1 << random.between(2, 11)) + random.between(-1, 1));
      room /= size;
    }
    std::swap(shape.front(), shape[random.between(0, GetParam() - 1)]);
    Call call{static_cast<Op>(round % op_count),
              random.layout(draw_dtype(random), shape),
              {random.between(0, GetParam() - 1)},
              random.layout(DType::f32, shape)};
    for (const std::int64_t d : iota(shape.size())) {
      if (call.op != Op::scan && d != call.dims[0] && random.one_in(3)) call.dims.push_back(d);
    }
    check(call, memory_for_round(round), random);
  }
}

}  // namespace
}  // namespace kiln::testing

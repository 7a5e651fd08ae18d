// Random pointwise calls, aimed at each schedule and at both sides of its boundaries, against a naive loop.

#include <gmock/gmock.h>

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

enum class Op : std::uint8_t { copy, add, select, update };
constexpr int op_count = 4;

// The output is operand 0. The last operand of select is its mask, and that of update is written too.
struct Call {
  Op op;
  std::vector<Layout> operands;
};

void launch(const Context& ctx, Op op, const std::vector<Tensor>& t) {
  static const Kernel update = elementwise("update", "T a, T b -> T y, inout T z", "y = a - b; z = z + a;");
  switch (op) {
    case Op::copy: return ctx.assign(t[0], cast(t[1], t[0].dtype()));
    case Op::add: return ctx.assign(t[0], cast(t[1] + t[2], t[0].dtype()));
    case Op::select: return ctx.assign(t[0], where(t[3], t[1], t[2]));
    case Op::update: return update(ctx, t[1], t[2], t[0], t[3]);
  }
}

std::vector<DType> draw_dtypes(Random& random, Op op) {
  for (;;) {
    std::vector<DType> dtypes(op == Op::copy ? 2 : op == Op::add ? 3 : 4, random.pick(all_dtypes));
    if (op == Op::select) {
      dtypes[3] = DType::boolean;
      return dtypes;
    }
    for (DType& dtype : dtypes) dtype = random.one_in(2) ? dtype : random.pick(all_dtypes);
    bool valid = op != Op::update || dtypes[1] != DType::boolean;
    for (std::size_t i = 1; i < dtypes.size(); ++i) {
      for (std::size_t j = 1; j < i; ++j) valid = valid && promote(dtypes[i], dtypes[j]).has_value();
    }
    if (valid) return dtypes;
  }
}

void check(const Call& call, const Memory& memory, Random& random) {
  std::ostringstream description;
  description << seed_note() << ", op " << static_cast<int>(call.op) << " on";
  for (const Layout& layout : call.operands) description << ' ' << layout;
  SCOPED_TRACE(description.str());

  const Layout& out = call.operands[0];
  const bool computes = call.op == Op::add || call.op == Op::update;
  std::vector<Buffer> buffers = {Buffer(memory, out)};
  std::vector<Tensor> tensors = {buffers[0].tensor()};
  std::vector<Values> in(1);
  DType common = call.operands[1].dtype;
  for (std::size_t k = 1; k < call.operands.size(); ++k) {
    const Layout& layout = call.operands[k];
    buffers.emplace_back(memory, layout, computes ? random.modest_values(layout) : random.any_values(layout));
    tensors.push_back(buffers[k].tensor());
    in.push_back(buffers[k].initial(out.shape));
    common = promote(common, layout.dtype).value();
  }
  launch(memory.context, call.op, tensors);

  const DType compute = compute_type(common);
  const auto stored = [&](Value exact, DType to) { return convert(convert(exact, compute, compute), compute, to); };
  Values expected(out.numel());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    switch (call.op) {
      case Op::copy: expected[i] = convert(in[1][i], common, out.dtype); break;
      case Op::add: expected[i] = stored(in[1][i] + in[2][i], out.dtype); break;
      case Op::select: expected[i] = in[3][i] != Value(0) ? in[1][i] : in[2][i]; break;
      case Op::update:
        expected[i] = stored(in[1][i] - in[2][i], out.dtype);
        in[3][i] = stored(in[3][i] + in[1][i], call.operands[3].dtype);
        break;
    }
  }
  EXPECT_TRUE(buffers[0].holds(expected));
  for (std::size_t k = 1; k < buffers.size(); ++k) {
    EXPECT_TRUE(call.op == Op::update && k == 3 ? buffers[k].holds(in[k]) : buffers[k].unchanged());
  }
}

std::string schedule_of(const Call& call) {
  std::vector<Tensor> tensors;
  for (const Layout& layout : call.operands) tensors.push_back(layout.imagined(tensors.size()));
  const auto schedules = schedules_of([&](Context& dry) { launch(dry, call.op, tensors); });
  EXPECT_EQ(schedules.size(), 1U) << seed_note() << ", into " << call.operands[0];
  return schedules.at(0);
}

// Layouts of one kind, and the sizes at which their schedule changes its behaviour.
struct Family {
  std::string name;
  std::string schedule;
  std::vector<Shape> shapes;
  std::function<Layout(const Layout& dense, int operand)> arrange;
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

// Chunks hold 1 to 16 elements and blocks 256 to 1,024 chunks, so each boundary is a power of two or three times one.
std::vector<Shape> lengths() {
  std::vector<Shape> shapes;
  for (const std::int64_t edge : {4, 8, 16, 256, 512, 768, 1024, 2048, 3072, 4096, 8192, 16384}) {
    shapes.insert(shapes.end(), {{edge - 1}, {edge}, {edge + 1}});
  }
  return shapes;
}

template <class Change>
auto only(int which, Change change) {
  return [=](const Layout& layout, int operand) { return operand == which ? change(layout) : layout; };
}

auto stored_as(const Shape& order) {
  return [=](const Layout& layout) { return layout.stored(order); };
}

std::vector<Family> families() {
  const std::vector<Shape> aligned_rows = {{3, 16}, {257, 16}, {65, 48}, {7, 1008}, {5, 1024}, {3, 4112}};
  // Only above 2^18 elements do odd rows have kernels of their own.
  const std::vector<Shape> odd_rows = {{3, 17},   {255, 31},   {64, 33},   {7, 1023},  {5, 1025},
                                       {3, 4097}, {15421, 17}, {7945, 33}, {257, 1023}};
  const std::vector<Shape> short_rows = {{255, 2}, {1025, 2}, {341, 3}, {1366, 3}, {585, 7}, {131073, 2}, {37451, 7}};
  const std::vector<Shape> any_rows = {{65, 48}, {5, 1024}, {255, 31},  {3, 4097},
                                       {341, 3}, {64, 1},   {64, 4097}, {87383, 3}};
  const std::vector<Shape> tiles = {{181, 181}, {128, 256}, {127, 259}, {257, 129},
                                    {31, 1087}, {1025, 33}, {63, 527},  {513, 65}};
  const std::vector<Shape> cubes = {{64, 64, 64}, {33, 31, 35}, {65, 67, 31}, {32, 63, 64}};
  const std::vector<Shape> pixels = {{2, 2, 8193}, {3, 3, 4095}, {2, 4, 4096}, {1, 3, 11001}};
  const std::vector<Shape> deep = {{2, 2, 2, 2, 2, 2, 4}, {3, 2, 3, 2, 2, 2, 7}, {2, 3, 2, 2, 2, 2, 2, 2, 17}};
  const auto step = [](const Layout& l) { return l.stepped(2); };
  const auto flip = [](const Layout& l) { return l.flipped(l.shape.size() - 1); };
  const auto transpose = [](const Layout& l) { return l.transposed(); };
  const auto shift = [](const Layout& l) { return l.shifted(1); };

  return {
      {"Dense", "vector", lengths(), [](const Layout& l, int) { return l; }},
      {"MisalignedInput", "vector", lengths(), only(1, shift)},
      {"MisalignedOutput", "vector", lengths(), only(0, shift)},
      {"MisalignedAlike", "vector", lengths(), [](const Layout& l, int) { return l.shifted(3); }},
      {"FlippedInput", "vector", lengths(), only(1, flip)},
      {"FlippedOutput", "vector", any_rows, only(0, flip)},
      {"SteppedInput", "vector", lengths(), only(1, step)},
      {"SteppedOutput", "vector", lengths(), only(0, step)},
      {"AlignedRows", "vector", aligned_rows, [](const Layout& l, int k) { return l.padded(16 * (k + 1)); }},
      {"OddRows", "vector", odd_rows, [](const Layout& l, int k) { return l.padded(k == 0 ? 2 : k - 1); }},
      {"ShortRows", "vector", short_rows, [](const Layout& l, int k) { return l.padded(k % 2); }},
      {"BroadcastRow", "vector", any_rows, only(1, [](const Layout& l) { return dense(l.dtype, {l.shape[1]}); })},
      {"BroadcastColumn", "vector", any_rows,
       only(1,
            [](const Layout& l) {
              return dense(l.dtype, {l.shape[0], 1});
            })},
      {"TransposedInput", "tile", tiles, only(1, transpose)},
      {"TransposedOutput", "tile", tiles, only(0, transpose)},
      {"TransposedAskew",
       "exchange",
       {{363, 363}, {256, 512}, {31, 4231}, {4099, 33}},
       [](const Layout& l, int k) { return (k % 2 == 1 ? l.transposed().flipped(1) : l.padded(3)).shifted(k + 1); }},
      {"TransposedIntoWholeSectors",
       "tile",
       {{181, 192}, {127, 288}, {1025, 32}, {63, 544}},
       [](const Layout& l, int k) { return k == 1   ? l.transposed().shifted(1)
                                           : k == 2 ? l.padded(1)
                                                    : l; }},
      {"ThreeOrders", "exchange", cubes,
       [](const Layout& l, int k) {
         return l.stored({k % 3, (k + 1) % 3, (k + 2) % 3});
       }},
      {"TinyInnerInput", "tile", pixels, only(1, transpose)},
      {"TinyInnerOutput", "tile", pixels, only(0, transpose)},
      {"Permuted", "tile", {{3, 33, 5, 2, 37}, {2, 64, 3, 3, 32}}, only(1, stored_as({2, 4, 0, 3, 1}))},
      {"ManyDimensions", "general", deep, [](const Layout& l, int k) { return l.unmergeable().flipped(k); }},
  };
}

// One op and one choice of dtypes at every size, so that a round needs few kernels.
std::vector<Call> draw_round(const Family& family, int round, Random& random) {
  const auto op = static_cast<Op>(round % op_count);
  const std::vector<DType> dtypes = draw_dtypes(random, op);
  std::vector<Call> calls;
  for (const Shape& shape : family.shapes) {
    Call& call = calls.emplace_back(Call{op, {}});
    for (int k = 0; k < std::ssize(dtypes); ++k) call.operands.push_back(family.arrange(dense(dtypes[k], shape), k));
  }
  return calls;
}

class LayoutFamily : public ::testing::TestWithParam<Family> {};
INSTANTIATE_TEST_SUITE_P(Every, LayoutFamily, ::testing::ValuesIn(families()), ::testing::PrintToStringParamName());

TEST_P(LayoutFamily, AgreesWithANaiveLoop) {
  for (int round = 0; round < scaled(op_count) && !HasFailure(); ++round) {
    Random random(GetParam().name, round);
    int turn = round;
    for (const Call& call : draw_round(GetParam(), round, random)) check(call, memory_for_round(turn++), random);
  }
}

TEST_P(LayoutFamily, ReachesItsSchedule) {
  for (int round = 0; round < op_count; ++round) {
    Random random(GetParam().name, round);
    std::set<std::string> reached;
    for (const Call& call : draw_round(GetParam(), round, random)) {
      reached.insert(schedule_of(call));
    }
    EXPECT_THAT(reached, ::testing::Contains(GetParam().schedule)) << seed_note() << ", round " << round;
  }
}

Shape draw_shape(Random& random, int rank) {
  Shape shape(rank);
  std::int64_t room = random.one_in(3) ? 100000 : 5000;
  for (std::int64_t& size : shape) {
    size = random.one_in(3) ? random.between(1, 5) : (std::int64_t{1} << random.between(2, 10)) + random.between(-1, 1);
    if (size > room) size = std::min(room, random.between(2, 7));
    room /= size;
  }
  if (rank > 0) std::swap(shape.front(), shape[random.between(0, rank - 1)]);
  if (rank > 0 && random.one_in(25)) shape[random.between(0, rank - 1)] = 0;
  return shape;
}

Call draw_call(Random& random, Op op, const Shape& shape) {
  Call call{op, {}};
  for (const DType dtype : draw_dtypes(random, op)) {
    const bool written = call.operands.empty() || (op == Op::update && call.operands.size() == 3);
    Layout layout = written ? random.layout(dtype, shape) : random.broadcasting_layout(dtype, shape);
    // A 0-dim tensor beside others is weak, which the naive loop doesn't model.
    if (layout.shape.empty() && !shape.empty()) layout = dense(dtype, {1});
    call.operands.push_back(layout);
  }
  return call;
}

class AnyLayout : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(OfRank, AnyLayout, ::testing::Range(0, 9));

TEST_P(AnyLayout, AgreesWithANaiveLoop) {
  for (int round = 0; round < scaled(8) && !HasFailure(); ++round) {
    Random random("rank " + std::to_string(GetParam()), round);
    const Shape shape = draw_shape(random, GetParam());
    check(draw_call(random, static_cast<Op>(round / 2 % op_count), shape), memory_for_round(round), random);
  }
}

// Draws calls of so many elements, and checks the first that has that schedule.
void check_one_with(std::string_view schedule, int rank, double fewest, double most, int round) {
  Random random(std::string(schedule) + " of rank " + std::to_string(rank), round);
  for (;;) {
    Shape shape(rank);
    for (std::int64_t& size : shape) size = random.between(2, std::int64_t{2} << random.between(0, 11));
    const double elements = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
    if (elements < fewest || elements > most) continue;
    const Call call = draw_call(random, static_cast<Op>(round / 2 % op_count), shape);
    if (schedule_of(call) == schedule) return check(call, memory_for_round(round), random);
  }
}

class AnyLargeWalk : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(OfRank, AnyLargeWalk, ::testing::Range(2, 6));

TEST_P(AnyLargeWalk, AgreesWithANaiveLoop) {
  for (int round = 0; round < scaled(2 * op_count) && !HasFailure(); ++round)
    check_one_with("vector", GetParam(), (1 << 18) + 1, 300000, round);
}

class AnyExchange : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(OfRank, AnyExchange, ::testing::Range(2, 7));

TEST_P(AnyExchange, AgreesWithANaiveLoop) {
  for (int round = 0; round < scaled(2 * op_count) && !HasFailure(); ++round)
    check_one_with("exchange", GetParam(), 0, 200000, round);
}

// Each innermost row is shorter than a sector, so it can only move in vectors as part of a longer run.
TEST(Exchange, ReadsThroughNarrowGapsOfAnInput) {
  int round = 0;
  for (const Layout& layout :
       {dense(DType::u8, {41, 3001, 9}), dense(DType::f16, {41, 1001, 11}), dense(DType::f32, {301, 97, 5})}) {
    const Layout gapped = layout.padded(1);
    const Layout output = layout.stored({2, 1, 0});
    for (const Layout& input : {gapped, gapped.flipped(1).shifted(3), gapped.flipped(2)}) {
      const auto copy = [&](const Context& dry) { dry.assign(output.imagined(0), input.imagined(1)); };
      EXPECT_THAT(explain("sm_90", copy).at(0).source,
                  ::testing::HasSubstr("reads unaligned vectors through shared memory"))
          << input;
      Random random("narrow gaps", round);
      check({Op::copy, {output, input}}, memory_for_round(round++), random);
    }
  }
}

TEST(Exchange, ReplacesATileThatWouldLeaveShortRuns) {
  const Layout layout = dense(DType::u8, {80, 64, 176, 32, 6});
  EXPECT_EQ(schedule_of({Op::copy, {layout.stored({4, 3, 0, 1, 2}), layout.flipped(4)}}), "exchange");
  const Layout images = dense(DType::f16, {64, 192, 112, 112});
  EXPECT_EQ(schedule_of({Op::copy, {images.stored({0, 2, 3, 1}), images}}), "tile");
}

TEST(Exchange, RunsABodyOnceForEachElement) {
  const Context ctx = context();
  const Kernel tally =
      elementwise("tally", "T a -> inout T z, inout int64_t runs[]", "z += a; atomic_add(runs(0), 1);");
  for (const DType dtype : {DType::f16, DType::f64}) {
    const Layout layout = dense(dtype, {701, 1003}).shifted(3);
    Random random("odd boxes");
    const Buffer a(ctx, layout.transposed(), random.modest_values(layout));
    const Buffer z(ctx, layout, random.modest_values(layout));
    const Tensor runs = tensor_of<std::int64_t>(ctx, {0});
    const auto call = [&](const Context& in) { tally(in, a.tensor(), z.tensor(), runs); };
    EXPECT_THAT(schedules_of(call), ::testing::ElementsAre("exchange"));
    call(ctx);
    Values expected = z.initial();
    const Values added = a.initial();
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += added[i];
    EXPECT_TRUE(z.holds(expected));
    EXPECT_THAT(ctx.download<std::int64_t>(runs), ::testing::ElementsAre(layout.numel()));
  }
}

TEST(Exchange, TakesFourOrdersAtOnce) {
  const Context ctx = context();
  const Kernel mix = elementwise("mix", "T a, T b, T c -> inout T z", "z += a - b + c * T(coord(1) % 2);");
  const Layout layout = dense(DType::f32, {13, 55, 59, 25});
  Random random("four orders");
  const Buffer a(ctx, layout.stored({0, 3, 1, 2}).flipped(1), random.modest_values(layout));
  const Buffer b(ctx, layout.stored({2, 1, 3, 0}).flipped(3), random.modest_values(layout));
  const Buffer c(ctx, layout.stored({2, 3, 0, 1}).shifted(5), random.modest_values(layout));
  const Buffer z(ctx, layout.flipped(0), random.modest_values(layout));
  const auto call = [&](const Context& in) { mix(in, a.tensor(), b.tensor(), c.tensor(), z.tensor()); };
  EXPECT_THAT(schedules_of(call), ::testing::ElementsAre("exchange"));
  call(ctx);
  Values expected = z.initial();
  const std::vector<Values> in = {a.initial(), b.initial(), c.initial()};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const bool is_odd = i / 25 / 59 % 55 % 2 == 1;
    expected[i] += in[0][i] - in[1][i] + (is_odd ? in[2][i] : Value(0));
  }
  EXPECT_TRUE(z.holds(expected));
  EXPECT_TRUE(a.unchanged() && b.unchanged() && c.unchanged());
}

Expr draw_expression(Random& random, const std::vector<Tensor>& inputs) {
  std::vector<Expr> nodes(inputs.begin(), inputs.end());
  Expr result = nodes[0] * nodes[1] + nodes[2];
  for (int i = 0; i < 4; ++i) {
    const auto unary = random.pick({sin, tanh, erf, sigmoid, silu, atan, asinh, frac});
    const auto binary = random.pick({add, sub, mul, div, atan2, hypot, logaddexp});
    const Expr other = random.pick(nodes);
    result = lerp(binary(unary(result), other), result, 0.3);
    nodes.push_back(result);
  }
  return result;
}

class AnyExpression : public ::testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(Of, AnyExpression, ::testing::Values(DType::f16, DType::bf16, DType::f32, DType::f64),
                         ::testing::PrintToStringParamName());

TEST_P(AnyExpression, GivesTheSameBitsInEveryLayout) {
  SCOPED_TRACE(seed_note());
  const Layout plain = dense(GetParam(), {2, 2, 2, 2, 2, 33, 35});
  const std::vector<std::vector<Layout>> arrangements = {
      std::vector<Layout>(4, plain.unmergeable()),
      std::vector<Layout>(4, plain),
      {plain, plain.transposed(), plain, plain.transposed()},
      {plain.padded(1), plain.shifted(1), plain.flipped(6), plain.stepped(2)},
  };
  for (int round = 0; round < scaled(1) && !HasFailure(); ++round) {
    Values by_general_kernel;
    int turn = 0;
    for (const std::vector<Layout>& layouts : arrangements) {
      Random random("expression of " + std::string(name_of(GetParam())), round);
      const Memory memory = memory_for_round(turn++);
      const Buffer out(memory, layouts[0]);
      const Buffer a(memory, layouts[1], random.modest_values(plain));
      const Buffer b(memory, layouts[2], random.modest_values(plain));
      const Buffer c(memory, layouts[3], random.modest_values(plain));
      memory.context.assign(out.tensor(), draw_expression(random, {a.tensor(), b.tensor(), c.tensor()}));
      if (by_general_kernel.empty()) by_general_kernel = out.read();
      EXPECT_TRUE(out.holds(by_general_kernel)) << "round " << round << ", from " << layouts[1];
    }
  }
}

}  // namespace
}  // namespace kiln::testing

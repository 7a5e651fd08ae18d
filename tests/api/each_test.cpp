// Kernels over lists, against a loop of calls.

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;
using Tensors = std::vector<Tensor>;

const Kernel axpy = elementwise("axpy", "T x, float a -> inout T y", "y += a * x;");

// Their sums round differently in each order.
Values thirds(Random& random, const Layout& layout) {
  Values values = random.modest_values(layout);
  for (Value& value : values) value /= 3;
  return values;
}

// The kernel takes a list of inputs, a list of numbers, one tensor for all, and a list of outputs.
void expect_as_loop(const Kernel& kernel, const std::string& label, const std::function<Shape(Random&)>& draw_shape,
                    bool reduces_rows = false) {
  for (int round = 0; round < scaled(on_gpu() ? 8 : 1); ++round) {
    Random random(label, round);
    SCOPED_TRACE(::testing::Message() << "round " << round << " of " << seed_note());
    const Memory memory = memory_for_round(round);
    const Tensor shared = memory.context.upload(std::vector<float>{0.7F}, {});
    std::vector<Buffer> inputs, outputs;
    std::vector<Values> expected;
    std::vector<double> numbers;
    Tensors xs, ys;
    for (int position = 0; position < (on_gpu() ? 24 : 6); ++position) {
      const Shape shape = draw_shape(random);
      const DType dtype = random.one_in(4) ? DType::f16 : DType::f32;
      const auto layout_for = [&](const Shape& its) {
        return random.one_in(3) ? random.layout(dtype, its) : dense(dtype, its);
      };
      const Layout in = layout_for(shape),
                   out = layout_for(reduces_rows ? Shape(shape.begin(), shape.end() - 1) : shape);
      const Values before = thirds(random, out);
      xs.push_back(inputs.emplace_back(memory, in, thirds(random, in)).tensor());
      ys.push_back(outputs.emplace_back(memory, out, before).tensor());
      const Buffer alone(memory, out, before);
      kernel(memory.context, xs.back(), numbers.emplace_back(position + 0.1), shared, alone.tensor());
      expected.push_back(alone.read());
    }
    kernel.each(memory.context, xs, numbers, shared, ys);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      EXPECT_TRUE(outputs[i].holds(expected[i])) << i << ": " << inputs[i].layout() << " to " << outputs[i].layout();
  }
}

Shape any_matrix(Random& random) { return {random.pick({0, 1, 3, 40, 200}), random.pick({1, 7, 64, 200, 1027})}; }

TEST(Each, OfAnElementwiseKernelIsALoopOfCalls) {
  expect_as_loop(elementwise("step", "T x, float a, float b -> inout T y", "y = y * b + a * x;"), "step", any_matrix);
}

TEST(Each, GivesEachMemberItsOwnCoordinatesAndTables) {
  expect_as_loop(
      elementwise("mirror", "T x[], float a, float b -> T y", "y = x(coord(0), size(1) - 1 - coord(1)) * a + b;"),
      "mirror", any_matrix);
}

TEST(Each, OfARowKernelIsALoopOfCalls) {
  expect_as_loop(rowwise("centre", "T x, float a, float b -> T y", "y = (x - mean(x)) * a + b;"), "centre", any_matrix);
}

TEST(Each, GivesLongRowsTheirOwnScratch) {
  const auto long_rows = [](Random& random) {
    return Shape{random.between(1, 2), random.pick({0, 20'000, 24'576, 70'000})};
  };
  expect_as_loop(rowwise("squares", "T x, float a, float b -> row T y", "y = mean(x * x) / 64 * a + b;"), "squares",
                 long_rows, true);
}

TEST(Each, TransposesMembers) {
  const Context ctx = context();
  Tensors xs, ys;
  for (const std::int64_t size : {256, 512, 384}) {
    xs.push_back(ctx.eval(cast(arange(0, size * 256), DType::f32)).reshape({size, 256}).transpose(0, 1));
    ys.push_back(ctx.empty({256, size}, DType::f32));
  }
  const Kernel copy = elementwise("copy", "T x -> T y", "y = x;");
  EXPECT_THAT(schedules_of([&](Context& dry) { copy.each(dry, xs, ys); }), Each("tile"));
  copy.each(ctx, xs, ys);
  for (std::size_t i = 0; i < xs.size(); ++i) EXPECT_EQ(ctx.download<float>(ys[i]), ctx.download<float>(xs[i]));
}

TEST(Each, TakesHundredsOfTensorsInAFewLaunchesAndAgainWithOthers) {
  const Context ctx = context();
  for (const float a : {2.0F, 3.0F}) {
    const Tensor x = ctx.eval(cast(arange(0, 500 * 48), DType::f32)), y = ctx.eval(x * 0.5);
    Tensors xs, ys;
    for (int i = 0; i < 500; ++i) {
      xs.push_back(x.slice(0, i * 48, i * 48 + i % 48));
      ys.push_back(y.slice(0, i * 48, i * 48 + i % 48));
    }
    EXPECT_THAT(explain("sm_90", [&](Context& dry) { axpy.each(dry, xs, a, ys); }), SizeIs(3));
    axpy.each(ctx, xs, a, ys);
    const std::vector<float> got = ctx.download<float>(y);
    for (int i = 0; i < 500 * 48; ++i)
      ASSERT_EQ(got[i], (i % 48 < i / 48 % 48 ? a + 0.5F : 0.5F) * static_cast<float>(i)) << i;
  }
}

TEST(Each, TakesExpressionsAndArgumentsThatAreLeftOut) {
  const Context ctx = context();
  const Kernel scale = elementwise("scale", "T x, T w = 10 -> T y", "y = x * w;");
  const Tensor a = tensor_of<float>(ctx, {1, 3}), b = tensor_of<float>(ctx, {2, 4, 6});
  const Tensors ys{ctx.empty({2}, DType::f32), ctx.empty({3}, DType::f32)};
  scale.each(ctx, std::vector<Expr>{a - mean(a), b - mean(b)}, std::vector<std::optional<Tensor>>{std::nullopt, b}, ys);
  EXPECT_THAT(ctx.download<float>(ys[0]), ElementsAre(-10, 10));
  EXPECT_THAT(ctx.download<float>(ys[1]), ElementsAre(-4, 0, 12));
}

TEST(Each, JoinsTheLaunchesOfItsExpressionsToo) {
  const Context ctx = context();
  const Tensors ys{tensor_of<float>(ctx, {1, 3}), tensor_of<float>(ctx, {2, 4}), tensor_of<float>(ctx, {0, 1})};
  const std::vector<Expr> totals{sum(ys[0]), sum(ys[1]), sum(ys[2])};
  EXPECT_THAT(explain("sm_90", [&](Context& dry) { axpy.each(dry, totals, 1.0, ys); }), SizeIs(2));
  axpy.each(ctx, totals, 1.0, ys);
  EXPECT_THAT(ctx.download<float>(ys[0]), ElementsAre(5, 7));
  EXPECT_THAT(ctx.download<float>(ys[1]), ElementsAre(8, 10));
  EXPECT_THAT(ctx.download<float>(ys[2]), ElementsAre(1, 2));
}

TEST(Each, ComputesAnExpressionForAllPositionsOnceAndFirst) {
  const Context ctx = context();
  const Kernel scale = elementwise("scale", "float by, float plus -> inout T g", "g = g * by + plus;");
  const Tensors grads{tensor_of<float>(ctx, {3, 3}), tensor_of<float>(ctx, {5, 5})};
  const Expr by = 1 / (sum(grads[0]) + sum(grads[1])), plus = cast(grads[0], DType::f16) * 683;
  scale.each(ctx, by, plus, grads);
  EXPECT_THAT(ctx.download<float>(grads[0]), Each(2049 + 3.0F / 16));
  EXPECT_THAT(ctx.download<float>(grads[1]), Each(2049 + 5.0F / 16));
}

TEST(Each, RunsAMemberAfterThoseThatItDependsOn) {
  const Context ctx = context();
  const Kernel next = elementwise("next", "int x -> int y", "y = x + 1;");
  const Tensor all = ctx.eval(cast(arange(0, 40, 10), DType::i32));
  const auto at = [&](int i) { return all.slice(0, i, i + 1); };
  const Tensors from{at(0), at(1), at(3), at(0)}, to{at(1), at(2), at(0), at(3)};
  EXPECT_THAT(explain("sm_90", [&](Context& dry) { next.each(dry, from, to); }), SizeIs(3));
  next.each(ctx, from, to);
  EXPECT_THAT(ctx.download<int>(all), ElementsAre(31, 1, 2, 32));
}

TEST(Each, SeesThatTensorsOfTheSameShapesNowOverlap) {
  const Context ctx = context();
  const Tensor all = ctx.upload(std::vector<float>(32, 1), {32});
  const auto at = [&](int i) { return all.slice(0, 8 * i, 8 * i + 8); };
  axpy.each(ctx, Tensors{at(0), at(1)}, 1.0, Tensors{at(2), at(3)});
  EXPECT_THAT(
      [&] {
        axpy.each(ctx, Tensors{at(0), at(1)}, 1.0, Tensors{at(2), at(2)});
      },
      ThrowsMessage<ValueError>(HasSubstr("y at position 0 and y at position 1 may overlap")));
  EXPECT_THROW(axpy.each(ctx, Tensors{at(0), at(1)}, 1.0, at(2)), ValueError);
  EXPECT_THROW(axpy.each(ctx, Tensors{at(0), at(0)}, 1.0, Tensors{at(2), all.slice(0, 20, 28)}), ValueError);
  EXPECT_THAT(ctx.download<float>(all.slice(0, 16, 32)), Each(2));
}

TEST(Each, LetsAllMembersAddToOneTable) {
  const Context ctx = context();
  const Kernel total =
      rowwise("total", "int x -> inout int total[]", "int all = sum(x); if (coord(0) == 0) atomic_add(total(), all);");
  const Tensor sum = ctx.upload(std::vector<int>{100}, {});
  total.each(ctx, Tensors{tensor_of<int>(ctx, {1, 2}), tensor_of<int>(ctx, {3, 4}), tensor_of<int>(ctx, {5, 6})}, sum);
  EXPECT_THAT(ctx.download<int>(sum), ElementsAre(121));
}

TEST(Each, ReportsABadIndexOfAnyMember) {
  const Context ctx = context();
  const Kernel pick = elementwise("pick", "float table[], int i -> float y", "y = table(i);");
  const Tensors ys{ctx.empty({2}, DType::f32), ctx.empty({2}, DType::f32)};
  pick.each(ctx, tensor_of<float>(ctx, {5, 6}), Tensors{tensor_of<int>(ctx, {1, 0}), tensor_of<int>(ctx, {0, 9})}, ys);
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->index(), 9);
  EXPECT_THAT(ctx.download<float>(ys[0]), ElementsAre(6, 5));
}

TEST(Each, RefusesAWrongListBeforeItWritesAnything) {
  const Context ctx = context();
  const Tensor one = tensor_of<float>(ctx, {1, 2}), other = tensor_of<float>(ctx, {1, 2, 3}),
               x = tensor_of<float>(ctx, {7, 7});
  EXPECT_THAT(
      [&] {
        axpy.each(ctx, Tensors{x}, 1.0, Tensors{one, other});
      },
      ThrowsMessage<ValueError>(HasSubstr("y has 2, but x has 1")));
  EXPECT_THAT(
      [&] {
        axpy.each(ctx, Tensors{x, x}, 1.0, Tensors{one, other});
      },
      ThrowsMessage<ShapeError>(AllOf(HasSubstr("does not broadcast"), HasSubstr("position 1"))));
  EXPECT_THROW(axpy.each(ctx, x, 1.0, one), TypeError);
  EXPECT_THROW(axpy.each(ctx, Tensors{x}, Tensors{one}), TypeError);
  EXPECT_THROW(axpy.each(ctx, Tensors(16'385, x), 1.0, one), ValueError);
  axpy.each(ctx, Tensors{}, 1.0, Tensors{});
  EXPECT_THAT(ctx.download<float>(one), ElementsAre(1, 2));
}

TEST(Each, ChecksItsNumbersInEveryCall) {
  const Context ctx = context();
  const Kernel fill = elementwise("fill", "int8_t value -> int y", "y = value;");
  const Tensors ys{ctx.empty({2}, DType::i32), ctx.empty({2}, DType::i32)};
  fill.each(ctx, std::vector{1, 2}, ys);
  EXPECT_THROW(fill.each(ctx, std::vector{3, 300}, ys), ValueError);
  EXPECT_THAT(ctx.download<int>(ys[0]), Each(1));
}

}  // namespace
}  // namespace kiln::testing

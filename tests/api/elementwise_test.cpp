// Users' kernels: what a signature means, what a body can see, and how mistakes in either are reported.

#include <gmock/gmock.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Ne;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

// At namespace scope, because defining a kernel must be safe there, even a wrong one.
const Kernel copy = elementwise("copy", "T x -> T y", "y = x;");
const Kernel nonsense = elementwise("nonsense", "-> ->", "}{");

class Elementwise : public ::testing::Test {
 protected:
  Tensor ints(const std::vector<int>& values, DType dtype = DType::i32) const { return tensor_of(ctx, values, dtype); }
  Tensor floats(const std::vector<float>& values, DType dtype = DType::f32) const {
    return tensor_of(ctx, values, dtype);
  }
  std::vector<double> read(const Tensor& tensor) const { return ctx.download<double>(tensor); }

  // Calls a kernel with these inputs and one f64 output of `size` elements.
  template <class... Inputs>
  std::vector<double> run(const Kernel& kernel, int size, const Inputs&... inputs) const {
    const Tensor out = ctx.empty({size}, DType::f64);
    kernel(ctx, inputs..., out);
    return read(out);
  }

  const Context ctx = context();
};

TEST_F(Elementwise, UpdatesSeveralInoutsOfDifferentDtypes) {
  const Kernel sgd =
      elementwise("sgd", "G grad, float lr -> inout T p, inout float m", "m = 0.5f * m + grad; p -= lr * m;");
  const Buffer p(ctx, dense(DType::f16, {3}).stepped(2), {10, 20, 30});
  const Buffer m(ctx, dense(DType::f32, {3}).flipped(0), {2, 4, 6});
  sgd(ctx, floats({1, 2, 5}, DType::bf16), 0.25, p.tensor(), m.tensor());
  EXPECT_TRUE(m.holds({2, 4, 8}));
  EXPECT_TRUE(p.holds({9.5, 19, 28}));
}

TEST_F(Elementwise, TypeVariableIsThePromotedTypeOfItsInputs) {
  const Kernel width = elementwise("width", "T1 a, T1 b -> double y", "y = sizeof(T1) + (T1(1) / T1(2));");
  EXPECT_THAT(run(width, 1, ints({1}, DType::i8), ints({1}, DType::u8)), ElementsAre(2));
  EXPECT_THAT(run(width, 1, ints({1}, DType::i8), 1), ElementsAre(1));
  EXPECT_THAT(run(width, 1, ints({1}, DType::i64), 0.5), ElementsAre(4.5));
  EXPECT_THAT(run(width, 1, ints({1}, DType::f8e4m3), ints({1}, DType::f16)), ElementsAre(4.5));
  EXPECT_THROW(run(width, 1, ints({1}, DType::u64), ints({1}, DType::i8)), TypeError);
}

TEST_F(Elementwise, TypeVariableWithNoInputIsThatOfItsOutputs) {
  EXPECT_THAT(run(elementwise("third", "int x -> T y", "y = T(x) / 3;"), 1, 1), ElementsAre(1.0 / 3));
}

TEST_F(Elementwise, OutputsStartAsZeroAndAreStoredHoweverTheBodyEnds) {
  const Kernel early = elementwise("early", "int x -> int y", "if (x == 0) return; y += 5; if (x == 1) return; y = 9;");
  const Buffer out(ctx, dense(DType::i32, {3}));
  early(ctx, ints({0, 1, 2}), out.tensor());
  EXPECT_TRUE(out.holds({0, 5, 9}));
}

TEST_F(Elementwise, StoresConvertLikeCastButLoadsNeverLoseAKindOrBits) {
  const Buffer out(ctx, dense(DType::i8, {3}));
  const Kernel as_int = elementwise("as_int", "int x -> int y", "y = x;");
  EXPECT_THROW(as_int(ctx, ints({1, 2, 3}, DType::i64), out.tensor()), TypeError);
  EXPECT_THROW(as_int(ctx, floats({1, 2, 3}), out.tensor()), TypeError);
  EXPECT_THROW(as_int(ctx, std::int64_t{1} << 40, out.tensor()), ValueError);
  EXPECT_TRUE(out.unchanged());
  elementwise("as_float", "float x -> float y", "y = x * 1.5f;")(ctx, ints({-1000, 3, 1000}), out.tensor());
  EXPECT_TRUE(out.holds({-128, 4, 127}));
}

TEST_F(Elementwise, FusesAnExprArgument) {
  const Kernel product = elementwise("product", "T a, T b -> T y", "y = a * b;");
  const Tensor x = floats({1, 2, 3});
  EXPECT_THAT(run(product, 3, x + 1, where(x > 1, x, 0)), ElementsAre(0, 6, 12));
  EXPECT_THAT(schedules_of([&](Context& dry) { product(dry, x + 1, -x, dry.empty({3}, DType::f32)); }), SizeIs(1));
  EXPECT_THAT(run(product, 3, index_select(x, 0, ints({2, 2, 0})), x), ElementsAre(3, 6, 3));
}

TEST_F(Elementwise, OptionalParameterIsItsDefaultWhenLeftOut) {
  const Kernel scale = elementwise("scale", "T x, T w = 3 -> T y", "y = x * w; if constexpr (given(w)) y += 100;");
  const Tensor x = floats({1, 2});
  EXPECT_THAT(run(scale, 2, x, none), ElementsAre(3, 6));
  EXPECT_THAT(run(scale, 2, x, std::optional<Tensor>()), ElementsAre(3, 6));
  EXPECT_THAT(run(scale, 2, x, std::optional<Tensor>(x)), ElementsAre(101, 104));
  EXPECT_THROW(run(scale, 2, none, x), TypeError);
}

TEST_F(Elementwise, ConstexprParameterGivesOneKernelForEachValue) {
  const Kernel sized = elementwise(unique_name("sized"), "constexpr int k -> double y", "y = sizeof(char[k]);");
  const std::uint64_t before = cache_stats(device()).loads;
  for (const int k : {3, 5, 3}) EXPECT_THAT(run(sized, 1, k), ElementsAre(k));
  EXPECT_EQ(cache_stats(device()).loads, before + 2);
  EXPECT_THROW(run(sized, 1, ints({3})), TypeError);
}

TEST_F(Elementwise, CoordAndSizeReferToTheCallsShapeWhateverTheLayout) {
  const Kernel number = elementwise("number", "-> int64_t y", R"(
    static_assert(sizeof(coord(0)) == 8 && sizeof(size(0)) == 8);
    y = ((coord(0) * size(1) + coord(1)) * size(-2) + coord(-2)) * size(3) + coord(-1);)");
  const Layout plain = dense(DType::i32, {3, 1, 7, 33});
  for (const Layout& layout : {plain, plain.stored({3, 1, 0, 2}), plain.flipped(0).flipped(3).shifted(1)}) {
    const Buffer out(ctx, layout);
    number(ctx, out.tensor());
    const Shape expected = iota(layout.numel());
    EXPECT_TRUE(out.holds(Values(expected.begin(), expected.end())));
  }
}

TEST_F(Elementwise, CoordIsRightInsideTiles) {
  const Kernel subtract = elementwise("subtract", "int64_t x -> int64_t y", "y = x - coord(1) * size(0) - coord(0);");
  const Tensor out = ctx.empty({131, 257}, DType::i64);
  subtract(ctx, ctx.upload(iota(out.numel()), {257, 131}).transpose(0, 1), out);
  EXPECT_THAT(read(out), Each(0));
}

TEST_F(Elementwise, OverGivesTheShapeWhereNoOperandDoes) {
  const Kernel diagonals =
      elementwise("diagonals", "-> inout int32_t counts[]", "atomic_add(counts(coord(0) + coord(1)), 1);");
  const Tensor counts = ints({0, 0, 0, 0});
  diagonals.over({2, 3})(ctx, counts);
  EXPECT_THAT(read(counts), ElementsAre(1, 2, 2, 1));
  diagonals.over({0, 3})(ctx, counts);
  EXPECT_THAT(read(counts), ElementsAre(1, 2, 2, 1));
}

TEST_F(Elementwise, CastRoundsToADtypeAndReturnsItsComputeType) {
  const Kernel residual = elementwise("residual", "float x -> inout T r, float seen, float brain", R"(
    static_assert(sizeof(cast<f16>(x)) == sizeof(float));
    r = cast<dtype_of(r)>(r + x);
    seen = r;
    brain = cast<bf16>(257 * x);)");
  const Tensor seen = floats({0});
  const Tensor brain = floats({0});
  residual(ctx, floats({1}), floats({2048}, DType::f16), seen, brain);
  EXPECT_THAT(read(seen), ElementsAre(2048));
  EXPECT_THAT(read(brain), ElementsAre(256));
  residual(ctx, floats({1}), floats({2048}), seen, brain);
  EXPECT_THAT(read(seen), ElementsAre(2049));
}

TEST_F(Elementwise, PreambleAddsTypesAndFunctions) {
  const Kernel cube = elementwise("cube", "T x -> T y", "y = cubed(Box<T>{x});", {.preamble = R"(
    template <class V> struct Box { V value; };
    template <class V> __device__ V cubed(Box<V> box) { return box.value * square(box.value); })"});
  EXPECT_THAT(run(cube, 2, ints({2, -3})), ElementsAre(8, -27));
}

TEST_F(Elementwise, FastMathIsAnotherKernelWithNearlyTheSameResult) {
  const std::string name = unique_name("fast");
  const Tensor x = floats({1});
  const std::uint64_t before = cache_stats(device()).loads;
  for (const bool fast : {false, true}) {
    const Tensor y = floats({0});
    elementwise(name, "float x -> float y", "y = exp(x) / (x + x);", {.fast_math = fast})(ctx, x, y);
    EXPECT_THAT(ctx.download<float>(y), ElementsAre(FloatNear(1.3591409F, 1e-4F)));
  }
  EXPECT_EQ(cache_stats(device()).loads, before + 2);
}

TEST_F(Elementwise, BodySeesWhatACudaProgrammerExpects) {
  const Kernel familiar = elementwise("familiar", "float x, int which -> double y", R"(
    switch (which) {
      case 0: y = expf(x - 4) + sqrtf(x) + fabsf(-x) + floorf(x / 3); break;
      case 1: y = fmaf(x, x, 1); break;
      case 2: y = min(which, int64_t(7)) + max(x, 2) + fminf(x, INFINITY) + fmaxf(x, NAN); break;
      case 3: y = (int64_t(1) << 40) + uint8_t(which + 256); break;
      case 4: y = -INFINITY; break;
      default: y = 0.1 * which;
    }
    if (x < 0) printf("negative: %f\n", x);)");
  EXPECT_THAT(run(familiar, 6, floats({4}), ints({0, 1, 2, 3, 4, 5})),
              ElementsAre(8, 17, 14, 0x1p40 + 3, -std::numeric_limits<double>::infinity(), 0.5));
}

TEST_F(Elementwise, AParameterHidesAFunctionThatStaysInNamespaceKiln) {
  const Kernel hiding = elementwise("hiding", "float abs, float min -> float exp", "exp = kiln::abs(abs) + min;");
  EXPECT_THAT(run(hiding, 1, floats({-2}), 1), ElementsAre(3));
}

TEST_F(Elementwise, ParametersMayHaveTheNamesThatAGeneratorWouldUse) {
  const Kernel plain = elementwise("kernel", "int i, int n, int args, int index, int in0 -> int out",
                                   "int offset = i + n; out = offset + args + index + in0; // no newline follows");
  EXPECT_THAT(run(plain, 1, ints({1}), 2, 4, 8, 16), ElementsAre(31));
}

TEST_F(Elementwise, CopiesItsTextWhenItIsDefined) {
  std::string body = "y = x + 1;";
  const Kernel kernel = elementwise("kept", "int x -> int y", body);
  body.assign(body.size(), '?');
  EXPECT_THAT(run(kernel, 1, 1), ElementsAre(2));
}

using Table = Elementwise;

TEST_F(Table, IsIndexedWholeAndNotBroadcast) {
  const Kernel embed = elementwise("embed", "T table[], int64_t id -> T y",
                                   "y = table(id, coord(-1)) + 10 * table.size(0) + 100 * table.size(-1);");
  const Buffer table(ctx, dense(DType::f16, {3, 2}).transposed().flipped(0), {1, 2, 3, 4, 5, 6});
  const Buffer out(ctx, dense(DType::f32, {4, 2}));
  embed(ctx, table.tensor(), ints({2, 0, 0, 1}).unsqueeze(1), out.tensor());
  EXPECT_TRUE(out.holds({235, 236, 231, 232, 231, 232, 233, 234}));
}

TEST_F(Table, TakesItsOwnModeOrElseTheContexts) {
  struct Case {
    std::string mode;
    Bounds bounds;
    Values read, written;
  };
  for (const Case& c :
       {Case{"check", Bounds::check, {0, 30, 0}, {0, 0, 2, 0}},
        Case{"clamp", Bounds::clamp, {10, 30, 40}, {1, 0, 2, 3}},
        Case{"wrap", Bounds::wrap, {40, 30, 20}, {0, 3, 2, 1}}, Case{"skip", Bounds::skip, {0, 30, 0}, {0, 0, 2, 0}}}) {
    for (const std::string& mode : {c.mode, std::string()}) {
      SCOPED_TRACE(c.mode + " as [" + mode + "]");
      const Context other = context({.bounds = mode.empty() ? c.bounds : Bounds::unchecked});
      const Buffer got(other, dense(DType::i32, {3}));
      const Buffer target(other, dense(DType::i32, {4}), Values(4, 0));
      const std::string inputs = "T from[" + mode + "], int64_t at", outputs = " -> T y, T to[" + mode + "]";
      const Kernel both = elementwise("both", inputs + outputs, "y = from(at); to(at) = coord(0) + 1;");
      both(other, ints({10, 20, 30, 40}), tensor_of(other, Shape{-1, 2, (std::int64_t{1} << 32) + 1}), got.tensor(),
           target.tensor());
      EXPECT_EQ(fault_of(other).has_value(), c.bounds == Bounds::check);
      EXPECT_TRUE(got.holds(c.read));
      EXPECT_TRUE(target.holds(c.written));
    }
  }
}

TEST_F(Table, ThatIsUncheckedReadsGoodIndices) {
  const Kernel lookup = elementwise("lookup", "T table[unchecked], int at -> T y", "y = table(at);");
  EXPECT_THAT(run(lookup, 2, floats({1, 2, 3}), ints({2, 0})), ElementsAre(3, 1));
}

TEST_F(Table, KeepsWhatIsNotWritten) {
  const Buffer marks(ctx, dense(DType::f16, {5}).shifted(1), {1, 2, 3, 4, 5});
  elementwise("mark", "int at -> float marks[]", "marks(at) = -1;")(ctx, ints({3, 0}), marks.tensor());
  EXPECT_TRUE(marks.holds({-1, 2, 3, -1, 5}));
}

TEST_F(Table, FaultNamesTheKernelTheParameterAndThePlaceInTheCall) {
  const Kernel lookup = elementwise("lookup", "T first[], T second[], int at -> T y", "y = first(0) + second(1, at);");
  const Tensor at = ctx.upload(std::vector<int>{0, 1, 2, 7, 1, 0}, {3, 2}).transpose(0, 1);
  const Tensor out = ctx.empty({3, 2}, DType::i32).transpose(0, 1);
  lookup(ctx, ints({100}), ints({1, 2, 3, 4, 5, 6}).reshape({2, 3}), at, out);
  const std::optional<IndexError> fault = fault_of(ctx);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->op(), "lookup");
  EXPECT_EQ(fault->argument(), "second");
  EXPECT_EQ(fault->index(), 7);
  EXPECT_EQ(fault->dim(), 1);
  EXPECT_EQ(fault->size(), 3);
  EXPECT_EQ(fault->position(), 4);
  EXPECT_THAT(read(out), ElementsAre(104, 106, 105, 105, 100, 104));
}

TEST_F(Table, CountsAHistogramWithAtomics) {
  const Kernel count = elementwise("count", "int64_t bin -> inout int32_t counts[skip]", "atomic_add(counts(bin), 1);");
  // An odd length, so that a lane past the end that ran the body would be counted.
  std::vector<int> bins(10001);
  for (int i = 0; i < std::ssize(bins); ++i) bins[i] = i % 5 - 1;
  const Buffer counts(ctx, dense(DType::i32, {3}), {0, 1, 2});
  count(ctx, ints(bins, DType::i8), counts.tensor());
  EXPECT_TRUE(counts.holds({2000, 2001, 2002}));
}

using Mistakes = Elementwise;

TEST_F(Mistakes, InASignatureAreCompileErrorsAtTheFirstCall) {
  const Buffer out(ctx, dense(DType::f32, {2}));
  for (const char* signature :
       {"T x, T y", "T x -> T y -> T z", "Real x -> Real y", "x -> T y", "T x, -> T y", "T y -> T y", "T 1x -> T y",
        "T x[sometimes] -> T y", "T x[ -> T y", "inout T x -> T y", "T x -> T y = 1", "T x -> constexpr int y",
        "T x => T y", "T new -> T y", "T T -> T y"}) {
    const Kernel kernel = elementwise("misdeclared", signature, "");
    EXPECT_THAT(
        [&] {
          kernel(ctx, floats({1, 2}), out.tensor());
        },
        ThrowsMessage<CompileError>(HasSubstr("misdeclared: in the signature")))
        << signature;
  }
  EXPECT_THROW(nonsense(ctx, out.tensor()), CompileError);
  EXPECT_TRUE(out.unchanged());
}

TEST_F(Mistakes, InABodyGiveTheKernelAndTheLineEveryTime) {
  const Kernel kernel =
      elementwise("typo", "T x -> T y", "y = x;" + std::string(72, '\n') + "y += undeclared;", {.preamble = "\n\n\n"});
  const Buffer out(ctx, dense(DType::f32, {2}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { kernel(ctx, 1.0, out.tensor()); },
                ThrowsMessage<CompileError>(
                    AllOf(HasSubstr("typo"), HasSubstr("undeclared"), ContainsRegex("(line |[(:])73[^0-9]"))));
  }
  EXPECT_TRUE(out.unchanged());
  EXPECT_THAT(run(copy, 2, 1.0), Each(1));
}

TEST_F(Mistakes, ThatWouldRunOnIntoGeneratedCodeAreStillPlaced) {
  for (const std::string text : {"\n}", "\n{", "\nint a = (1;", "\n/* open\n\n"}) {
    EXPECT_THAT([&] { run(elementwise("open", "-> float y", "y = 1;" + text), 1); },
                ThrowsMessage<CompileError>(HasSubstr("at line 2 of the body")));
    EXPECT_THAT([&] { run(elementwise("open", "-> float y", "y = 1;", {.preamble = text}), 1); },
                ThrowsMessage<CompileError>(HasSubstr("at line 2 of the preamble")));
  }
  EXPECT_THAT(run(elementwise("closed", "-> float y", "#if 0\n{\n#endif\ny = '}'; // (\n"), 1), Each('}'));
}

TEST_F(Mistakes, AreToldInTheUsersOwnNames) {
  EXPECT_THAT([&] { run(elementwise("root", "T x -> T y", "y = std::sqrt(x) + x[0];"), 1, 4.0); },
              ThrowsMessage<CompileError>(AllOf(HasSubstr("no standard library"), Not(HasSubstr("in_kiln_")))));
}

TEST_F(Mistakes, IncludeWritingATableThatIsAnInput) {
  const Tensor table = ints({1});
  EXPECT_THROW(run(elementwise("vandal", "T table[] -> T y", "table(0) = 0;"), 1, table), CompileError);
  EXPECT_THAT(read(table), Each(Ne(0)));
}

TEST_F(Mistakes, InArgumentsAreRefusedWithNothingWritten) {
  const Buffer out(ctx, dense(DType::f32, {2}));
  const Tensor& y = out.tensor();
  EXPECT_THROW(copy(ctx, y), TypeError);
  EXPECT_THROW(copy(ctx, 1, y, y), TypeError);
  EXPECT_THROW(copy(ctx, y, 1), TypeError);
  EXPECT_THROW(copy(ctx, y, y + 1), TypeError);
  EXPECT_THROW(copy(ctx, y, none), TypeError);
  EXPECT_THROW(copy(ctx, floats({1, 2, 3}), y), ShapeError);
  EXPECT_THROW(copy(ctx, ctx.empty({3, 2}, DType::f32), y), ShapeError);
  EXPECT_THROW(elementwise("pair", "T x -> T a, T b", "a = b = x;")(ctx, 1.0, y, floats({0})), ShapeError);
  EXPECT_TRUE(out.unchanged());
}

TEST_F(Mistakes, IncludeOverAMebibyteOfText) {
  const std::string blank(1 << 20, ' ');
  const Kernel long_body = elementwise("verbose", "int x -> int y", "y = x;" + blank);
  const Kernel long_preamble = elementwise("verbose", "int x -> int y", "y = x;", {.preamble = blank + "\n"});
  EXPECT_THROW(run(long_body, 1, 1), ValueError);
  EXPECT_THROW(run(long_preamble, 1, 1), ValueError);
}

}  // namespace
}  // namespace kiln::testing

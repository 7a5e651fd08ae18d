// A body gives what its C++ says, or is refused at the user's line with the cure.

#include <gmock/gmock.h>

#include <cmath>
#include <complex>
#include <numbers>
#include <string>
#include <vector>

#include "tests/support/bodies.h"

namespace kiln::testing {
namespace {

using namespace ::testing;

TEST(SharedNames, OnIntegersComputeAsInCpp) {
  EXPECT_DOUBLE_EQ(value_of_body("y = 4 * atan(1)"), std::numbers::pi);
  EXPECT_EQ(value_of_body("y = pow(10, n) + pow(5, n - 7) + pow(2, -1)"), 1e10 + 125.5);
  EXPECT_EQ(value_of_body("y = sqrt(2) + floor(n + 1) / 2 + fmax(n, 15) / 2 + abs(int8_t(-128))"),
            std::sqrt(2) + 5.5 + 7.5 + 128);
  EXPECT_EQ(value_of_body("y = sizeof(exp(x)) + sizeof(pow(x, 2)) + sizeof(fmax(x, 0)) + sizeof(kiln::sqrt(2))"), 16);
  EXPECT_EQ(value_of_body("y = pow(-1.0f, (1 << 24) + 1) + ::abs(-x) + ::isnan(x)"), 1.5);
}

TEST(SharedNames, WithTwoMeaningsHaveTwoSpellings) {
  EXPECT_EQ(value_of_body("y = 10 * ::round(x) + kiln::round(x) + 100 * roundf(x)"), 332);
  EXPECT_EQ(value_of_body("y = 10 * ::remainder(7.0f, 4.0f) + kiln::remainder(7.0f, 4.0f)"), -7);
}

TEST(Helpers, OverloadABuiltInFunction) {
  const std::string dual = R"(
    struct Dual { float v, d; Dual(float v, float d = 0) : v(v), d(d) {} };
    Dual pow(Dual a, float e) { return {pow(a.v, e), e * pow(a.v, e - 1) * a.d}; }
    Dual relu(Dual a) { return {relu(a.v), a.d}; }
    Dual cbrt(Dual a) { return {cbrt(a.v), 0}; }
    float2 square(float2 a) { return {square(a.x), square(a.y)}; }
    int max(int a, int b, int c) { return max(max(a, b), c); }
    int sqrt(int a) { return 7; })";
  EXPECT_NEAR(value_of_body("y = pow(Dual(x, 1), 2).d + pow(x, 2) + relu(Dual(-x)).v + relu(x) + cbrt(Dual(8)).v +"
                            "square(make_float2(1, 3)).y + max(1, n, 3) + max(x, 1) + sqrt(n) + sqrt(4 * x * x)",
                            dual),
              5 + 6.25 + 2.5 + 2 + 9 + 10 + 2.5 + 7 + 5, 1e-5);
}

TEST(Helpers, KeepTheNamesThatTheyUseForSomethingElse) {
  const std::string own = R"(
    float lerp(float w, float a, float b) { return a + w * (b - a); }
    float norm(float a, float b) { return a + b; }
    float round(float a) { return 1; }
    int flat_index() { return 100; }
    struct float2 { int only; };
    template <class V> struct complex { V both; };
    constexpr float M_PI_2 = 2;)";
  EXPECT_EQ(value_of_body("float arg = 1; y = lerp(d, 0, n) + norm(1, 2) + round(x) + flat_index() + float2{3}.only +"
                          "complex<int>{4}.both + M_PI_2 + arg + coord(0)",
                          own),
            5 + 3 + 1 + 100 + 3 + 4 + 2 + 1);
}

TEST(ComplexInABody, ComparesWithARealNumber) {
  EXPECT_EQ(value_of_body("const complex<float> z(x); y = (z == 2.5) + 2 * (0 != z) + 4 * (z == n)"), 3);
}

TEST(ComplexInABody, HasItsUsualFunctions) {
  using Complex = std::complex<double>;
  const Context ctx = context();
  const std::vector<Complex> zs{{0.3, -1.7}, {-4, 0.5}, {2, 0}, {-0.5, -0.25}, {1e-9, 1e-9}, {45, 2}};
  const Tensor z = tensor_of(ctx, zs), y = ctx.empty({zs.size(), 18}, DType::c128);
  const Kernel kernel = elementwise("each", "complex<double> z -> complex<double> y", R"(
    const complex<float> i(0, 1);
    const complex<double> all[] = {sin(z), cos(z), tan(z), sinh(z), cosh(z), tanh(z), asin(z), acos(z), atan(z),
        asinh(z), acosh(z), atanh(z), log10(z), pow(z, 3), pow(z, i), polar(norm(z), arg(z)), i * z - z / i,
        (2 - i) * 0.1 + 1 / z};
    y = all[coord(1)];)");
  run_and_compile(ctx, [&](const Context& on) { kernel(on, z.unsqueeze(1), y); });
  const std::vector<Complex> got = ctx.download<Complex>(y);
  std::size_t place = 0;
  for (const Complex v : zs) {
    using namespace std;
    const Complex i(0, 1);
    for (const Complex wanted :
         {sin(v), cos(v), tan(v), sinh(v), cosh(v), tanh(v), asin(v), acos(v), atan(v), asinh(v), acosh(v), atanh(v),
          log10(v), v * v * v, pow(v, i), polar(norm(v), arg(v)), 2.0 * i * v, (2.0 - i) * 0.1 + 1.0 / v}) {
      EXPECT_LE(abs(got[place] - wanted), 1e-13 * abs(wanted)) << "function " << place % 18 << " of " << v;
      ++place;
    }
  }
}

TEST(FlatIndex, IsTheRowMajorPlaceWhateverTheLayout) {
  const Context ctx = context();
  const Tensor y = ctx.empty({3, 2}, DType::i32).transpose(0, 1);
  elementwise("place", "-> int y", "y = flat_index()")(ctx, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(0, 1, 2, 3, 4, 5));
  rowwise("placed", "int flat_index -> int y", "y = sum(kiln::flat_index()) + flat_index")(ctx, 1, y);
  EXPECT_THAT(ctx.download<int>(y), ElementsAre(4, 4, 4, 13, 13, 13));
}

template <class T>
std::vector<T> table_after(const std::string& body, const std::vector<T>& before, DType dtype = dtype_of<T>()) {
  const Context ctx = context();
  const Tensor table = tensor_of(ctx, before, dtype);
  const Kernel kernel = elementwise("probe", "-> inout T t[]", body, {.preamble = R"(
    template <class V> V bumped(V v) { v += 1; return v; }
    template <class V> V larger(V a, V b) { return a > b ? a : b; }
    template <class Table> void swap_ends(Table t) { auto kept = t(0); t(0) = t(2); t(2) = kept; }
    #define DOUBLE(place) place *= 2)"})
                            .over({1});
  run_and_compile(ctx, [&](const Context& on) { kernel(on, table); });
  return ctx.download<T>(table);
}

TEST(TableElement, IsAValueOnceItIsCopied) {
  const std::vector<float> before{1, 2, 3};
  for (const DType dtype : {DType::f32, DType::f16}) {
    EXPECT_THAT(table_after("auto kept = t(0); t(0) = t(1); t(1) = kept; kept += 9", before, dtype),
                ElementsAre(2, 1, 3));
    EXPECT_THAT(table_after("t(2) = bumped(t(0)) + larger(t(1), 1.5f) + (t(0) > 5 ? t(0) : 0.5)", before, dtype),
                ElementsAre(1, 2, 4.5));
  }
  EXPECT_THAT(table_after("swap_ends(t); DOUBLE(t(1)); (t(0)) += 1", before), ElementsAre(4, 4, 1));
  EXPECT_THAT(table_after<int>("t(2) = t(0)++ * 10; t(2) += --t(1); t(t(1))--", {1, 2, 0}), ElementsAre(2, 0, 11));
  EXPECT_THAT(table_after<std::complex<float>>("t(0) = t(0).real() * t(1) + 0.5", {{2, 3}, {0, 1}}),
              ElementsAre(std::complex<float>(0.5, 2), _));
}

TEST(TableElement, IsExchangedAtomically) {
  const std::string body =
      "t(2) = atomic_cas(t(0), 9, 5); t(2) += 2 * atomic_cas(t(0), 1, 7) + 4 * atomic_exchange(t(1), 8)";
  for (const DType dtype : {DType::u8, DType::i64, DType::bf16, DType::f32, DType::c128})
    EXPECT_THAT(table_after<int>(body, {1, 2, 0}, dtype), ElementsAre(7, 8, 11)) << name_of(dtype);

  const Context ctx = context();
  const Tensor owner = tensor_of<int>(ctx, {-1}), won = ctx.empty({5000}, DType::boolean);
  elementwise("claim", "-> inout int owner[], bool won", "won = atomic_cas(owner(0), -1, flat_index()) < 0")(ctx, owner,
                                                                                                             won);
  EXPECT_THAT(values_of<int>(ctx, sum(won)), ElementsAre(1));
  EXPECT_EQ(values_of<int>(ctx, argmax(won)), ctx.download<int>(owner));
}

struct Mistake {
  const char* second_line;
  const char* cure;
  bool is_rowwise = false;
};

TEST(UsualMistakes, AreBlamedOnTheirLineOnEveryDeviceWithTheCure) {
  const Context ctx = context();
  const Tensor x = tensor_of<float>(ctx, {1, 2}), y = ctx.empty({2}, DType::f32), w = ctx.empty({2}, DType::f32);
  for (const auto& [second_line, cure, is_rowwise] :
       std::vector<Mistake>{{"y = round(x);", "::round for halves away from zero, or kiln::round"},
                            {"y = remainder(x, 2);", "::remainder"},
                            {"y = t[0];", "Write t(i, j)"},
                            {"y = x[0];", "declare it as x[]"},
                            {"y = t(0, 0);", "one index for each dimension"},
                            {"y = t(x);", "must be an integer"},
                            {"y = i;", "flat_index()"},
                            {"y = _ind.size();", "size(d)"},
                            {"if (x < 0) continue;", "return"},
                            {"float64 v = x;", "Write double for float64"},
                            {"y = thrust::abs(x);", "Leave out thrust::"},
                            {"y = std::abs(x);", "no standard library"},
                            {"atomicAdd(&w(0), x);", "atomic_add(table(i), v)"},
                            {"atomic_add(t(0), x);", "t is an input"},
                            {"auto&& e = (w(0)); e = 1;", "a copy of a table's element"},
                            {"y = sum(x);", "rowwise"},
                            {"y = x +", ""},
                            {"y = lerp(x, x);", ""},
                            {"return x;", "assign to its output", true},
                            {"y = max(x);", "amax", true},
                            {"y = sum(x, 1);", "along()", true},
                            {"y = t;", "t is a table"},
                            {"t(0) = x;", "t is an input"},
                            {"y = TOTAL(x);", "", true},
                            {"y = [&] { return sum(x); }();", "", true},
                            {"y = amax(c64(x));", "", true}}) {
    const Kernel kernel = (is_rowwise ? rowwise : elementwise)("mistaken", "T x, T t[] -> T y, T w[]",
                                                               std::string("y = 0;\n") + second_line,
                                                               {.preamble = "#define TOTAL(v) sum(v)"});
    const auto call = [&](const Context& on) { kernel(on, x, x, y, w); };
    const auto refused = ThrowsMessage<CompileError>(AllOf(HasSubstr("at line 2 of the body"), HasSubstr(cure)));
    EXPECT_THAT([&] { call(ctx); }, refused) << second_line;
    if (!on_gpu()) {
      EXPECT_THAT([&] { precompile("sm_90", call); }, refused) << second_line;
    }
  }
}

TEST(UsualMistakes, IncludeAHelperThatIsOnlyDeclared) {
  EXPECT_THAT([] { value_of_body("y = absent(x)", "\nfloat absent(float);"); },
              ThrowsMessage<CompileError>(HasSubstr("at line 2 of the preamble")));
}

TEST(UsualMistakes, InASignatureNameTheirCure) {
  const Context ctx = context();
  const Tensor x = ctx.empty({2, 3}, DType::f32);
  EXPECT_THAT([&] { elementwise("k", "raw T x -> T y", "y = 0")(ctx, x, x); },
              ThrowsMessage<CompileError>(HasSubstr("write \"T x[]\"")));
  EXPECT_THAT([&] { elementwise("k", "float64 x -> T y", "y = 0")(ctx, x, x); },
              ThrowsMessage<CompileError>(HasSubstr("write double for float64")));
  for (const Dims& shape : {Dims{2}, Dims{2, 1}}) {
    EXPECT_THAT([&] { rowwise("k", "T x -> T y", "y = sum(x)")(ctx, x, ctx.empty(shape, DType::f32)); },
                ThrowsMessage<ShapeError>(HasSubstr("\"row T y\"")));
  }
}

}  // namespace
}  // namespace kiln::testing

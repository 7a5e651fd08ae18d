// Every pointwise op can be called as kiln::name in a kernel's body, on mixed types, and gives what the Expr op gives.

#include <gtest/gtest.h>

#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"

namespace kiln::testing {
namespace {

// What the operands of an op may be.
enum Domain : std::uint8_t { floats = 1, integers = 2, complexes = 4, reals = 3, everything = 7 };

// One text, as the host compiler reads it and as a body.
struct Use {
  int domain;
  std::string text;
  Expr (*build)(const Expr& a, const Expr& b);
};

// clang-format off
#define USE(domain, call) Use{domain, #call, [](const Expr& a, [[maybe_unused]] const Expr& b) { return call; }}

const std::vector<Use> unary_uses = {
    USE(everything, abs(a)), USE(everything, neg(a)), USE(reals, sign(a)), USE(everything, square(a)),
    USE(reals, floor(a)), USE(reals, ceil(a)), USE(reals, round(a)), USE(reals, trunc(a)), USE(floats, frac(a)),
    USE(everything, reciprocal(a)), USE(everything, sqrt(a)), USE(reals, rsqrt(a)), USE(everything, exp(a)),
    USE(reals, exp2(a)), USE(reals, expm1(a)), USE(everything, log(a)), USE(reals, log2(a)), USE(reals, log10(a)),
    USE(reals, log1p(a)), USE(everything, sin(a)), USE(everything, cos(a)), USE(reals, tan(a)), USE(reals, asin(a)),
    USE(reals, acos(a)), USE(reals, atan(a)), USE(reals, sinh(a)), USE(reals, cosh(a)), USE(everything, tanh(a)),
    USE(reals, asinh(a)), USE(reals, acosh(a)), USE(reals, atanh(a)), USE(reals, erf(a)), USE(reals, erfc(a)),
    USE(reals, erfinv(a)), USE(reals, lgamma(a)), USE(everything, isnan(a)), USE(everything, isinf(a)),
    USE(everything, isfinite(a)), USE(reals, signbit(a)), USE(reals, logical_not(a)), USE(integers, bitwise_not(a)),
    USE(everything, real(a)), USE(complexes, imag(a)), USE(everything, conj(a)), USE(everything, angle(a)),
    USE(reals, sigmoid(a)), USE(reals, relu(a)), USE(floats, silu(a)), USE(floats, gelu(a)), USE(floats, softplus(a)),
    USE(reals, nan_to_num(a))};

const std::vector<Use> mixed_uses = {
    USE(everything, add(a, b)), USE(everything, sub(a, b)), USE(everything, mul(a, b)), USE(everything, div(a, b)),
    USE(reals, floor_divide(a, b)), USE(reals, remainder(a, b)), USE(reals, fmod(a, b)), USE(everything, pow(a, b)),
    USE(reals, atan2(a, b)), USE(floats, hypot(a, b)), USE(reals, copysign(a, b)), USE(floats, logaddexp(a, b)),
    USE(reals, maximum(a, b)), USE(reals, minimum(a, b)), USE(reals, fmax(a, b)), USE(reals, fmin(a, b)),
    USE(everything, eq(a, b)), USE(everything, ne(a, b)), USE(reals, lt(a, b)), USE(reals, le(a, b)),
    USE(reals, gt(a, b)), USE(reals, ge(a, b)), USE(reals, logical_and(a, b)), USE(reals, logical_or(a, b)),
    USE(reals, logical_xor(a, b)), USE(integers, bitwise_and(a, b)), USE(integers, bitwise_or(a, b)),
    USE(integers, bitwise_xor(a, b)), USE(integers, bitwise_left_shift(a, b)),
    USE(integers, bitwise_right_shift(a, b)), USE(everything, where(eq(b, 2), a, b)), USE(reals, clamp(a, b, 5)),
    USE(floats | complexes, lerp(a, mul(a, b), 0.25F))};
// clang-format on

struct Operands {
  Domain domain;
  DType a, b;
};

void PrintTo(const Operands& operands, std::ostream* out) { *out << name_of(operands.a) << "_" << name_of(operands.b); }

Values samples(DType dtype) {
  constexpr Real infinity = std::numeric_limits<Real>::infinity();
  if (kind_of(dtype) == Kind::integer) return {0, 1, 2, 3, 7, 100, -1, -7, lowest(dtype), highest(dtype)};
  if (kind_of(dtype) == Kind::complex) return {{0, 0}, {2, 0}, {0.3L, -1.7L}, {-4, 0.5L}, {1e30L, 1e30L}};
  return {
      0, -0.0L, 0.3L, -0.7L, 1, 2, 2.5L, -3.5L, 30, -100, infinity, -infinity, std::numeric_limits<Real>::quiet_NaN()};
}

// Two kernels serve all the uses: the first dimension says which one an element takes.
void expect_agreement(const Operands& operands, std::vector<Use> uses) {
  std::erase_if(uses, [&](const Use& use) { return (use.domain & operands.domain) == 0; });
  const Context ctx = context();
  const Values as = samples(operands.a);
  const Values bs = samples(operands.b);
  const Buffer a(ctx, dense(operands.a, {std::ssize(as), 1}), as);
  const Buffer b(ctx, dense(operands.b, {std::ssize(bs)}), bs);
  const Tensor which = ctx.upload(iota(uses.size()), {uses.size(), 1, 1});
  const DType wide = operands.domain == complexes ? DType::c128 : DType::f64;

  std::string body;
  Expr fused = 0;
  for (std::size_t k = 0; k < uses.size(); ++k) {
    body += "if (which == " + std::to_string(k) + ") y = cast<dtype_of(y)>(kiln::" + uses[k].text + ");\n";
    fused = where(which == k, cast(uses[k].build(a.tensor(), b.tensor()), wide), fused);
  }
  const Layout layout = dense(wide, {std::ssize(uses), std::ssize(as), std::ssize(bs)});
  const Buffer by_body(ctx, layout);
  const Buffer by_expr(ctx, layout);
  elementwise("by_name", "A a, B b, int64_t which -> Y y", body)(ctx, a.tensor(), b.tensor(), which, by_body.tensor());
  ctx.assign(by_expr.tensor(), fused);

  const Values got = by_body.read();
  const Values wanted = by_expr.read();
  for (std::size_t i = 0; i < got.size(); ++i) {
    EXPECT_PRED2(identical, got[i], wanted[i])
        << uses[i / bs.size() / as.size()].text << " at a = " << as[i / bs.size() % as.size()]
        << ", b = " << bs[i % bs.size()];
  }
}

class OpsInABody : public ::testing::TestWithParam<Operands> {};
INSTANTIATE_TEST_SUITE_P(On, OpsInABody,
                         ::testing::Values(Operands{floats, DType::f32, DType::i32},
                                           Operands{floats, DType::f64, DType::f16},
                                           Operands{integers, DType::i8, DType::u8},
                                           Operands{integers, DType::i32, DType::u32},
                                           Operands{complexes, DType::c64, DType::f32}),
                         ::testing::PrintToStringParamName());

TEST_P(OpsInABody, OfOneOperandAgreeWithExprs) { expect_agreement(GetParam(), unary_uses); }
TEST_P(OpsInABody, OfMixedOperandsAgreeWithExprs) { expect_agreement(GetParam(), mixed_uses); }

}  // namespace
}  // namespace kiln::testing

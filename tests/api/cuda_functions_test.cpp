// Each row of the cpu device's table of CUDA functions compiles for a GPU too, and on one gives what CUDA gives.

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/bodies.h"

namespace kiln::testing {
namespace {

struct Function {
  std::string name, result, parameters, width;
  double tolerance = 0;
};

std::vector<Function> all_functions() {
  std::vector<Function> all;
  const auto add_widths = [&](const std::string& name, const char* result, const char* parameters) {
    all.push_back({name, result, parameters, "double", 1e-11});
    all.push_back({name + "f", result, parameters, "float", 2e-5});
  };
  const auto add_each = [&](const std::string& name, const std::vector<std::string>& endings, const char* result,
                            const char* parameters) {
    for (const std::string& ending : endings) all.push_back({name + ending, result, parameters, "double"});
  };
#define KILN_FROM_LIBM(name, Result, parameters) add_widths(#name, #Result, #parameters);
#define KILN_REAL(name, Result, parameters, formula) add_widths(#name, #Result, #parameters);
#define KILN_PLAIN(name, Result, parameters, formula) all.push_back({#name, #Result, #parameters, "double", 2e-5});
#define KILN_ROUNDED(name, Result, parameters, formula) \
  add_each(#name, {"_rn", "_rz", "_ru", "_rd"}, #Result, #parameters);
#define KILN_ON_LANES(name, IsSigned, operands, formula) \
  add_each(#name, {"2", "4"}, "unsigned", (operands) == 1 ? "(unsigned a)" : "(unsigned a, unsigned b)");
#define KILN_OF_THREE(name, formula)                                      \
  add_each(#name, {"_s32", "_s32_relu"}, "int", "(int a, int b, int c)"); \
  add_each(#name, {"_u32", "_s16x2", "_u16x2", "_s16x2_relu"}, "unsigned", "(unsigned a, unsigned b, unsigned c)");
#include "templates/cpu/cuda_functions.h"
  return all;
}

// A statement that calls it on `reals` and `wholes`, and leaves its results in `real` and `whole`.
std::string call_of(const Function& function) {
  std::string arguments;
  std::istringstream parameters(function.parameters.substr(1, function.parameters.size() - 2));
  int place = 0;
  for (std::string parameter; std::getline(parameters >> std::ws, parameter, ','); ++place) {
    const std::string type = parameter.substr(0, parameter.rfind(' '));
    const std::string at = "[" + std::to_string(place) + "]";
    const bool is_real = type == "T" || type == "float" || type == "double";
    arguments += place > 0 ? ", " : "";
    arguments += type == "const char*"       ? "\"\""
                 : type == "const T*"        ? "parts"
                 : type == "float*"          ? "floats + " + std::to_string(place)
                 : type == "T*"              ? "outs + " + std::to_string(place)
                 : type == "int*"            ? "&count"
                 : type == "bool*"           ? "flags + " + std::to_string(place)
                 : parameter.ends_with(" n") ? "3"
                                             : ("(" + type).append(is_real ? ")reals" : ")wholes").append(at);
  }
  const bool gives_real = function.result == "T" || function.result == "float" || function.result == "double";
  return "{ using T = " + function.width + "; T outs[4] = {}, parts[3] = {1, 2, T(reals[0])}; " +
         (function.result == "void" ? ""
          : gives_real              ? "real = "
                                    : "whole = ") +
         "::" + function.name + "(" + arguments + "); real += outs[1] + 3 * outs[2]; }";
}

struct Results {
  std::vector<double> reals;
  std::vector<std::int64_t> wholes;
};

constexpr std::int64_t samples = 8;

Results results_on(const Context& ctx, const std::vector<Function>& functions) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  std::string body = R"(
      float floats[4] = {}; int count = 0; bool flags[4] = {}; double reals[4]; uint64_t wholes[4];
      for (int k = 0; k < 4; ++k) reals[k] = r(coord(1), k), wholes[k] = w(coord(1), k);
      switch (coord(0)) {)";
  for (std::size_t i = 0; i < functions.size(); ++i)
    body += "case " + std::to_string(i) + ": " + call_of(functions[i]) + " break;\n";
  body += "}\nreal += floats[1] + 3 * floats[2]; whole += count % 8 + 2 * flags[2] + 4 * flags[3];";
  const Kernel kernel = elementwise("every", "double r[], uint64_t w[] -> double real, int64_t whole", body);
  const Tensor reals =
      ctx.upload(std::vector<double>{0.3, 1.7, -0.9, 2, 2.5,  0.1, 0.7, 1, -0.7, 3.1, 0.2, 5, 1.5,  -2.2, 1e-3, 0.5,
                                     0,   1,   2,    3, -2.5, 2,   0.1, 1, nan,  1,   2,   3, 0.99, 7,    -1,   -4},
                 {samples, 4});
  const Tensor wholes = ctx.upload(std::vector<std::uint64_t>{0,
                                                              1,
                                                              2,
                                                              3,
                                                              ~0UL,
                                                              0x80008000,
                                                              33,
                                                              0,
                                                              0x80808080,
                                                              0x7f7fff01,
                                                              0x7f80ff00,
                                                              0,
                                                              0x123456789abcdef1,
                                                              0xfedcba9876543211,
                                                              0x3715,
                                                              0,
                                                              0x7fffffff,
                                                              0x7fffffff,
                                                              5,
                                                              0,
                                                              0x01ff0280,
                                                              0xfe01fd81,
                                                              32,
                                                              0,
                                                              1UL << 63,
                                                              16777217,
                                                              17,
                                                              0,
                                                              77,
                                                              77,
                                                              0xffff0001,
                                                              0},
                                   {samples, 4});
  const Tensor real = ctx.empty({functions.size(), samples}, DType::f64), whole = ctx.empty(real.shape(), DType::i64);
  run_and_compile(ctx, [&](const Context& on) { kernel(on, reals, wholes, real, whole); });
  return {ctx.download<double>(real), ctx.download<std::int64_t>(whole)};
}

TEST(CudaFunctions, AllCompileEverywhereAndAgreeWithAGpu) {
  const std::vector<Function> functions = all_functions();
  ASSERT_GT(functions.size(), 400U);
  const Results host = results_on(Context("cpu"), functions);
  if (!on_gpu()) return;
  const Results gpu = results_on(context(), functions);
  for (std::size_t i = 0; i < host.reals.size(); ++i) {
    const Function& function = functions[i / samples];
    const double wanted = gpu.reals[i];
    const double got = host.reals[i];
    const bool is_close = std::abs(got - wanted) <= function.tolerance * std::max(std::abs(wanted), 0.1);
    EXPECT_TRUE((got == wanted || is_close || (std::isnan(got) && std::isnan(wanted))) &&
                host.wholes[i] == gpu.wholes[i])
        << function.name << function.parameters << ", sample " << i % samples << ": " << got << " and "
        << host.wholes[i] << ", but CUDA gives " << wanted << " and " << gpu.wholes[i];
  }
}

TEST(CudaFunctions, GiveKnownValues) {
  EXPECT_NEAR(value_of_body("y = erfcx(d) + erfcx(200 * d) + cyl_bessel_i0(d) + j1(d) + erfinv(d)"),
              0.6156903441929259 + 0.005641613782989433 + 1.0634833707413236 + 0.2422684576748739 + 0.4769362762044699,
              1e-13);
  EXPECT_EQ(
      value_of_body("y = __float2int_rd(-x) * 100 + __float2int_ru(x) * 10 + int(__float2uint_rz(-x)) + sinpi(2 * d)"),
      -270);
  EXPECT_EQ(value_of_body("y = __fadd_ru(x, 1e-20f) - __fadd_rd(x, 1e-20f) + (x + 1e-20f - x)"), 0x1p-22);
  EXPECT_EQ(value_of_body("y = __vaddus4(0xf0010203, 0x20010101) == 0xff020304 && __dp4a(-1, 0x01020304, n) == 0"), 1);
}

TEST(CudaFunctions, ComeWithTheirTypesAndConstants) {
  EXPECT_EQ(value_of_body("float4 v = make_float4(1, 2, 3, x); uchar2 c{1, 2}; ptrdiff_t k = -n; uint u = 1;"
                          "y = v.w + c.y + k + u + alignof(float4) + sizeof(double3) + alignof(int2)"),
            2.5 + 2 - 10 + 1 + 16 + 24 + 8);
  EXPECT_EQ(value_of_body("y = M_PI_2 + UINT8_MAX + SHRT_MIN + (LLONG_MAX == INT64_MAX) + (CUDART_INF_F > FLT_MAX)"),
            M_PI_2 + 255 - 32768 + 2);
}

}  // namespace
}  // namespace kiln::testing

#include "runtime/cpu/host_math.h"

#include <array>
#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/cos_pi.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/sin_pi.hpp>
#include <cfenv>
#include <cmath>
#include <numbers>

namespace kiln::detail {
namespace {

namespace math = boost::math;
namespace policies = math::policies;
using Quiet =
    policies::policy<policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
                     policies::overflow_error<policies::ignore_error>,
                     policies::evaluation_error<policies::ignore_error>,
                     policies::rounding_error<policies::ignore_error>>;

double scaled_erfc(long double x) {
  if (x < 100) return static_cast<double>(std::exp(x * x) * std::erfc(x));
  // Further out, erfc is too small even for a long double. The asymptotic series is then exact enough.
  const long double step = 1 / (2 * x * x);
  const long double series = 1 - step * (1 - 3 * step * (1 - 5 * step * (1 - 7 * step)));
  return static_cast<double>(series * std::numbers::inv_sqrtpi_v<long double> / x);
}

double bessel_i(int order, double x) {
  constexpr double overflows = 720;
  const double size = std::abs(x) > overflows ? HUGE_VAL : math::cyl_bessel_i(order, std::abs(x), Quiet());
  return order == 0 ? size : std::copysign(size, x);
}

}  // namespace

double special_function(device::Special function, double x) {
  using device::Special;
  if (std::isnan(x)) return x;
  switch (function) {
    case Special::erfinv: return x == 0 ? x : math::erf_inv(x, Quiet());
    case Special::erfcinv: return math::erfc_inv(x, Quiet());
    case Special::erfcx: return scaled_erfc(x);
    case Special::cyl_bessel_i0: return bessel_i(0, x);
    case Special::cyl_bessel_i1: return bessel_i(1, x);
    case Special::sinpi:
      return std::isinf(x) ? NAN : x == std::trunc(x) ? 0 * x : math::sin_pi(std::fmod(x, 2), Quiet());
    case Special::cospi: return std::isinf(x) ? NAN : math::cos_pi(std::fmod(x, 2), Quiet()) + 0.0;
  }
  return NAN;
}

void set_rounding(device::Rounding mode) {
  constexpr std::array modes{FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
  std::fesetround(modes.at(static_cast<std::size_t>(mode)));
}

}  // namespace kiln::detail

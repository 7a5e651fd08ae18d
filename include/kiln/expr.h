#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <variant>

#include "kiln/api.h"
#include "kiln/dims.h"
#include "kiln/dtype.h"
#include "kiln/tensor.h"

namespace kiln {

namespace detail {
struct Node;

using Number = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

template <class T>
inline constexpr bool is_complex = false;
template <class T>
inline constexpr bool is_complex<std::complex<T>> = true;

template <class T>
concept Numeric = (std::is_integral_v<T> && sizeof(T) <= 8) || std::is_floating_point_v<T> || is_complex<T>;

template <Numeric T>
Number to_number(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<double>(value);
  } else {
    return std::complex<double>(value);
  }
}
}  // namespace detail

/// A lazy result. Tensors and numbers convert to it. It holds its operands by value, and reads them when a context
/// evaluates it. Shapes and dtypes are checked as it is built.
class KILN_API Expr;
class [[nodiscard]] Expr {
 public:
  Expr(const Tensor& tensor);
  template <detail::Numeric T>
  Expr(T number) : node_(hold(detail::to_number(number))) {}

  Expr(const Expr&) = default;
  ~Expr() = default;
  Expr& operator=(const Expr&) & = default;

  [[nodiscard]] DType dtype() const noexcept;
  [[nodiscard]] const Dims& shape() const noexcept;

  /// Tensor's views, which throw as those do. But reshape() takes any layout.
  Expr transpose(std::int64_t dim0, std::int64_t dim1) const;
  Expr permute(const Dims& dims) const;
  Expr slice(std::int64_t dim, std::int64_t start, std::int64_t stop, std::int64_t step = 1) const;
  Expr select(std::int64_t dim, std::int64_t index) const;
  Expr flip(std::int64_t dim) const;
  Expr unsqueeze(std::int64_t dim) const;
  Expr expand(const Dims& shape) const;
  Expr reshape(const Dims& shape) const;

 private:
  friend struct detail::Access;

  explicit Expr(std::shared_ptr<const detail::Node> node) : node_(std::move(node)) {}
  static std::shared_ptr<const detail::Node> hold(const detail::Number& number);

  std::shared_ptr<const detail::Node> node_;
};

/// Stands for an optional argument that is left out.
inline constexpr std::nullopt_t none = std::nullopt;

/// An argument that may be left out: a tensor, a number, an Expr, a std::optional of one of these, or kiln::none.
class OptionalExpr {
 public:
  OptionalExpr(std::nullopt_t /*none*/) {}
  template <std::convertible_to<Expr> T>
  OptionalExpr(const T& value) : value_(std::in_place, value) {}
  template <std::convertible_to<Expr> T>
  OptionalExpr(const std::optional<T>& value) {
    if (value) value_.emplace(*value);
  }

 private:
  friend struct detail::Access;
  std::optional<Expr> value_;
};

}  // namespace kiln

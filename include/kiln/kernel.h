#pragma once

#include <array>
#include <concepts>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/api.h"
#include "kiln/context.h"
#include "kiln/dims.h"
#include "kiln/expr.h"

namespace kiln {

namespace detail {
class Definition;
}

struct KernelOptions {
  /// Helper functions and types, placed before the body.
  std::string preamble = {};
  /// Allows approximate math, FMA contraction and flushing subnormals, so results may depend on the layout.
  bool fast_math = false;
  /// Where an #include of the preamble looks, before the CUDA toolkit.
  std::vector<std::filesystem::path> include_dirs = {};
};

/// The outputs that Kernel::eval has allocated, in signature order.
struct KILN_API KernelResults : std::vector<Tensor> {
  /// The only one. Both throw TypeError unless there is just one.
  operator Tensor() const;
  operator Expr() const { return operator Tensor(); }
};

/// An argument of Kernel::each: a range with one for each position, or one for all of them.
class EachArgument {
 public:
  template <std::convertible_to<OptionalExpr> T>
  EachArgument(const T& shared) : items_{OptionalExpr(shared)} {}
  template <class Range, std::convertible_to<OptionalExpr> = decltype(*std::begin(std::declval<const Range&>()))>
  EachArgument(const Range& list) : items_(std::begin(list), std::end(list)), is_list_(true) {}

 private:
  friend class Kernel;

  std::vector<OptionalExpr> items_;
  bool is_list_ = false;
};

/// A kernel of your own: a name, a signature and scalar C++. A cheap handle, safe to call from several threads.
class KILN_API Kernel {
 public:
  Kernel(const Kernel&) = default;
  ~Kernel() = default;
  Kernel& operator=(const Kernel&) & = default;

  /// Queues the kernel. Arguments come in signature order: an input is a tensor, a number, an Expr or kiln::none, and
  /// an output is a tensor. Throws CompileError for a mistake in the signature or body, TypeError for arguments that
  /// don't match the signature, and otherwise as Context::assign does.
  template <std::convertible_to<OptionalExpr>... Arguments>
  void operator()(const Context& context, const Arguments&... arguments) const {
    const std::array<OptionalExpr, sizeof...(Arguments)> list{OptionalExpr(arguments)...};
    call(context, list);
  }

  /// The same, with a list of arguments that is built at run time.
  void call(const Context& context, std::span<const OptionalExpr> arguments) const;

  /// Queues the kernel, and allocates each output that is left out at the end or is kiln::none. One is row-major, has
  /// the dtype that its type stands for, and is zero past a length. Also throws TypeError if that is a table or an
  /// inout.
  template <std::convertible_to<OptionalExpr>... Arguments>
  KernelResults eval(const Context& context, const Arguments&... arguments) const {
    const std::array<OptionalExpr, sizeof...(Arguments)> list{OptionalExpr(arguments)...};
    return call_eval(context, list);
  }
  [[nodiscard]] KernelResults call_eval(const Context& context, std::span<const OptionalExpr> arguments) const;

  /// Queues the kernel once for each position in the lists among its arguments, in few launches. The results are those
  /// of a loop of calls, but an Expr that all positions share is computed first. Throws as such a call does, and before
  /// anything is queued; also TypeError if there is no list, and ValueError if lists differ in length, or if the
  /// outputs of two positions overlap and aren't the same table.
  template <std::convertible_to<EachArgument>... Arguments>
  void each(const Context& context, const Arguments&... arguments) const {
    const std::array<EachArgument, sizeof...(Arguments)> list{EachArgument(arguments)...};
    call_each(context, list);
  }
  void call_each(const Context& context, std::span<const EachArgument> arguments) const;

  /// This kernel, run over `shape`: for when no operand gives the call its shape.
  [[nodiscard]] Kernel over(const Dims& shape) const;

  /// This rowwise kernel, with rows that run along `dims` instead of the last dimension. A call throws ShapeError for a
  /// dimension that isn't there or is named twice, and TypeError if the kernel is elementwise.
  [[nodiscard]] Kernel along(const Dims& dims) const;

 private:
  friend struct detail::Access;

  explicit Kernel(std::shared_ptr<const detail::Definition> definition) : definition_(std::move(definition)) {}

  std::shared_ptr<const detail::Definition> definition_;
  std::optional<Dims> over_;
  std::optional<Dims> along_;
};

/// Defines a kernel whose body runs once for each element. It copies the text and touches no device, so it is safe at
/// namespace scope. Mistakes are thrown by the first call.
KILN_API Kernel elementwise(std::string_view name, std::string_view signature, std::string_view body,
                            const KernelOptions& options = {});

/// Like elementwise(), but the body may also reduce over the element's row, with sum, prod, mean, amax, amin, argmax,
/// argmin, any, all, var, logsumexp and reduce, and the signature may have `row` parameters.
KILN_API Kernel rowwise(std::string_view name, std::string_view signature, std::string_view body,
                        const KernelOptions& options = {});

}  // namespace kiln

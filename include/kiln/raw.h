#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/api.h"
#include "kiln/context.h"
#include "kiln/dims.h"
#include "kiln/tensor.h"

namespace kiln {

namespace detail {
class Definition;
}

struct RawOptions {
  /// Where #include looks, before the CUDA toolkit.
  std::vector<std::filesystem::path> include_dirs = {};
  /// As nvcc's --use_fast_math.
  bool fast_math = false;
};

/// What stands between CUDA's <<< and >>>. The grid and the block have one to three sizes, with x first.
struct RawLaunch {
  Dims grid = {1};
  Dims block = {1};
  std::size_t shared_bytes = 0;
};

/// A tensor, which is passed as its address, or the bytes of a value.
class RawArgument {
 public:
  /// An integer is refused for a float or a double, and the reverse. Other bytes fit any parameter of their size.
  enum class Kind : std::uint8_t { other, integer, floating };

  RawArgument(const Tensor& tensor) : tensor_(tensor) {}
  RawArgument(std::nullptr_t /*null*/) : bytes_(sizeof(void*), '\0') {}
  template <class T, std::enable_if_t<std::is_trivially_copyable_v<T>, int> = 0>
  RawArgument(const T& value) : RawArgument(std::addressof(value), sizeof(T), kind_of<T>) {}
  RawArgument(const void* value, std::size_t bytes, Kind kind = Kind::other)
      : bytes_(static_cast<const char*>(value), bytes), kind_(kind) {}

  [[nodiscard]] const std::optional<Tensor>& tensor() const noexcept { return tensor_; }
  [[nodiscard]] const std::string& bytes() const noexcept { return bytes_; }
  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  template <class T>
  static constexpr Kind kind_of = std::is_integral_v<T>         ? Kind::integer
                                  : std::is_floating_point_v<T> ? Kind::floating
                                                                : Kind::other;

  std::optional<Tensor> tensor_;
  std::string bytes_;
  Kind kind_ = Kind::other;
};

/// A __global__ function of your own. A cheap handle, safe to call from several threads.
class KILN_API RawKernel {
 public:
  RawKernel(const RawKernel&) = default;
  ~RawKernel() = default;
  RawKernel& operator=(const RawKernel&) & = default;

  /// Queues the kernel in plain stream order. An empty grid queues nothing. Throws CompileError; TypeError for
  /// arguments that don't match the parameters in number, size or kind; and ValueError for a launch past CUDA's limits,
  /// a tensor that is not dense and row-major, or one that is read-only where the pointer is not to const.
  template <std::convertible_to<RawArgument>... Arguments>
  void operator()(const Context& context, const RawLaunch& launch, const Arguments&... arguments) const {
    const std::array<RawArgument, sizeof...(Arguments)> list{RawArgument(arguments)...};
    call(context, launch, list);
  }

  /// The same, with a list of arguments that is built at run time.
  void call(const Context& context, const RawLaunch& launch, std::span<const RawArgument> arguments) const;

 private:
  friend struct detail::Access;

  explicit RawKernel(std::shared_ptr<const detail::Definition> definition) : definition_(std::move(definition)) {}

  std::shared_ptr<const detail::Definition> definition_;
};

/// Defines a kernel from CUDA source. `name` names it as C++ does, as in "scale<float>". It copies the text and touches
/// no device or file, so it is safe at namespace scope. Mistakes are thrown by the first call.
KILN_API RawKernel raw(std::string_view name, std::string_view source, const RawOptions& options = {});

}  // namespace kiln

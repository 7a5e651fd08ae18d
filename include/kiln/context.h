#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "kiln/api.h"
#include "kiln/bounds.h"
#include "kiln/device.h"
#include "kiln/expr.h"
#include "kiln/graph.h"
#include "kiln/tensor.h"

namespace kiln {

namespace detail {
class ContextState;
}

/// The caller's source of device memory, for tensors and scratch. It may be called from several threads.
class KILN_API Allocator {
 public:
  virtual ~Allocator() = default;

  /// Returns memory aligned to 16 bytes or more, for use in the order of `stream`. Throws, or returns null, if there
  /// is none. It is also called while `stream` is being captured, and must then give memory that is not the graph's
  /// own.
  virtual void* allocate(std::size_t bytes, Device device, void* stream) = 0;

  /// Takes memory back. Work that uses it may still be queued on `stream`. A tensor that outlives its context still
  /// names that context's stream here. What a graph held comes back on a thread of kiln's, with an idle stream.
  virtual void deallocate(void* data, std::size_t bytes, Device device, void* stream) noexcept = 0;
};

struct ContextOptions {
  /// A cudaStream_t or CUstream, which must outlive the context. Null is the default stream.
  void* stream = nullptr;
  /// The mode of ops that are given none.
  Bounds bounds = Bounds::check;
  /// Null is a stream-ordered pool that kiln keeps for each device.
  std::shared_ptr<Allocator> allocator = nullptr;
  /// Makes the index ops repeat exactly with duplicate indices, and a long row's bits independent of the other rows.
  bool deterministic = false;
};

/// A device, a stream and an error record: a cheap shared handle, safe to use from several threads.
///
/// Calls are queued on the stream. Any of them may throw DeviceError, and any that needs a kernel may throw
/// CompileError or CacheMiss. Outside a capture, a call first does what check() does, and queues nothing if that
/// throws. After cudaDeviceReset, and in a forked child, they throw DeviceError.
class KILN_API Context {
 public:
  /// On $KILN_DEVICE, else the thread's current GPU, else cuda:0. On cpu only where there is no driver or no GPU.
  Context();
  /// Throws as resolve() does.
  explicit Context(Device device, ContextOptions options = {});

  Context(const Context&) = default;
  ~Context() = default;
  Context& operator=(const Context&) & = default;

  /// The device, resolved.
  [[nodiscard]] Device device() const noexcept;
  [[nodiscard]] void* stream() const noexcept;
  [[nodiscard]] Bounds bounds() const noexcept;
  [[nodiscard]] bool deterministic() const noexcept;

  /// Allocates a row-major tensor and leaves it unset. Throws ShapeError for a negative or overflowing size.
  [[nodiscard]] Tensor empty(const Dims& shape, DType dtype) const;

  /// The same, filled with a value. Also throws as assign() does.
  [[nodiscard]] Tensor full(const Dims& shape, const Expr& value, DType dtype) const;
  [[nodiscard]] Tensor zeros(const Dims& shape, DType dtype) const { return full(shape, false, dtype); }

  /// Copies row-major values from any contiguous range to a new tensor, converting them as cast() does.
  /// Throws ShapeError unless the shape has that many elements.
  template <class Range, Element T = std::iter_value_t<decltype(std::data(std::declval<const Range&>()))>>
  [[nodiscard]] Tensor upload(const Range& values, const Dims& shape, DType dtype = dtype_of<T>()) const {
    return upload_from(std::data(values), std::size(values), dtype_of<T>(), shape, dtype);
  }
  [[nodiscard]] Tensor upload(const std::vector<bool>& values, const Dims& shape, DType dtype = DType::boolean) const {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return upload_from(bytes.data(), bytes.size(), DType::boolean, shape, dtype);
  }

  /// Waits for the stream, then returns the elements in row-major order, converted as cast() does.
  /// Throws IndexError as synchronize() does.
  template <Element T>
  [[nodiscard]] std::vector<T> download(const Tensor& tensor) const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    std::vector<Stored> values(static_cast<std::size_t>(tensor.numel()));
    download_into(values.data(), dtype_of<T>(), tensor);
    if constexpr (std::is_same_v<T, bool>) {
      return std::vector<bool>(values.begin(), values.end());
    } else {
      return values;
    }
  }

  /// Writes `value` into `out`, which keeps its shape and strides. Inputs may overlap `out`.
  /// Throws ShapeError if `value` doesn't broadcast to `out`, TypeError if it would go down a kind, and ValueError if
  /// `out` is read-only or overlaps itself, or if a number doesn't fit.
  void assign(const Tensor& out, const Expr& value) const;

  /// Writes each value into its tensor, in one call: what they share is computed once, and every input is read before
  /// any output is written. Throws as above, and ValueError if two outputs may overlap.
  void assign(const std::vector<std::pair<Tensor, Expr>>& assignments) const;

  /// Writes `value` into a new row-major tensor.
  [[nodiscard]] Tensor eval(const Expr& value) const;
  /// Writes each value into a new row-major tensor, in one call.
  [[nodiscard]] std::vector<Tensor> eval(const std::vector<Expr>& values) const;
  [[nodiscard]] std::vector<Tensor> eval(std::initializer_list<Expr> values) const { return eval(std::vector(values)); }

  /// Records the calls that `calls` makes on this context and thread, and runs none of them. In there, a call that
  /// allocates or waits throws DeviceError, as does one on another context. What `calls` throws ends the capture.
  [[nodiscard]] Graph capture(const std::function<void()>& calls) const;

  /// Waits for the stream, then does what check() does.
  void synchronize() const;

  /// Throws the error of the earliest call that has failed, once: an IndexError, or the CompileError of a row body that
  /// broke a rule. Doesn't wait. Throws DeviceError if the device was reset.
  void check() const;

 private:
  friend struct detail::Access;

  explicit Context(std::shared_ptr<detail::ContextState> state) : state_(std::move(state)) {}
  Tensor upload_from(const void* values, std::size_t count, DType given, const Dims& shape, DType dtype) const;
  void download_into(void* values, DType wanted, const Tensor& tensor) const;

  std::shared_ptr<detail::ContextState> state_;
};

/// A context from the back end that is registered for the device's type. Throws DeviceError.
KILN_API Context create_context(Device device, ContextOptions options = {});
KILN_API Context create_context(DeviceOption device, ContextOptions options = {});

/// Waits for the whole device, then unloads its kernels and gives back the memory that no tensor holds. Tensors stay
/// valid, and later contexts load what they need again. Throws ValueError while the device has a context, or
/// DeviceError.
KILN_API void unload_kernels(Device device);

}  // namespace kiln

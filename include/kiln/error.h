#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "kiln/api.h"

namespace kiln {

/// The base of everything kiln throws. A call that is refused has written nothing.
class KILN_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Shapes that don't fit together, or a dimension that isn't there.
class KILN_API ShapeError : public Error {
 public:
  using Error::Error;
};

/// A dtype, or a kind of argument, that the op doesn't take.
class KILN_API TypeError : public Error {
 public:
  using Error::Error;
};

/// A number that doesn't fit, an output that can't be written, or a limit exceeded.
class KILN_API ValueError : public Error {
 public:
  using Error::Error;
};

/// A mistake in a kernel's signature or body, or no compiler to build it with.
class KILN_API CompileError : public Error {
 public:
  using Error::Error;
};

/// A device that isn't there, operands on different devices, or a failure of the driver.
class KILN_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A call needs a kernel that is in no bundle or cache, and compiling is off.
class KILN_API CacheMiss : public Error {
 public:
  using Error::Error;
};

namespace detail {
struct Access;
struct IndexFault;
}  // namespace detail

/// An index out of range, found on the device. Thrown by Context::synchronize(), download() and check(), and under
/// KILN_DEBUG by the call itself.
class KILN_API IndexError : public Error {
 public:
  /// The op, or the name of the user's kernel.
  [[nodiscard]] const std::string& op() const noexcept;
  /// The argument that held the index, or the kernel parameter that was indexed.
  [[nodiscard]] const std::string& argument() const noexcept;
  /// The index. A u64 index of 2^63 or more keeps its bits; the message gives its value.
  [[nodiscard]] std::int64_t index() const noexcept;
  /// The dimension that was indexed.
  [[nodiscard]] std::int64_t dim() const noexcept;
  /// The size of that dimension.
  [[nodiscard]] std::int64_t size() const noexcept;
  /// The row-major place in the index tensor, or in a user kernel's shape.
  [[nodiscard]] std::int64_t position() const noexcept;

 private:
  friend struct detail::Access;
  explicit IndexError(const detail::IndexFault& fault);

  std::shared_ptr<const detail::IndexFault> fault_;
};

}  // namespace kiln

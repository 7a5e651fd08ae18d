#include "core/index_fault.h"

#include "core/text.h"
#include "kiln/error.h"

namespace kiln {
namespace {

std::string describe(const detail::IndexFault& fault) {
  const std::string index =
      fault.index_is_signed ? std::to_string(fault.index) : std::to_string(static_cast<std::uint64_t>(fault.index));
  return detail::text("{}: {} {} is out of range for dimension {} with size {} (argument {}, position {})", fault.op,
                      fault.is_length ? "length" : "index", index, fault.dim, fault.size, fault.argument,
                      fault.position);
}

}  // namespace

IndexError::IndexError(const detail::IndexFault& fault)
    : Error(describe(fault)), fault_(std::make_shared<const detail::IndexFault>(fault)) {}

const std::string& IndexError::op() const noexcept { return fault_->op; }
const std::string& IndexError::argument() const noexcept { return fault_->argument; }
std::int64_t IndexError::index() const noexcept { return fault_->index; }
std::int64_t IndexError::dim() const noexcept { return fault_->dim; }
std::int64_t IndexError::size() const noexcept { return fault_->size; }
std::int64_t IndexError::position() const noexcept { return fault_->position; }

}  // namespace kiln

// From Python's values to kiln's, and back. What doesn't convert is one of kiln's own errors.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/device.h"
#include "kiln/dims.h"
#include "kiln/expr.h"

namespace kiln::python {

namespace nb = nanobind;

// Any object, which the stubs call by a name from kiln/_types.py.
// NOLINTBEGIN(bugprone-macro-parentheses): the name of a class can't have any.
#define KILN_NAMED_ARGUMENT(Name, stub_name)                              \
  class Name : public nb::object {                                        \
    NB_OBJECT_DEFAULT(Name, object, stub_name, [](auto) { return true; }) \
  }
// NOLINTEND(bugprone-macro-parentheses)
KILN_NAMED_ARGUMENT(ArrayLike, "kiln._types.Array");
KILN_NAMED_ARGUMENT(OperandLike, "kiln._types.Operand");
KILN_NAMED_ARGUMENT(AssignmentsLike, "kiln._types.Assignments");
KILN_NAMED_ARGUMENT(DimsLike, "kiln._types.Dims");
KILN_NAMED_ARGUMENT(BoundsLike, "kiln._types.Bounds");
KILN_NAMED_ARGUMENT(DTypeLike, "kiln._types.DTypeLike");
KILN_NAMED_ARGUMENT(DeviceLike, "kiln._types.DeviceLike");
KILN_NAMED_ARGUMENT(StreamLike, "kiln._types.StreamLike");
#undef KILN_NAMED_ARGUMENT

using IntTuple = nb::typed<nb::tuple, int, nb::ellipsis>;

// Which argument of what, for messages.
struct Slot {
  std::string_view op;
  std::string_view argument;
};

[[noreturn]] void refuse_type(Slot slot, nb::handle given, std::string_view wanted);

// Nothing unless it is one of Python's own numbers.
std::optional<detail::Number> number_from(nb::handle value, Slot slot);

std::int64_t integer_from(nb::handle value, Slot slot);
bool flag_from(nb::handle value, Slot slot);
std::string word_from(nb::handle value, Slot slot);
Dims dims_from(nb::handle value, Slot slot);
DType dtype_from(nb::handle value, Slot slot);
Device device_from(nb::handle value);
// The CUstream of a handle, or of another library's stream object.
void* stream_from(nb::handle value);

IntTuple tuple_of(const Dims& dims);

}  // namespace kiln::python

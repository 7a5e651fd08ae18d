// What the parts of the module offer each other.
#pragma once

#include "codegen/graph/kernel_arguments.h"
#include "kiln/expr.h"
#include "python/src/placement.h"

namespace kiln::python {

// kiln.Tensor: an Expr that is one tensor, so that it has the same operators.
struct TensorObject : Expr {
  TensorObject(const Tensor& tensor) : Expr(tensor) {}
  [[nodiscard]] const Tensor& tensor() const { return detail::Access::node(*this)->tensor(); }
};

inline bool is_list(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

// Null unless the value is an array, a number or an Expr.
detail::NodePtr try_operand(nb::handle value, Slot slot);
// Throws TypeError.
detail::NodePtr given_operand(nb::handle value, Slot slot);
// Null for None. Throws TypeError.
detail::NodePtr operand_from(nb::handle value, Slot slot);
detail::Arguments operands_from(nb::handle values, Slot slot);
Tensor tensor_from(nb::handle value, Slot slot);

detail::NodePtr assignment(detail::NodePtr out, detail::NodePtr value);
// Queues a call whose root writes.
void perform(detail::NodePtr root, Target target);
// The same for a kernel whose arguments lack those outputs. It gives the only one, or a tuple.
nb::object perform_allocating(const Kernel& kernel, detail::Arguments arguments,
                              llvm::ArrayRef<detail::MissingOutput> outputs, Target target);
void perform_assignments(nb::handle pairs, Target target);
// Gives a kiln.Tensor, or an array of the library whose allocator the call uses. For a list of values, a list of those.
nb::object evaluate(nb::handle value, Target target);

// A root that is never run, under which a LiveCall gathers and checks what the values read.
detail::NodePtr gathering(const detail::Op& name, detail::Arguments values);

// Puts pip's NVRTC in the settings, unless they name one. Only the first call does anything.
void provide_nvrtc();

nb::object export_tensor(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                         nb::handle copy);

void bind_tensors(nb::module_& module);
void bind_contexts(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_raw_kernels(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_settings(nb::module_& module);
void bind_inspection(nb::module_& module);
void bind_process_end(nb::module_& module);

}  // namespace kiln::python

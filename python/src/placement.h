// Chooses the context of a call, and orders the call with the streams of its tensors.
#pragma once

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <span>

#include "core/tensor_data.h"
#include "kiln/context.h"
#include "python/src/libraries.h"

namespace kiln::python {

// kiln.Context. The stream comes first, so that it outlives the context.
struct ContextObject {
  Stream stream;
  Context context;
};

// What the caller said of where to run: a context, a stream, or neither.
struct Target {
  const ContextObject* context = nullptr;
  nb::handle stream = nb::none();
};

using Tensors = std::span<const detail::TensorData* const>;

// The streams that some tensors of a GPU are used on, each once.
struct Sources {
  struct Source {
    Stream stream;
    const Library* library;  // If it is the current stream of one.
  };

  llvm::SmallVector<Source, 2> list;
  // Some library's stream can't be known, and it may reuse an array's memory as soon as that is dropped.
  bool incomplete = false;
};

class Placement {
 public:
  Placement(Tensors tensors, Target target);

  [[nodiscard]] const Context& context() const { return context_->context; }

  // Gives an origin to a tensor that the context allocated.
  [[nodiscard]] Tensor adopt(const Tensor& tensor) const;

  // Queues a call, without the GIL since it may compile.
  void run(llvm::function_ref<void()> call) const;

 private:
  const ContextObject* context_;
  Sources sources_;
  const Library* followed_ = nullptr;
  bool chose_stream_ = false;
};

// Makes a stream wait for the work that is queued on a tensor of a GPU.
void make_ready(const detail::TensorData& tensor, void* stream);

// The context that calls on this device and stream share when they are given none. It is never destroyed, since a
// graph may hold its kernels and scratch.
const ContextObject& shared_context(Device resolved, const Stream& stream = {});

// Throws the IndexError of one shared context, after waiting for their devices if `wait`.
void check_shared_contexts(bool wait);

}  // namespace kiln::python

#pragma once

// Tensors to and from other libraries, through DLPack, without a copy. kiln/kiln.h leaves this header out.
//
// It works with any version of dlpack.h, and needs none. Nothing here orders streams: the caller does.

#include "kiln/api.h"

#if __cplusplus > 201703L
#include "kiln/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace kiln {

/// Takes ownership: the deleter, if there is one, is called when the tensor's last view is gone, which must be after
/// the work on it is done. A tensor that is flagged read-only is refused as an output.
///
/// Throws TypeError for a dtype and DeviceError for a device that kiln doesn't have, ValueError for another major
/// version, and otherwise as Tensor::wrap does. The caller then still owns it.
KILN_API Tensor from_dlpack(DLManagedTensorVersioned* tensor);
KILN_API Tensor from_dlpack(DLManagedTensor* tensor);

/// The result shares ownership of the memory until its deleter is called. Throws ValueError for a dry context's tensor,
/// and the IndexError that the next call of the context that allocated the tensor would.
KILN_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

/// The same for consumers older than DLPack 1.0. These know no read-only flag, so such a tensor is a ValueError.
KILN_API DLManagedTensor* to_dlpack_unversioned(const Tensor& tensor);

}  // namespace kiln
#endif

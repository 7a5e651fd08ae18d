"""The parts of PyTorch that the module calls. It is imported when the first tensor is seen."""

import ctypes
from collections.abc import Callable, Iterable

import torch
import torch._subclasses.functional_tensor
import torch.fx._symbolic_trace
from torch.autograd import forward_ad

from ._libraries import DTYPE_NAMES

device = torch.device
empty = torch.empty
is_grad_enabled = torch.is_grad_enabled
is_deterministic = torch._C._get_deterministic_algorithms
is_jit_tracing = torch._C._is_tracing
# Flags in these say cheaply that the two functions below would answer no.
fx_globals = vars(torch.fx._symbolic_trace)
forward_ad_globals = vars(forward_ad)

# Asking these from Python would make a call slower than PyTorch's own. The first two are of its stable C interface.
_library = ctypes.CDLL(torch._C.__file__)


def _address_of(symbol: str) -> int:
    """0 in a build that doesn't export it."""
    return ctypes.cast(getattr(_library, symbol, 0), ctypes.c_void_p).value or 0


storage_bytes = ctypes.cast(_library.aoti_torch_get_storage_size, ctypes.c_void_p).value
storage_offset = ctypes.cast(_library.aoti_torch_get_storage_offset, ctypes.c_void_p).value
native_is_neg = _address_of("_ZN2at6native6is_negERKNS_6TensorE")
native_requires_grad = _address_of("_ZNK3c1010TensorImpl13requires_gradEv")
native_is_inference = _address_of("_ZN2at6native12is_inferenceERKNS_6TensorE")
native_bump_version = _address_of("_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE")
native_tracing_state = _address_of("_ZN5torch3jit6tracer15getTracingStateEv")
native_empty = _address_of("aoti_torch_empty_strided")
native_delete = _address_of("aoti_torch_delete_tensor_object")
native_wrap = _address_of("_Z16THPVariable_WrapRKN2at10TensorBaseE")

allocate = torch.cuda.caching_allocator_alloc
# What that and its inverse call. A build without CUDA has none of them.
current_gpu = getattr(torch._C, "_cuda_getDevice", None)
allocate_on_current_gpu = getattr(torch._C, "_cuda_cudaCachingAllocator_raw_alloc", None)
free = getattr(torch._C, "_cuda_cudaCachingAllocator_raw_delete", None)


def _find_native_offset() -> int:
    """Where a Python tensor holds its C++ one, which differs between versions."""
    word = ctypes.sizeof(ctypes.c_void_p)
    with torch._C._DisableTorchDispatch():  # A tracer may be active, and must not see this.
        tensor = empty(0, device="cpu")
    offsets = range(object.__basicsize__, torch._C.TensorBase.__basicsize__, word)
    (found,) = (at for at in offsets if ctypes.c_void_p.from_address(id(tensor) + at).value == tensor._cdata)
    return found


native_offset = _find_native_offset()


def bump_version(tensor: torch.Tensor) -> None:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def is_fx_tracing() -> bool:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # It is slow to import.

    return get_proxy_mode() is not None


def is_traced(values: Iterable[object]) -> bool:
    """Whether a call on them must go through torch.library."""
    stand_ins = (torch._subclasses.FakeTensor, torch._subclasses.functional_tensor.FunctionalTensor)
    return any(isinstance(value, stand_ins) for value in values) or (
        fx_globals["_is_fx_tracing_flag"] and is_fx_tracing()
    )


def has_tangent(tensor: torch.Tensor) -> bool:
    unpack: Callable[[torch.Tensor], forward_ad.UnpackedDualTensor] = forward_ad.unpack_dual
    return unpack(tensor).tangent is not None


def dtype_named(name: str) -> torch.dtype | None:
    return getattr(torch, DTYPE_NAMES.get(name, name), None)


def dtype_code(name: str) -> int:
    """As the C interface numbers it, or -1."""
    function = getattr(_library, f"aoti_torch_dtype_{DTYPE_NAMES.get(name, name)}", None)
    return -1 if function is None else int(function())

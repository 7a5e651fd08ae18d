"""What DLPack leaves unsaid about each array library. The module asks once for each type of array."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from operator import methodcaller
from typing import Any, NamedTuple

# As NumPy, CuPy and PyTorch spell them.
DTYPE_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn_x2",
}
# How their names start.
NOT_IN_NUMPY = ("bf", "f8", "f4", "i4", "u4")


class Library(NamedTuple):
    # From a GPU's index to the stream that the library queues its work on, if it has one that can be known.
    current_stream: Callable[[int], object] | None = None
    # Whether an array may be written when its capsule is too old to say.
    mutable: bool = False
    # DLPack's C interface, which costs a tenth of __dlpack__().
    exchange_api: object = None
    # The module then also calls what _pytorch.py has.
    is_pytorch: bool = False
    # Why no array of this type can be an operand, as the end of a sentence about one.
    refusal: str = ""
    export: Callable[[object], object] = methodcaller("__dlpack__", max_version=(1, 1))
    export_unversioned: Callable[[object], object] = methodcaller("__dlpack__")
    # Its allocator, as CuPy's below.
    empty: Callable[[tuple[int, ...], str, int], object] | None = None
    allocate: Callable[[int, int, int, object], object] | None = None
    # Without one, what makes its array of a kiln.Tensor.
    adopt: Callable[[Any], object] | None = None


def _numpy_adopt(tensor: Any) -> object:
    return tensor if tensor.dtype.name.startswith(NOT_IN_NUMPY) else sys.modules["numpy"].from_dlpack(tensor)


def _jax_adopt(tensor: Any) -> object:
    """JAX would narrow a wide dtype, unless it is set to keep it."""
    jax = sys.modules["jax"]
    is_wide = tensor.dtype.name in ("i64", "u64", "f64", "c128") and not jax.config.jax_enable_x64
    return tensor if is_wide or tensor.dtype.name in ("i4", "u4", "f4e2m1") else jax.numpy.from_dlpack(tensor)


def _cupy_empty(shape: tuple[int, ...], dtype: str, gpu: int) -> object:
    """None for a dtype that NumPy lacks."""
    cupy = sys.modules["cupy"]
    if dtype.startswith(NOT_IN_NUMPY):
        return None
    with cupy.cuda.Device(gpu):
        return cupy.empty(shape, DTYPE_NAMES[dtype])


def _cupy_allocate(size: int, gpu: int, handle: int, stream: object) -> object:
    """An owner of memory with its `ptr`, or None for a stream that is not CuPy's."""
    cuda = sys.modules["cupy"].cuda
    with cuda.Device(gpu), stream if isinstance(stream, cuda.Stream) else nullcontext():
        return cuda.alloc(size) if cuda.get_current_stream(gpu).ptr == handle else None


def _pytorch_library(array_type: Any) -> Library:
    torch = sys.modules["torch"]
    refusal = ""
    if array_type.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        refusal = (
            f"is a {array_type.__name__}, whose elements are not simply in its memory; "
            "pass the plain tensor inside it, such as a DTensor's to_local()"
        )
    exchange_api = getattr(array_type, "__dlpack_c_exchange_api__", None)
    return Library(
        torch.cuda.current_stream,
        mutable=True,
        exchange_api=exchange_api,
        is_pytorch=True,
        refusal=refusal,
        # Whether gradients are required matters only when a call runs.
        export=lambda tensor: torch.Tensor.detach(tensor).__dlpack__(max_version=(1, 1)),
        export_unversioned=lambda tensor: torch.Tensor.detach(tensor).__dlpack__(),
    )


def library_of(array_type: type) -> Library:
    packages = {base.__module__.partition(".")[0] for base in array_type.__mro__}
    if "torch" in packages:
        return _pytorch_library(array_type)
    if "cupy" in packages:
        # Streams are ordered when a call runs, so -1 asks for none of that here.
        return Library(
            sys.modules["cupy"].cuda.get_current_stream,
            mutable=True,
            export=methodcaller("__dlpack__", stream=-1, max_version=(1, 1)),
            export_unversioned=methodcaller("__dlpack__", stream=-1),
            empty=_cupy_empty,
            allocate=_cupy_allocate,
        )
    if "numpy" in packages:
        return Library(mutable=True, adopt=_numpy_adopt)
    return Library(adopt=_jax_adopt if packages & {"jax", "jaxlib"} else None)


def started_array_type(package: str) -> object:
    """The type of the arrays of "torch" or "cupy", or None while that can have no stream."""
    module = sys.modules[package]
    if package == "cupy":
        return getattr(module, "ndarray", None)
    return module.Tensor if hasattr(module, "cuda") and module.cuda.is_initialized() else None

"""Which stream a call runs on, and how it is ordered with others, as the fake CUDA driver sees it.

The fake must be the first libcuda.so.1 in the process, so these run in one of their own. KILN_DRIVER_CONTROLS names
the library that driver_controls.cpp was built into.
"""

import contextlib
import ctypes
import gc
import itertools
import os
import struct
import sys
import types
import weakref
from unittest.mock import ANY

import pytest

import kiln

driver = ctypes.CDLL(os.environ["KILN_DRIVER_CONTROLS"])
driver.create_stream.restype = ctypes.c_void_p
driver.end_trace.restype = ctypes.c_char_p
for function in (driver.destroy_stream, driver.begin_capture, driver.end_capture):
    function.argtypes = [ctypes.c_void_p]
driver.set_two_devices()

STEPS = {
    "cuLaunchKernelEx": "launch",
    "cuEventRecord": "record",
    "cuStreamWaitEvent": "wait",
    "cuStreamSynchronize": "finish",
    "cuCtxSynchronize": "finish all",
}
addresses = itertools.count(1 << 20, 1 << 20)


class Stream:
    def __init__(self, device=0):
        self.ptr = driver.create_stream(device)


class Array:
    """Of a library whose streams kiln doesn't know."""

    def __init__(self, device=0):
        self.tensor = kiln.Tensor.wrap(next(addresses), "f32", [64], [1], f"cuda:{device}")

    def __dlpack__(self, stream=None, max_version=None):
        return self.tensor.__dlpack__(stream=-1, max_version=max_version)


class CupyArray(Array):
    __module__ = "cupy"


class TorchArray(Array):
    """With as much of a tensor as kiln asks about."""

    __module__ = "torch"
    __torch_dispatch__ = None
    requires_grad = False

    def detach(self):
        return self

    def is_neg(self):
        return False


def c_function_that_answers(value):
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64))
    def ask(_, answer):
        answer[0] = value
        return 0

    c_functions.append(ask)
    return ctypes.cast(ask, ctypes.c_void_p).value


def stand_in(name, **members):
    sys.modules[name] = types.SimpleNamespace(**members)
    return sys.modules[name]


def allocate(size, stream):
    loans.append(("allocate", stream))
    return 1 << 40


def empty(shape, dtype, device):
    return TorchArray()


# Stand-ins, whose `stream` is their current one. CuPy's has none of a result's dtype, and no memory to lend.
loans, c_functions = [], []
cupy = stand_in(
    "cupy",
    array=CupyArray,
    ndarray=CupyArray,
    empty=lambda *_: None,
    cuda=types.SimpleNamespace(
        get_current_stream=lambda _: cupy.stream, Device=contextlib.nullcontext, Stream=(), alloc=lambda _: None
    ),
)
torch = stand_in(
    "torch",
    array=TorchArray,
    Tensor=TorchArray,
    cuda=types.SimpleNamespace(current_stream=lambda _: torch.stream, is_initialized=lambda: True),
    compiler=types.SimpleNamespace(is_dynamo_compiling=bool),
)
stand_in(
    "kiln._pytorch",
    native_offset=0,
    storage_bytes=c_function_that_answers(1 << 60),
    storage_offset=c_function_that_answers(0),
    native_is_neg=0,
    native_requires_grad=0,
    native_is_inference=0,
    native_bump_version=0,
    native_tracing_state=0,
    native_empty=0,
    native_delete=0,
    native_wrap=0,
    dtype_code=lambda _: -1,
    is_grad_enabled=bool,
    is_jit_tracing=bool,
    is_deterministic=bool,
    fx_globals={"_is_fx_tracing_flag": False},
    forward_ad_globals={"_current_level": -1},
    bump_version=id,
    dtype_named=str,
    device=str,
    empty=empty,
    current_gpu=lambda: 0,
    allocate_on_current_gpu=allocate,
    free=lambda address: loans.append(("free", address)),
)


@pytest.fixture(autouse=True)
def fresh_streams():
    cupy.stream, torch.stream = Stream(), Stream()


def steps_of(call):
    call()  # The first call also makes a context and loads a kernel.
    events = driver.live_events()
    driver.begin_trace()
    call()
    lines = (line.split() for line in driver.end_trace().decode().splitlines())
    assert driver.live_events() == events
    return [(STEPS[function], int(stream)) for function, stream in lines if function in STEPS]


def after(earlier, later):
    return [("record", earlier), ("wait", later)]


def test_call_is_one_launch_on_the_stream_that_is_current_when_it_runs():
    out, value = cupy.array(), kiln.neg(cupy.array())
    cupy.stream = Stream()
    assert steps_of(lambda: kiln.assign(out, value)) == [("launch", cupy.stream.ptr)]
    kernel = kiln.elementwise("copy", "T x -> T y", "y = x;")
    assert steps_of(lambda: kernel(value, out)) == [("launch", cupy.stream.ptr)]


def test_call_runs_on_the_device_of_its_arguments():
    cupy.stream = Stream(device=1)
    kiln.assign(cupy.array(device=1), 0)
    assert driver.last_launch_device() == 1
    with pytest.raises(kiln.DeviceError, match="cuda:0"):
        kiln.assign(cupy.array(device=1), torch.array(device=0))


def test_call_on_two_libraries_is_ordered_with_both():
    ours, theirs = torch.stream.ptr, cupy.stream.ptr
    expected = [*after(theirs, ours), ("launch", ours), *after(ours, theirs)]
    assert steps_of(lambda: kiln.assign(torch.array(), cupy.array())) == expected


def test_named_stream_waits_for_the_library_but_does_not_hold_it_up():
    stream, out = Stream(), cupy.array()
    context = kiln.Context("cuda:0", stream=stream)
    protocol = types.SimpleNamespace(__cuda_stream__=lambda: (0, stream.ptr))
    expected = [*after(cupy.stream.ptr, stream.ptr), ("launch", stream.ptr)]
    for given in (stream, stream.ptr, types.SimpleNamespace(cuda_stream=stream.ptr), protocol):
        assert steps_of(lambda: kiln.assign(out, 0, stream=given)) == expected  # noqa: B023
    assert steps_of(lambda: context.assign(out, 0)) == expected


def test_array_of_an_unknown_library_is_finished_with_when_the_call_returns():
    assert steps_of(lambda: kiln.assign(Array(), 0)) == [("launch", 0), ("finish", 0)]


def test_result_follows_its_library_and_stays_ordered_with_its_own_stream():
    first = cupy.stream.ptr
    result = kiln.eval(kiln.neg(cupy.array()))
    assert steps_of(lambda: kiln.assign(result, 0)) == [("launch", first)]
    cupy.stream = Stream()
    second = cupy.stream.ptr
    assert steps_of(lambda: kiln.assign(result, 0)) == [
        *after(first, second),
        ("launch", second),
        *after(second, first),
        *after(second, ANY),  # Where its memory will be freed.
    ]


def test_export_makes_the_consumers_stream_wait_and_the_memory_wait_for_that():
    result, ours, theirs = kiln.eval(cupy.array()), cupy.stream.ptr, torch.stream.ptr
    for stream, expected in [
        (theirs, [*after(ours, theirs), *after(theirs, ANY)]),
        (None, [*after(ours, 0), *after(0, ANY)]),
        (1, [*after(ours, 0), *after(0, ANY)]),
        (ours, []),
        (-1, []),
    ]:
        assert steps_of(lambda: result.__dlpack__(stream=stream)) == expected  # noqa: B023


def test_scratch_is_borrowed_from_the_library_for_the_calls_stream_and_eval_gives_its_array():
    x, side = kiln.from_dlpack(torch.array()), Stream()
    for stream in (None, side):
        loans.clear()
        kiln.assign(x, x.flip(0), stream=stream)
        assert loans == [("allocate", (stream or torch.stream).ptr), ("free", 1 << 40)]
    assert isinstance(kiln.eval(x), torch.array)
    ours = torch.stream.ptr
    expected = [*after(ours, side.ptr), ("launch", side.ptr), *after(side.ptr, ours)]
    assert steps_of(lambda: kiln.eval(x, stream=side)) == expected


def test_call_that_a_capture_would_lack_is_refused_and_so_is_synchronize():
    side, context = Stream(), kiln.Context("cuda:0")
    own = context.empty([64], "f32")
    kiln.assign(own, 0)
    driver.begin_capture(torch.stream.ptr)
    try:
        for call in (
            lambda: kiln.assign(torch.array(), 0, stream=side),
            lambda: context.assign(torch.array(), 0),
            lambda: context.assign(own, 0),
            kiln.synchronize,
        ):
            with pytest.raises(kiln.DeviceError, match="being captured"):
                call()
        kiln.assign(own, 0)
        kiln.assign(cupy.array(), 0)
    finally:
        nodes = driver.end_capture(torch.stream.ptr)
    assert nodes == 2


def test_stream_that_was_only_passed_to_calls_is_let_go_with_its_memory():
    x, stream = kiln.from_dlpack(cupy.array()), Stream()
    alive, before = weakref.ref(stream), driver.live_pool_memory()
    kiln.assign(x, x.flip(0), stream=stream)
    del stream
    assert alive() is None
    assert driver.live_pool_memory() <= before


def test_forked_child_can_wait_for_its_own_calls():
    kiln.assign(cupy.array(), 0)
    if (child := os.fork()) == 0:
        try:
            kiln.synchronize()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_capture_gets_the_call_whichever_library_comes_first():
    driver.begin_capture(cupy.stream.ptr)
    try:
        kiln.assign(torch.array(), kiln.sin(cupy.array()) + Array())
    finally:
        nodes = driver.end_capture(cupy.stream.ptr)
    assert nodes == 1


def test_stream_object_is_kept_alive_for_as_long_as_it_is_used():
    stream = Stream()
    alive = weakref.ref(stream)
    tensor = kiln.Context("cuda:0", stream=stream).empty([4], "f32")
    del stream
    gc.collect()
    assert alive() is not None
    del tensor
    assert alive() is None


def test_synchronize_touches_no_stream_since_one_may_be_gone():
    handle = driver.create_stream(0)
    kiln.assign(cupy.array(), 0, stream=handle)
    driver.destroy_stream(handle)
    assert {step for step, _ in steps_of(kiln.synchronize)} == {"finish all"}


def test_c_exchange_api_gives_the_layout_and_the_stream():
    stream, shape, strides = Stream(device=1), (ctypes.c_int64 * 2)(2, 3), (ctypes.c_int64 * 2)(1, 2)

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    def describe(array, layout):
        # Data, device (cuda:1), rank, dtype (bf16), shape, strides and byte offset.
        fields = struct.pack(
            "PiiiBBHPPQ", 4096, 2, 1, 2, 4, 16, 1, ctypes.addressof(shape), ctypes.addressof(strides), 6
        )
        ctypes.memmove(layout, fields, len(fields))
        return 0

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    def current_stream(device_type, index, result):
        result[0] = stream.ptr if (device_type, index) == (2, 1) else None
        return 0

    functions = (ctypes.cast(function, ctypes.c_void_p).value for function in (describe, current_stream))
    table, name = struct.pack("II4P2P", 1, 3, 0, 0, 0, 0, *functions), b"dlpack_exchange_api"
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = new_capsule(("PyCapsule_New", ctypes.pythonapi))(table, name, None)
    array = type("fast", (torch.array,), {"__dlpack_c_exchange_api__": capsule})()

    tensor = kiln.from_dlpack(array)
    assert (tensor.address, tensor.device, tensor.dtype) == (4102, "cuda:1", kiln.DType.bf16)
    assert (tensor.shape, tensor.strides) == ((2, 3), (1, 2))
    assert steps_of(lambda: kiln.assign(array, 1)) == [("launch", stream.ptr)]
    array.is_neg = lambda: True
    with pytest.raises(kiln.ValueError, match="resolve_neg"):
        kiln.neg(array)

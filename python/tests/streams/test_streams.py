"""Which stream a call runs on, and how it is ordered with others, as the fake CUDA driver sees it.

The fake must be the first libcuda.so.1 in the process, so these run in one of their own. KILN_DRIVER_CONTROLS names
the library that driver_controls.cpp was built into.
"""

import ctypes
import gc
import itertools
import os
import struct
import sys
import types
import weakref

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


def library(name):
    """A stand-in for CuPy or PyTorch, whose `stream` is its current one."""
    module = sys.modules[name] = types.ModuleType(name)
    module.cuda = types.SimpleNamespace(
        get_current_stream=lambda _: module.stream, current_stream=lambda _: module.stream
    )
    module.array = type("array", (Array,), {"__module__": name, "is_neg": lambda _: False})
    return module


cupy, torch = library("cupy"), library("torch")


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
    ]


def test_export_makes_the_consumers_stream_wait():
    result, ours, theirs = kiln.eval(cupy.array()), cupy.stream.ptr, torch.stream.ptr
    for stream, expected in [
        (theirs, after(ours, theirs)),
        (None, after(ours, 0)),
        (1, after(ours, 0)),
        (ours, []),
        (-1, []),
    ]:
        assert steps_of(lambda: result.__dlpack__(stream=stream)) == expected  # noqa: B023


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

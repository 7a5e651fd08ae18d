"""Allocated outputs, names, copies, printing, graphs and raw kernels."""

import copy
import ctypes
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import kiln

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")
QUANTIZE = kiln.rowwise(
    "quantize", "T x, T w = 1 -> float q, row float scale", "scale = amax(abs(x * w)) / 4; q = x * w / scale;"
)
SCALE = kiln.raw(
    "scale<float>",
    """template <class T> __global__ void scale(const T* x, T* y, T by, int n) {
      if (threadIdx.x < n) y[threadIdx.x] = x[threadIdx.x] * by;
    }""",
)


def tensor(values):
    return torch.tensor(values, dtype=torch.float32, device=DEVICE)


def test_outputs_that_are_left_out_are_of_the_inputs_library():
    q, scale = QUANTIZE(tensor([[1, -2]]), w=tensor([2, 2]), dtypes={"q": "f8e4m3"})
    assert (q.dtype, q.device.type, q.float().tolist(), scale.tolist()) == (torch.float8_e4m3fn, DEVICE, [[2, -4]], [1])
    q, scale = QUANTIZE(kiln.neg(np.array([[1.0, -2.0]])), dtypes={"scale": "bf16"})
    assert (type(q), q.tolist(), type(scale)) == (np.ndarray, [[-2, 4]], kiln.Tensor)
    given = np.zeros(1, np.float32)
    assert QUANTIZE(np.array([[8.0]]), scale=given).tolist() == [[4]]
    assert QUANTIZE(np.array([[8.0]]), None, q[:, :1], given) is None
    assert isinstance(QUANTIZE(kiln.Context("cpu"), np.ones((1, 2)))[0], kiln.Tensor)


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ({"x": 1}, "x is given twice"),
        ({"scal": 1}, 'did you mean "scale"'),
        ({"dtypes": {"x": "f16"}}, "not an output that is left out"),
        ({"dtypes": "f16"}, "must be a dict"),
    ],
)
def test_wrong_names_are_refused(named, cause):
    with pytest.raises(kiln.TypeError, match=cause):
        QUANTIZE(np.ones((1, 2)), **named)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda kernel: pickle.loads(pickle.dumps(kernel))])
def test_kernels_are_copied_with_their_options(duplicate):
    total = kiln.rowwise("total", "T x -> row T y", "y = twice(sum(x));", preamble="T twice(T x) { return 2 * x; }")
    assert duplicate(total.over((3, 2)).along(0))(np.array([1.0, 2.0])).tolist() == [6, 12]
    y = np.zeros(1, np.float32)
    duplicate(SCALE)(1, 1, np.ones(1, np.float32), y, np.float32(3), np.int32(1))
    assert y.tolist() == [3]


def test_using_a_kernel_does_not_import_pytorch():
    call = "kiln.elementwise('k', 'T x -> T y', 'y = x;')(numpy.ones(2))"
    program = f"import kiln, numpy, sys; {call}; sys.exit('torch' in sys.modules)"
    subprocess.check_call([sys.executable, "-c", program])


def test_tensors_are_filled_and_printed():
    ctx = kiln.Context(DEVICE)
    assert repr(ctx.zeros([2], "i32")) == f"kiln.Tensor([0, 0], i32[2], {ctx.device})"
    assert "[1.5, 1.5, 1.5, ..., 1.5, 1.5, 1.5]" in str(ctx.full(2000, 1.5, "bf16"))
    assert "[2, 1]" in repr(kiln.from_dlpack(tensor([1, 2]).requires_grad_()).flip(0))


def test_graph_replays_and_follows_pytorchs_rules():
    ctx, x = kiln.Context(DEVICE), tensor([1, 2])
    graph = ctx.capture(lambda: ctx.assign(x, kiln.mul(x, 2)))
    version = x._version
    graph.launch()
    graph.launch()
    assert (x.tolist(), x._version) == ([4, 8], version + 2)
    with pytest.raises(kiln.DeviceError, match="would lack"):
        ctx.capture(lambda: kiln.assign(x, 0))
    x.data = tensor([0, 0])
    with pytest.raises(kiln.ValueError, match="other memory"):
        graph.launch()


def test_raw_kernel_takes_sized_numbers_and_bumps_only_what_it_may_write():
    x, y = tensor([1, 2, 3]), tensor([0, 0, 0])
    SCALE((1,), (32,), x, y, ctypes.c_float(2), np.int32(2))
    assert (y.tolist(), x._version, y._version) == ([2, 4, 0], 0, 1)
    with pytest.raises(kiln.TypeError, match="argument 3 has 8 bytes"):
        SCALE((1,), (32,), x, y, np.float32(2), 2)
    with pytest.raises(kiln.TypeError, match="argument 2 is an integer"):
        SCALE((1,), (32,), x, y, np.int32(2), np.int32(2))
    with pytest.raises(kiln.TypeError, match="argument 3 is a floating-point number"):
        SCALE((1,), (32,), x, y, np.float32(2), ctypes.c_float(2))
    with pytest.raises(kiln.ValueError, match="requires gradients"):
        SCALE((1,), (32,), x.requires_grad_(), y, np.float32(2), np.int32(2))

"""The dtypes of block-scaled formats, against ml_dtypes and PyTorch. KILN_TEST_DEVICE=cuda runs it on a GPU."""

import os

import ml_dtypes
import numpy as np
import pytest
import torch

import kiln

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")
NIBBLES = {"f4e2m1": ml_dtypes.float4_e2m1fn, "i4": ml_dtypes.int4, "u4": ml_dtypes.uint4}


def on_device(array):
    return kiln.from_dlpack(torch.from_numpy(array).to(DEVICE))


def converted(tensor, dtype):
    out = kiln.Context(DEVICE).empty(tensor.shape, dtype)
    kiln.assign(out, kiln.cast(tensor, dtype))
    return out


def on_host(tensor):
    return torch.from_dlpack(tensor).cpu().numpy()


def halves_of(tensor):
    pairs = on_host(tensor.view("u8"))
    return np.stack([pairs % 16, pairs // 16], -1).ravel()


@pytest.mark.parametrize("dtype", NIBBLES)
def test_every_nibble_is_read_as_ml_dtypes_reads_it(dtype):
    tensor = on_device(np.arange(256, dtype=np.uint8)).view(dtype)
    expected = halves_of(tensor).view(NIBBLES[dtype]).astype(np.float32)
    assert on_host(converted(tensor, "f32")).tobytes() == expected.tobytes()


@pytest.mark.parametrize(("dtype", "least", "largest"), [("f4e2m1", -6, 6), ("i4", -8, 7), ("u4", 0, 15)])
def test_every_f16_is_rounded_as_ml_dtypes_rounds_it_once_saturated(dtype, least, largest):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    values = values[~np.isnan(values)]
    expected = values.clip(least, largest).astype(np.float32).astype(NIBBLES[dtype]).view(np.uint8) % 16
    assert np.array_equal(halves_of(converted(on_device(values), dtype)), expected)


def test_every_e8m0_goes_both_ways():
    codes = np.arange(256, dtype=np.uint8)
    powers = codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    assert np.array_equal(on_host(converted(on_device(codes).view("f8e8m0"), "f32")), powers, equal_nan=True)
    assert np.array_equal(on_host(converted(on_device(powers), "f8e8m0").view("u8")), codes)


def test_pytorch_counts_fp4_in_pairs():
    x = torch.tensor([[0.5, 1, -6, 3], [0, 2, 4, 1.5]], device=DEVICE)
    q = kiln.eval(kiln.cast(x, torch.float4_e2m1fn_x2))
    assert (q.dtype, q.shape) == (torch.float4_e2m1fn_x2, (2, 2))
    assert q.view(torch.uint8).tolist() == [[0x21, 0x5F], [0x40, 0x36]]
    assert torch.equal(kiln.eval(kiln.cast(q[:, 1:], "f32")), x[:, 2:])
    assert torch.equal(kiln.eval(kiln.cast(q.T, "f32")), x.T)
    assert torch.from_dlpack(kiln.from_dlpack(q.T)).stride() == q.T.stride()
    with pytest.raises(kiln.ShapeError, match="no contiguous dimension"):
        kiln.from_dlpack(q[:, 0])
    back = torch.from_dlpack(kiln.from_dlpack(q))
    assert (back.dtype, back.shape, back.data_ptr()) == (q.dtype, q.shape, q.data_ptr())


def test_a_kernel_writes_pytorchs_mxfp4():
    quantise = kiln.rowwise("mx", "float x -> float q, row<2> float s", "s = cast<f8e8m0>(amax<2>(x) / 6); q = x / s;")
    q = torch.empty(2, dtype=torch.float4_e2m1fn_x2, device=DEVICE)
    scales = torch.empty(2, dtype=torch.float8_e8m0fnu, device=DEVICE)
    quantise(torch.tensor([24.0, 4, 1, 0.25], device=DEVICE), q, scales)
    assert scales.float().tolist() == [4, 0.25]
    assert q.view(torch.uint8).tolist() == [0x27, 0x26]


def test_int4_of_pytorch_tensors_is_a_kiln_tensor():
    q = kiln.eval(kiln.cast(torch.tensor([-8.5, 7.9], device=DEVICE), "i4"))
    assert kiln.Context(DEVICE).download(q).tolist() == [-8, 7]
    assert kiln.from_dlpack(q.slice(0, 1, 2)).shape == (1,)

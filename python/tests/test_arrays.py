"""Arrays in and out: no copies, any strides, and the right lifetimes."""

import gc
import weakref

import numpy as np
import pytest

import kiln

DTYPES = {
    "bool": kiln.DType.boolean,
    **{f"int{bits}": kiln.DType[f"i{bits}"] for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": kiln.DType[f"u{bits}"] for bits in (8, 16, 32, 64)},
    **{f"float{bits}": kiln.DType[f"f{bits}"] for bits in (16, 32, 64)},
    **{f"complex{bits}": kiln.DType[f"c{bits}"] for bits in (64, 128)},
}


class BeforeVersionOne:
    """A producer that knows no max_version, and so can't say whether it may be written."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_goes_both_ways_without_a_copy(name):
    array = np.arange(24).reshape(4, 6).astype(name)[::-1, 1::2].T
    tensor = kiln.from_dlpack(array)
    assert (tensor.dtype, tensor.shape, tensor.strides) == (DTYPES[name], (3, 4), (2, -6))
    assert (tensor.address, tensor.device, tensor.rank, tensor.numel) == (array.ctypes.data, "cpu", 2, 12)
    back = np.from_dlpack(tensor)
    assert (back.dtype, back.ctypes.data, back.strides) == (array.dtype, array.ctypes.data, array.strides)


@pytest.mark.parametrize("name", DTYPES)
def test_upload_and_download_keep_the_extremes_of_every_dtype(name):
    kind = np.dtype(name).kind
    limits = np.iinfo(name) if kind in "iu" else None if kind == "b" else np.finfo(name)
    array = np.array([[limits.min, 1, limits.max] if limits else [0, 1, 1]] * 2, name).T
    context = kiln.Context("cpu")
    tensor = context.upload(array)
    assert tensor.address != array.ctypes.data
    np.testing.assert_array_equal(context.download(tensor), array, strict=True)


def test_dtypes_that_numpy_lacks_download_as_f32():
    context = kiln.Context("cpu")
    tensor = context.upload(np.array([1.0, 257.0, 1000.0]), "bfloat16")
    np.testing.assert_array_equal(context.download(tensor), np.float32([1, 256, 1000]), strict=True)
    np.testing.assert_array_equal(context.download(tensor, np.uint8), np.uint8([1, 255, 255]), strict=True)


def test_assign_keeps_the_strides_of_its_output_and_the_gaps():
    a, b = np.arange(6, dtype=np.float32).reshape(2, 3), np.float16([8, 4, 0])
    buffer = np.full((3, 4), -1, np.float32)
    kiln.assign(buffer[:, ::2].T, kiln.lerp(a, b, 0.25))
    np.testing.assert_array_equal(buffer[:, ::2].T, a + 0.25 * (b - a))
    assert (buffer[:, 1::2] == -1).all()


def test_empty_and_zero_dim_arrays_work():
    assert kiln.eval(kiln.add(np.zeros((0, 3)), np.array(1.0))).shape == (0, 3)
    assert np.from_dlpack(kiln.eval(kiln.neg(np.array(2.0)))) == -2


def test_read_only_array_is_read_but_never_written():
    array = np.arange(3.0)
    array.flags.writeable = False
    assert np.from_dlpack(kiln.eval(kiln.neg(array))).tolist() == [0, -1, -2]
    double = kiln.elementwise("double_it", " -> inout T x", "x *= 2;")
    for output in (array, kiln.from_dlpack(array).flip(0), np.broadcast_to(array, (1, 3))):
        with pytest.raises(kiln.ValueError, match="can't be written"):
            kiln.assign(output, 7)
        with pytest.raises(kiln.ValueError, match="can't be written"):
            kiln.index_fill_(output, 0, np.array([0]), 7)
        with pytest.raises(kiln.ValueError, match="can't be written"):
            double(output)
    assert array.tolist() == [0, 1, 2]


def test_read_only_array_stays_read_only_when_exported():
    tensor = kiln.from_dlpack(np.frombuffer(bytes(8), np.int32))
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


def test_array_that_cannot_say_whether_it_is_read_only_is_taken_to_be():
    old = BeforeVersionOne(np.arange(3.0))
    assert np.from_dlpack(kiln.eval(kiln.neg(old))).tolist() == [0, -1, -2]
    with pytest.raises(kiln.ValueError, match="can't be written"):
        kiln.assign(old, 0)


def test_consumer_from_before_version_one_gets_its_capsule():
    assert np.from_dlpack(BeforeVersionOne(kiln.from_dlpack(np.arange(3)))).tolist() == [0, 1, 2]


@pytest.mark.parametrize("request_", [{"copy": True}, {"dl_device": (2, 0)}])
def test_export_refuses_to_copy(request_):
    with pytest.raises(BufferError):
        kiln.from_dlpack(np.arange(3)).__dlpack__(**request_)


@pytest.mark.parametrize(
    "hold",
    [
        lambda array: kiln.neg(array) + 1,
        lambda array: kiln.from_dlpack(array).flip(0),
        lambda array: np.from_dlpack(kiln.from_dlpack(array)),
        lambda array: kiln.from_dlpack(array).__dlpack__(max_version=(1, 0)),
        lambda array: kiln.from_dlpack(array).__dlpack__(),
    ],
)
def test_array_lives_exactly_as_long_as_what_holds_it(hold):
    array = np.arange(4.0)
    alive = weakref.ref(array)
    holder = hold(array)
    del array
    gc.collect()
    assert alive() is not None
    del holder
    assert alive() is None


def test_calls_keep_no_reference_to_their_arrays():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    result = kiln.eval(kiln.neg(array))
    with pytest.raises(kiln.ShapeError):
        kiln.add(array, np.zeros(3))
    del array
    assert alive() is None
    assert np.from_dlpack(result).tolist() == [0, -1, -2, -3]


def test_views_match_numpys():
    array = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    tensor = kiln.from_dlpack(array)
    for view, expected in [
        (tensor.transpose(0, -1), array.swapaxes(0, -1)),
        (tensor.permute([2, 0, 1]), array.transpose(2, 0, 1)),
        (tensor.slice(2, 1, 4, step=2), array[:, :, 1:4:2]),
        (tensor.select(1, -1), array[:, -1]),
        (tensor.flip(1), array[:, ::-1]),
        (tensor.unsqueeze(0).expand((2, -1, 3, 4)), np.broadcast_to(array, (2, 2, 3, 4))),
        (tensor.reshape(-1), array.reshape(-1)),
        (tensor.as_strided([2], [5], offset=3), array.reshape(-1)[3:9:5]),
        (tensor.view(np.uint16), array.view(np.uint16)),
        (kiln.Tensor.wrap(array.ctypes.data, "i32", [3], [8], "cpu"), array.reshape(-1)[::8]),
    ]:
        np.testing.assert_array_equal(np.from_dlpack(view), expected, strict=True)


def test_view_cannot_leave_its_array():
    for tensor in (kiln.from_dlpack(np.zeros(4)), kiln.Context("cpu").empty([4], "f64")):
        with pytest.raises(kiln.ValueError, match="outside"):
            tensor.as_strided([5], [1])


@pytest.mark.parametrize("dtype", [kiln.DType.f16, "half", "torch.float16", np.float16, np.dtype("float16")])
def test_dtype_may_be_named_in_any_librarys_way(dtype):
    assert kiln.cast(1, dtype).dtype == kiln.DType.f16

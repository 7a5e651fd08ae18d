"""Your own kernels, and seeing and preparing kernels."""

import numpy as np
import pytest

import kiln


def test_kernel_takes_arrays_numbers_expressions_and_none():
    kernel = kiln.elementwise(
        "blend",
        "T x, T w = 10, float shift -> T y",
        "y = twice(x * w) + shift;",
        preamble="float twice(float v) { return 2 * v; }",
    )
    x, y = np.float32([1, 2]), np.zeros(2, np.float16)
    kernel(x, None, 0.5, y)
    assert y.tolist() == [20.5, 40.5]
    kernel(kiln.Context("cpu"), kiln.neg(x), x, 1, y)
    assert y.tolist() == [-1, -7]


def test_over_gives_the_shape():
    counts = np.zeros(2, np.int32)
    kiln.elementwise("count", "-> inout int counts[]", "atomic_add(counts(coord(0)), 1);").over((2, 5))(counts)
    assert counts.tolist() == [5, 5]


def test_row_kernels_and_reductions_take_their_dimensions():
    x, y = np.float32([[0, 0], [5, 5]]), np.zeros((2, 2), np.float32)
    softmax = kiln.rowwise("softmax", "T x -> T y", "T e = exp(x - amax(x)); y = e * (1 / sum(e));")
    softmax(x, y)
    assert y.tolist() == [[0.5, 0.5], [0.5, 0.5]]
    kiln.rowwise("centre", "T x -> T y", "y = x - mean(x);").along([0])(x, y)
    assert y.tolist() == [[-2.5, -2.5], [2.5, 2.5]]
    assert np.from_dlpack(kiln.eval(kiln.sum(kiln.mul(x, x), dims=[1]))).tolist() == [0, 50]
    assert np.from_dlpack(kiln.eval(kiln.var(x, 0, correction=0, keepdim=True))).tolist() == [[6.25, 6.25]]
    assert kiln.sum(x).shape == ()


def test_mistake_in_a_body_is_raised_by_the_first_call_with_its_line():
    kernel = kiln.elementwise("broken", "T x -> T y", "y = x;\ny = größe;")
    with pytest.raises(kiln.CompileError, match=r"broken(:|\()2"):
        kernel(np.zeros(1), np.zeros(1))


def test_wrong_arguments_are_type_errors():
    kernel = kiln.elementwise("copy", "T x -> T y", "y = x;")
    with pytest.raises(kiln.TypeError, match="was given 3 arguments"):
        kernel(np.zeros(1), np.zeros(1), np.zeros(1))
    with pytest.raises(kiln.TypeError, match="copy: x is of type str"):
        kernel("x", np.zeros(1))


def test_explain_needs_no_gpu_and_runs_nothing():
    x = np.arange(4.0)
    kernel = kiln.elementwise("halve", "T x -> T y", "y = x / 2;", fast_math=True)

    def calls(dry):
        kernel(dry, dry.eval(kiln.exp(x)), x)
        with pytest.raises(BufferError):
            np.from_dlpack(dry.empty([1], "f32"))

    first, second = kiln.explain("sm_90", calls)
    assert "exp" in first.source
    assert (second.name, "y = x / 2;" in second.source, bool(second.schedule)) == ("halve", True, True)
    assert x.tolist() == [0, 1, 2, 3]


def test_exception_passes_through_explain():
    with pytest.raises(ZeroDivisionError):
        kiln.explain("sm_90", lambda dry: 1 / 0)


def test_precompiled_kernel_runs_with_compiling_off(changed_settings, tmp_path):
    x = np.float32([8])
    kiln.configure(changed_settings)
    kiln.precompile("cpu", lambda dry: dry.assign(x, kiln.log2(x)))
    changed_settings.compile, changed_settings.dump = False, tmp_path
    kiln.configure(changed_settings)
    before = kiln.cache_stats("cpu")
    kiln.assign(x, kiln.log2(x))
    after = kiln.cache_stats("cpu")
    assert (x[0], after.disk_hits - before.disk_hits, after.compiles - before.compiles) == (3, 1, 0)
    assert len(list(tmp_path.glob("*.cu"))) == 1
    with pytest.raises(kiln.CacheMiss, match="log10"):
        kiln.assign(x, kiln.log10(x))


def test_precompiling_calls_that_forget_the_dry_context_warns(changed_settings, capfd):
    x = np.float32([8])
    kiln.configure(changed_settings)
    kiln.precompile("cpu", (1, 2), lambda dry, size: dry.assign(x, kiln.log2(x)))
    assert capfd.readouterr().err == ""
    kiln.precompile("cpu", (1, 2), lambda dry, size: kiln.assign(x, kiln.log2(x)))
    assert "no call on the dry context" in capfd.readouterr().err


def test_setting_that_is_off_is_none(changed_settings):
    assert (changed_settings.dump, changed_settings.device) == (None, None)
    changed_settings.cache_dir, changed_settings.device = None, "CPU"
    kiln.configure(changed_settings)
    assert (kiln.settings().cache_dir, kiln.settings().device, kiln.Context().device) == (None, "cpu", "cpu")


def test_device_setting_takes_what_a_context_takes(changed_settings):
    class ForeignDevice:
        def __str__(self):
            return "cuda:1"

    changed_settings.device = ForeignDevice()
    with pytest.raises(kiln.DeviceError, match="gpu"):
        changed_settings.device = "gpu"
    assert changed_settings.device == "cuda:1"
    changed_settings.device = None
    assert changed_settings.device is None

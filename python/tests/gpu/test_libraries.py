"""One process with PyTorch, CuPy and JAX on a real GPU. Run it with KILN_TEST_DEVICE=cuda."""

import gc
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

import kiln

if os.environ.get("KILN_TEST_DEVICE") != "cuda":
    pytest.skip("KILN_TEST_DEVICE is not cuda", allow_module_level=True)
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import cupy
import jax.numpy as jnp
import torch
from torch.testing import assert_close

# Long enough that work which is wrongly on another stream overtakes it.
DELAY_CYCLES = 200_000_000

swiglu = kiln.elementwise("swiglu", "T gate, T up -> T y", "y = silu(gate) * up;")
softmax = kiln.rowwise("softmax", "T x -> T y", "T e = exp(x - amax(x)); y = e * (1 / sum(e));")


def random(*shape):
    return torch.randn(*shape, device="cuda")


def delay(stream):
    with torch.cuda.stream(torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()):
        torch.cuda._sleep(DELAY_CYCLES)


class Calls:
    """One of each sort of call, on PyTorch's tensors."""

    def __init__(self):
        self.a, self.b = random(33, 130), random(130).half()
        self.out, self.y, self.x = random(130, 33), random(33, 130), random(5, 8)
        self.shares, self.total = random(33, 130), random(1)[0]
        self.index = torch.tensor([-3, 9], device="cuda")

    def queue(self):
        swiglu(self.a, self.b, self.y)
        softmax(self.a, self.shares)
        kiln.assign(self.total, kiln.mean(self.a.expand(100, 33, 130)))
        kiln.assign(self.out.T, kiln.lerp(self.a, self.b, 0.25))
        kiln.index_fill_(self.x, 0, self.index, -1.0, bounds="clamp")

    def change_inputs(self):
        self.a.add_(1)
        self.x.fill_(2)

    def check(self):
        assert_close(self.shares, self.a.softmax(1))
        assert_close(self.total, self.a.mean())
        assert_close(self.y, torch.nn.functional.silu(self.a) * self.b)
        assert_close(self.out.T, torch.lerp(self.a, self.b.float(), 0.25))
        assert self.x[:, 0].tolist() == [-1, 2, 2, 2, -1]


@pytest.mark.parametrize("side", [False, True])
def test_calls_are_ordered_with_pytorchs_current_stream(side):
    with torch.cuda.stream(torch.cuda.Stream() if side else torch.cuda.default_stream()):
        calls = Calls()
        # The second time, no compile hides a race.
        for _ in range(2):
            torch.cuda._sleep(DELAY_CYCLES)
            calls.change_inputs()
            calls.queue()
            dots = torch.from_dlpack(kiln.eval(kiln.sum(kiln.mul(calls.a, calls.b), dims=[1])))
            calls.check()
            assert_close(dots, (calls.a * calls.b).sum(1), atol=1e-4, rtol=1e-5)


def test_calls_are_captured_and_replayed():
    calls, graph, late = Calls(), torch.cuda.CUDAGraph(), torch.zeros(7, device="cuda")
    with torch.cuda.graph(graph):
        calls.queue()
        kiln.assign(late, kiln.cos(late) + late)  # A cache miss.
    assert not late.any()
    for _ in range(2):
        calls.change_inputs()
        graph.replay()
        calls.check()
    assert_close(late, torch.ones_like(late).cos() + 1)


def test_bad_index_in_a_replay_is_raised_and_the_graph_still_works():
    x, index, graph = torch.zeros(4, device="cuda"), torch.tensor([1, 2], device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kiln.index_add_(x, 0, index, 1.0)
    index[1] = 4
    torch.cuda._sleep(DELAY_CYCLES)
    graph.replay()
    with pytest.raises(kiln.IndexError, match="index 4"):
        kiln.synchronize()
    index[1] = 3
    graph.replay()
    assert x.tolist() == [0, 1, 0, 1]


def test_every_library_still_works_after_an_index_error():
    x = torch.zeros(3, 2, device="cuda")
    kiln.index_fill_(x, 0, torch.tensor([0, 2**32 + 1], device="cuda"), -1.0)
    with pytest.raises(IndexError) as caught:
        kiln.synchronize()
    assert (caught.value.op, caught.value.index, caught.value.position) == ("index_fill_", 2**32 + 1, 1)
    assert (x + 1).sum().item() == 6
    assert (cupy.arange(4) + 1).get().tolist() == (jnp.arange(4) + 1).tolist() == [1, 2, 3, 4]


def test_named_stream_waits_for_the_current_one():
    x, y, stream = torch.zeros(100, device="cuda"), torch.zeros(100, device="cuda"), torch.cuda.Stream()
    for expected in (1, 2):
        torch.cuda._sleep(DELAY_CYCLES)
        x.add_(1)
        kiln.assign(y, x, stream=stream)
        stream.synchronize()
        assert set(y.tolist()) == {expected}


def test_cupy_arrays_keep_their_strides_and_follow_cupys_stream():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, out = cupy.arange(24, dtype="f").reshape(4, 6), cupy.zeros((3, 8), "f")
        for _ in range(2):
            delay(stream.ptr)
            a += 1
            kiln.assign(out[:, ::2].T, kiln.mul(a[::-1, ::2], 2))
            negative = cupy.from_dlpack(kiln.eval(kiln.neg(a)))
            assert out.get()[:, ::2].T.tolist() == (a.get()[::-1, ::2] * 2).tolist()
            assert negative.get().tolist() == (-a.get()).tolist()
        assert not out.get()[:, 1::2].any()


def test_one_call_takes_all_three_libraries_each_on_its_own_stream():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side), cupy.cuda.Stream(non_blocking=True) as stream:
        t, c, j = torch.zeros(100, device="cuda"), cupy.zeros(100, "f"), jnp.zeros(100)
        out = cupy.zeros(100, "f")
        for step in (1, 2, 3):
            delay(side.cuda_stream if step == 2 else stream.ptr)
            t += 1
            c += 10
            j = j + 100
            kiln.assign(out, kiln.add(t, c) + j)
            assert set(out.get().tolist()) == {111 * step}


def test_other_librarys_stream_waits_for_the_call():
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        t, c = torch.zeros(100, device="cuda"), cupy.zeros(100, "f")
        for step in (1, 2):
            torch.cuda._sleep(DELAY_CYCLES)
            t += 1
            swiglu(100, t, c)
            assert set(c.get().tolist()) == {100 * step}


@pytest.mark.parametrize(
    "consume", [torch.from_dlpack, cupy.from_dlpack, jnp.from_dlpack], ids=["torch", "cupy", "jax"]
)
def test_result_is_ready_for_a_consumer_on_another_stream(consume):
    side = torch.cuda.Stream()
    for step in (11, 12):
        with torch.cuda.stream(side):
            x = torch.zeros(1000, device="cuda")
            torch.cuda._sleep(DELAY_CYCLES)
            result = kiln.Context("cuda:0", stream=side).eval(kiln.add(x, step))
        array = consume(result)
        del result
        gc.collect()
        assert set((array * 1).tolist()) == {step}


def test_jax_array_is_read_in_place_but_not_written():
    j = jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3)
    assert kiln.from_dlpack(j).address == j.unsafe_buffer_pointer()
    assert jnp.from_dlpack(kiln.eval(kiln.mul(j, 2))).tolist() == [[0, 2, 4], [6, 8, 10]]
    with pytest.raises(kiln.ValueError, match="can't be written"):
        kiln.assign(j, 0)


@pytest.mark.parametrize(
    "name", ["bool", "uint16", "int64", "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "complex64"]
)
def test_pytorch_dtypes_go_both_ways_without_a_copy(name):
    x = torch.empty(4, 6, dtype=getattr(torch, name), device="cuda")[1:, ::2].T
    back = torch.from_dlpack(kiln.from_dlpack(x))
    assert (back.dtype, back.data_ptr(), back.stride(), back.device) == (x.dtype, x.data_ptr(), x.stride(), x.device)
    assert kiln.cast(0, x.dtype).dtype == kiln.from_dlpack(x).dtype


def test_parameter_is_read_and_a_lazily_conjugated_view_is_refused():
    weight, z = torch.nn.Parameter(random(5)), torch.ones(2, dtype=torch.cfloat, device="cuda")
    with torch.no_grad():
        assert_close(kiln.eval(random(5) * 0 + kiln.neg(weight)), -weight)
    with pytest.raises(kiln.ValueError, match="resolve_conj"):
        kiln.neg(z.conj())
    with pytest.raises(kiln.ValueError, match="resolve_neg"):
        kiln.neg(z.conj().imag)
    with pytest.raises(kiln.DeviceError):
        kiln.assign(z, z.cpu())


def test_kiln_triton_and_jax_compile_in_any_order(tmp_path):
    script = Path(__file__).with_name("compile_in_order.py")
    environment = {**os.environ, "KILN_CACHE_DIR": "", "TRITON_CACHE_DIR": str(tmp_path)}
    children = {
        order: subprocess.Popen([sys.executable, script, *order], env=environment, stderr=subprocess.PIPE, text=True)
        for order in itertools.permutations(["kiln", "triton", "jax"])
    }
    logs = {order: child.communicate(timeout=120)[1] for order, child in children.items()}
    assert not {order: (child.returncode, logs[order][-1000:]) for order, child in children.items() if child.returncode}

"""Graphs, streams and allocators beside PyTorch and CuPy. Run it with KILN_TEST_DEVICE=cuda, on a GPU to itself."""

import gc
import os
import time

import pytest

import kiln

if os.environ.get("KILN_TEST_DEVICE") != "cuda":
    pytest.skip("KILN_TEST_DEVICE is not cuda", allow_module_level=True)

import cupy
import torch

DELAY_CYCLES = 400_000_000


def mebibytes_in_use():
    gc.collect()
    torch.cuda.synchronize()
    time.sleep(0.2)  # The driver says on a thread of its own that a graph is gone.
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()
    free, total = torch.cuda.mem_get_info()
    return (total - free) >> 20


def test_call_on_a_second_stream_of_a_capture_keeps_its_order():
    x, y, side, graph = *torch.zeros(2, 8, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(kiln.DeviceError, match="outside that capture"):
            kiln.assign(y, x, stream=side)
        with pytest.raises(kiln.DeviceError, match="being captured"):
            kiln.synchronize()
        side.wait_stream(torch.cuda.current_stream())
        torch.cuda._sleep(DELAY_CYCLES)
        x.add_(1)
        kiln.assign(y, x, stream=side)
        torch.cuda.current_stream().wait_stream(side)
    graph.replay()
    assert y.tolist() == [1] * 8


def test_graphs_share_scratch_between_calls_and_give_it_back():
    x = torch.ones(4096, 4096, device="cuda")
    kiln.assign(x, kiln.maximum(x, x.T))
    # A process's first capture takes 70 MiB for good, with no call of kiln in it.
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(0)
    before = mebibytes_in_use()
    for number in range(20):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(40):
                kiln.assign(x, kiln.maximum(x, x.T) + 1)
        graph.replay()
        if number == 0:
            assert mebibytes_in_use() - before < 128
    del graph
    assert mebibytes_in_use() - before < 32
    assert x.unique().tolist() == [801]


def test_eval_is_captured_and_its_result_takes_record_stream():
    x, graph = torch.ones(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = kiln.eval(kiln.sum(kiln.eval(kiln.mul(x, 2))))
    x.fill_(3)
    graph.replay()
    assert total.item() == 6 << 20

    side = torch.cuda.Stream()
    y = kiln.eval(kiln.mul(x, 2))
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY_CYCLES)
        copy = y.clone()
    y.record_stream(side)
    del y
    kiln.eval(kiln.mul(x, 0))
    torch.cuda.synchronize()
    assert copy.unique().tolist() == [6]


def test_call_on_one_librarys_arrays_goes_into_the_others_graph():
    c, t, graph = cupy.ones((512, 512), "f"), torch.ones(512, 512, device="cuda"), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        kiln.assign(c, kiln.add(c, c.T))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kiln.assign(t, kiln.add(t, t.T))
        other = stream.end_capture()
    assert (c.max().item(), t.max().item()) == (1, 1)
    graph.replay()
    other.launch()
    torch.cuda.synchronize()
    assert (c.min().item(), t.min().item()) == (2, 2)


def test_cupy_gets_its_own_arrays_and_captures_calls_with_scratch():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones((512, 512), "f")
        assert isinstance(kiln.eval(kiln.neg(x)), cupy.ndarray)
        assert isinstance(kiln.eval(kiln.cast(x, "f8e4m3")), kiln.Tensor)
        stream.begin_capture()
        kiln.assign(x, kiln.add(x, x.T))
        graph = stream.end_capture()
        bystander = cupy.zeros_like(x)
        graph.launch()
        assert (x.min().item(), x.max().item(), bystander.max().item()) == (2, 2, 0)


@pytest.mark.parametrize("library", [torch, cupy], ids=["torch", "cupy"])
def test_call_works_when_the_librarys_cache_has_all_free_memory(library):
    place = {"device": "cuda"} if library is torch else {}
    x = library.ones((16384, 16384), dtype=library.float32, **place)
    kiln.eval(kiln.add(x, x.T))
    mebibytes_in_use()
    library.empty(torch.cuda.mem_get_info()[0] - (300 << 20), dtype=library.uint8, **place)
    try:
        kiln.assign(x, kiln.add(x, x.T))
        assert kiln.eval(kiln.add(x, 1))[5, 7].item() == 3
    finally:
        mebibytes_in_use()


def test_dropped_tensors_of_a_context_do_not_starve_pytorch():
    context, size = kiln.Context("cuda:0"), torch.cuda.mem_get_info()[0] * 3 // 4
    context.empty([size], "u8")
    torch.cuda.synchronize()
    assert torch.empty(torch.cuda.mem_get_info()[0] - (300 << 20), dtype=torch.uint8, device="cuda").numel() > size
    mebibytes_in_use()


@pytest.mark.parametrize("read", ["export", "call"])
def test_tensor_is_not_reused_under_another_stream(read):
    x, side = torch.ones(1 << 20, device="cuda"), torch.cuda.Stream()
    context, copy = kiln.Context("cuda:0", stream=side), torch.zeros_like(x)
    for _ in range(2):
        y = context.eval(kiln.mul(x, 2))
        y = torch.from_dlpack(y) if read == "export" else y
        torch.cuda._sleep(DELAY_CYCLES)
        kiln.assign(copy, y, stream=torch.cuda.current_stream())
        del y
        with torch.cuda.stream(side):
            context.eval(kiln.mul(x, 9))
        torch.cuda.synchronize()
        assert copy.unique().tolist() == [2]


def test_streams_that_come_and_go_leave_no_memory_behind():
    x, total = cupy.ones(1 << 20, "f"), cupy.zeros((), "f")
    kiln.assign(total, kiln.sum(x))
    before = mebibytes_in_use()
    for _ in range(2000):
        with cupy.cuda.Stream():
            kiln.assign(total, kiln.sum(x))
    assert mebibytes_in_use() - before < 64


@pytest.mark.parametrize("op", ["index_fill_", "masked_fill_"])
def test_fill_loses_no_write_of_another_stream(op):
    x, side = torch.zeros(16384, 4096, dtype=torch.uint8, device="cuda"), torch.cuda.Stream()
    even = torch.arange(0, 4096, 2, device="cuda")
    arguments = (1, even) if op == "index_fill_" else (torch.arange(4096, device="cuda") % 2 == 0,)
    getattr(kiln, op)(x, *arguments, 9)
    torch.cuda.synchronize()
    for _ in range(100):
        getattr(kiln, op)(x, *arguments, 9)
        with torch.cuda.stream(side):
            x[:, 1::2] += 1
    torch.cuda.synchronize()
    assert (x[:, ::2].unique().tolist(), x[:, 1::2].unique().tolist()) == ([9], [100])


def test_bad_index_is_raised_by_the_next_call_on_any_stream_but_not_in_a_capture():
    x, index, graph = torch.zeros(4, device="cuda"), torch.tensor([0, 9], device="cuda"), torch.cuda.CUDAGraph()
    kiln.index_add_(x, 0, index, 1.0)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        kiln.assign(x, 2.0)
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(kiln.IndexError, match="index 9"):
        kiln.assign(x, 1.0)
    assert not x.any()

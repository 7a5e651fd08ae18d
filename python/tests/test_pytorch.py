"""Memory, autograd, tracers and workers, as a PyTorch program meets them. KILN_TEST_DEVICE=cuda runs it on a GPU."""

import gc
import os
import weakref

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import kiln

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")
double = kiln.elementwise("double", "T x -> T y", "y = 2 * x;")


def ones(count=1000, **options):
    return torch.ones(count, device=DEVICE, **options)


def grow_storage(x):
    x.untyped_storage().resize_(1 << 20)
    x.fill_(3)


MOVES = {
    "data": lambda x: setattr(x, "data", 3 * ones()),
    "set_": lambda x: x.set_(3 * ones()),
    "storage": grow_storage,
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_expressions_and_views_follow_a_tensor_to_new_memory(move):
    x = ones()
    doubled, tail = kiln.mul(x, 2), kiln.from_dlpack(x).slice(0, 990, 1000)
    move(x)
    bystanders = [7 * ones() for _ in range(100)]
    assert kiln.eval(doubled + doubled).unique().tolist() == [12]
    double(tail, tail)
    assert x[989:991].tolist() == [3, 6]
    assert torch.from_dlpack(tail).data_ptr() == tail.address == x[990:].data_ptr()
    assert kiln.Context(x.device).download(tail).tolist() == [6] * 10
    assert all((bystander == 7).all() for bystander in bystanders)


def test_export_keeps_the_memory_that_the_tensor_gave_up():
    x = ones()
    exported = torch.from_dlpack(kiln.from_dlpack(x))
    x.data = ones()
    _bystanders = [7 * ones() for _ in range(100)]
    assert exported.unique().tolist() == [1]


@pytest.mark.parametrize("change", ["resize_", "double", "set_"])
def test_tensor_that_changed_its_layout_is_refused(change):
    module = torch.nn.Linear(4, 4, device=DEVICE).requires_grad_(False)
    tensor = kiln.from_dlpack(module.bias)
    {"resize_": lambda: module.bias.resize_(5000), "double": module.double, "set_": module.bias.set_}[change]()
    for use in (lambda: kiln.assign(tensor, 0), lambda: kiln.eval(-tensor), tensor.__dlpack__):
        with pytest.raises(kiln.ValueError, match="has changed since"):
            use()


@pytest.mark.parametrize(("start", "left"), [(0, 0), (100, 0), (100, 600)])
def test_view_beyond_its_storage_is_refused(start, left):
    flat = ones()
    part = flat[start:200]
    earlier = kiln.neg(part)
    flat.untyped_storage().resize_(left)
    for use in (lambda: kiln.eval(earlier), lambda: kiln.assign(part, 0), lambda: double(part, ones(200 - start))):
        with pytest.raises(kiln.ValueError):
            use()


def test_view_whose_signs_are_not_in_memory_is_refused():
    z = ones(2, dtype=torch.cfloat)
    for view in (z.conj(), z.conj().imag, torch._neg_view(ones(2))):
        with pytest.raises(kiln.ValueError, match="resolve_"):
            kiln.neg(view)


def test_signs_are_looked_at_when_the_call_runs():
    z = ones(2, dtype=torch.cfloat)
    earlier = kiln.neg(z)
    z.data = z.data.conj()
    with pytest.raises(kiln.ValueError, match="resolve_conj"):
        kiln.eval(earlier)


def test_tensor_with_no_strided_memory_is_refused():
    for tensor in (ones().to_sparse(), torch.ones(2, device="meta")):
        with pytest.raises(kiln.Error):
            kiln.eval(tensor)


@pytest.mark.parametrize("wrap", [kiln.from_dlpack, lambda x: kiln.mul(x, x) + 1])
def test_cycle_through_an_expression_is_collected_unless_it_is_still_in_use(wrap):
    x = ones()
    x.mine = wrap(x)
    alive, in_use = weakref.ref(x), x.mine + 0
    del x
    gc.collect()
    assert kiln.eval(in_use).min() >= 1
    assert alive().mine is not None
    del in_use
    gc.collect()
    assert alive() is None


def test_subclass_that_wraps_other_tensors_is_refused():
    from torch.testing._internal.two_tensor import TwoTensor

    with pytest.raises(kiln.ValueError, match="is a TwoTensor"):
        kiln.neg(TwoTensor(ones(), ones())[10:])


WRITES = {
    "assign": lambda x: kiln.assign(x, 5.0),
    "view": lambda x: kiln.assign(kiln.from_dlpack(x).flip(0), 5.0),
    "kernel": lambda x: double(ones(2), x),
    "table": lambda x: kiln.elementwise("put", "-> inout T t[]", "t(0) = 5;").over([1])(x),
    "masked_fill_": lambda x: kiln.masked_fill_(x, kiln.gt(x, 0), 5.0),
    "index_add_": lambda x: kiln.index_add_(x, 0, ones(1, dtype=torch.long), 5.0),
    "context": lambda x: kiln.Context(x.device).assign(x, 5.0),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_autograd_sees_a_write_to_a_tensor_that_it_saved(write):
    w, x = ones(2, requires_grad=True), ones(2)
    loss = (w * x).sum()
    write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        write(ones(2))


def test_reading_or_explaining_is_no_write():
    x = ones(2)
    double(x, ones(2))
    kiln.explain("sm_90", lambda dry: dry.assign(x, ones(2, requires_grad=True)))
    assert x._version == 0


def test_gradient_is_never_dropped():
    w = ones(2, requires_grad=True)
    with torch.no_grad():
        squared = kiln.mul(w, w)
        assert kiln.eval(squared).tolist() == [1, 1]
    for use in (lambda: kiln.eval(squared), lambda: kiln.assign(w, 0), lambda: double(w * 1, ones(2))):
        with pytest.raises(kiln.ValueError, match=r"torch\.no_grad\(\).*detach\(\).*autograd\.Function"):
            use()
    with forward_ad.dual_level():
        kiln.eval(ones(2))
        with pytest.raises(kiln.ValueError, match="gradients"):
            kiln.eval(forward_ad.make_dual(ones(2), ones(2)))


def test_autograd_function_may_call_kiln_both_ways():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return kiln.eval(kiln.mul(x, x))

        @staticmethod
        def backward(ctx, grad):
            return kiln.eval(kiln.mul(grad, ctx.saved_tensors[0]) * 2)

    assert torch.autograd.gradcheck(Square.apply, torch.randn(3, dtype=torch.double, device=DEVICE).requires_grad_())


def doubled(x: torch.Tensor) -> torch.Tensor:
    return kiln.eval(kiln.mul(x, 2))


TRACERS = {
    "make_fx": lambda function: make_fx(function)(ones(2)),
    "pre_dispatch": lambda function: make_fx(function, pre_dispatch=True)(ones(2)),
    "fake": lambda function: make_fx(function, tracing_mode="fake")(ones(2)),
    "jit": lambda function: torch.jit.trace(function, ones(2)),
}
doubled_op = torch.library.custom_op("kiln_tests::doubled", doubled, mutates_args=())
doubled_op.register_fake(torch.empty_like)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_tracer_is_refused_but_records_a_custom_op(trace):
    with pytest.raises(kiln.ValueError):
        trace(doubled)
    assert trace(lambda x: doubled_op(x))(3 * ones(2)).tolist() == [6, 6]


@pytest.mark.filterwarnings("ignore")
def test_torch_compile_runs_the_call_between_its_graphs():
    assert torch.compile(lambda x: doubled(x + 1) + 1, backend="eager")(ones(2)).tolist() == [5, 5]


def test_eval_gives_pytorchs_tensor_and_a_context_gives_kilns():
    x = ones(6, dtype=torch.bfloat16).reshape(2, 3)
    result = kiln.eval(kiln.sum(x.T, dims=[1]))
    assert (type(result), result.dtype, result.device, result.tolist()) == (torch.Tensor, x.dtype, x.device, [2] * 3)
    assert kiln.eval(kiln.sum(x)).shape == ()
    assert kiln.eval(x[:0]).shape == (0, 3)
    assert isinstance(kiln.Context(x.device).eval(x), kiln.Tensor)


def test_data_loader_hands_on_no_batch_with_a_bad_index():
    def count(index):
        counts = torch.zeros(4)
        kiln.index_add_(counts, 0, index[0], 1.0)
        return counts

    indices = [torch.tensor([0, 1]), torch.tensor([0, 9])]
    batches = iter(
        torch.utils.data.DataLoader(indices, num_workers=1, collate_fn=count, multiprocessing_context="fork")
    )
    assert next(batches).tolist() == [1, 1, 0, 0]
    with pytest.raises(kiln.IndexError, match="index 9"):
        next(batches)

"""Kernels under torch.compile, other tracers and autograd. KILN_TEST_DEVICE=cuda runs it on a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import kiln

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")
pytestmark = pytest.mark.filterwarnings("ignore")

AXPY = kiln.elementwise("axpy", "T x, T a -> inout T y", "y += a * x;")
STATS = kiln.rowwise(
    "stats", "T x, T w = 1 -> T y, row float total, row<2> float most", "y = x * w; total = sum(x); most = amax<2>(x);"
)
PLACES = kiln.elementwise("places", "T x[], int64_t n -> T y", "y = x(0, 0) + n + coord(0);")
SWIGLU = kiln.elementwise("swiglu", "T gate, T up -> T y", "y = silu(gate) * up;").with_backward(
    kiln.elementwise(
        "swiglu_backward",
        "T gate, T up, T grad_y -> T grad_gate, T grad_up",
        "T s = sigmoid(gate); grad_up = grad_y * gate * s; grad_gate = grad_y * up * s * (1 + gate * (1 - s));",
    )
)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def randn(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def in_kiln(x, state):
    y, total, most = STATS(x + 1, w=2, dtypes={"most": torch.float16})
    AXPY(y, 0.5, state)
    return state * 2, total, most, PLACES.over([x.shape[0]])(x, x.shape[1])


def in_pytorch(x, state):
    state += x + 1
    most = (x + 1).unflatten(1, (-1, 2)).amax(2).half()
    return state * 2, (x + 1).sum(1), most, x[0, 0] + x.shape[1] + torch.arange(len(x), device=DEVICE)


class InKiln(torch.nn.Module):
    def forward(self, x, state):
        return in_kiln(x, state)


def exported(strict):
    sizes = {0: torch.export.Dim.DYNAMIC}
    return torch.export.export(
        InKiln(), (randn(3, 4), randn(3, 4)), dynamic_shapes=(sizes, sizes), strict=strict
    ).module()


TRACED = {
    "eager": lambda: in_kiln,
    "compile": lambda: torch.compile(in_kiln, fullgraph=True),
    "dynamic": lambda: torch.compile(in_kiln, fullgraph=True, dynamic=True, backend="aot_eager"),
    "reduce-overhead": lambda: torch.compile(in_kiln, fullgraph=True, mode="reduce-overhead"),
    "make_fx": lambda: make_fx(in_kiln, tracing_mode="symbolic")(randn(3, 4), randn(3, 4)),
    "export": lambda: exported(False),
    "strict_export": lambda: exported(True),
}


@pytest.mark.parametrize("trace", TRACED.values(), ids=TRACED)
def test_traced_kernels_allocate_and_write_in_place_at_any_size(trace):
    function = trace()
    for rows in (3, 3, 3, 5):
        x, state = randn(rows, 4), randn(rows, 4)
        their_state = state.clone()
        torch.testing.assert_close(function(x, state), in_pytorch(x, their_state))
        torch.testing.assert_close(state, their_state)


def test_make_fx_on_real_tensors_records_one_op_that_passes_opcheck():
    x, y = randn(4), randn(4)
    graph = make_fx(lambda x, y: AXPY(x, 2, y))(x, y).graph
    (node,) = graph.find_nodes(op="call_function", target=torch.ops.kiln.call.default)
    torch.library.opcheck(node.target, (node.args[0], [x], [y], []))


def test_graph_of_a_compiled_function_replays_the_kernel():
    function = torch.compile(lambda gate, up: SWIGLU(gate * 2, up) + 1, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        gate, up = randn(8), randn(8)
        torch.testing.assert_close(function(gate, up), torch.nn.functional.silu(gate * 2) * up + 1)


def test_calls_that_cannot_be_traced_run_between_graphs():
    def function(x, y):
        AXPY(kiln.mul(x + 1, 2), 1, y)
        AXPY.each([x], 1, [y])
        return y + 1

    x = torch.ones(2, device=DEVICE)
    assert torch.compile(function, backend="eager")(x, torch.zeros_like(x)).tolist() == [6, 6]
    with pytest.raises(kiln.ValueError, match="tracing"):
        make_fx(function)(x, torch.zeros_like(x))


@pytest.mark.parametrize("compiles", [False, True])
def test_backward_kernel_passes_gradcheck_with_a_broadcast_input(compiles):
    function = (
        torch.compile(lambda *inputs: SWIGLU(*inputs), fullgraph=True, backend="aot_eager") if compiles else SWIGLU
    )
    inputs = [randn(*shape, dtype=torch.double, requires_grad=True) for shape in ((2, 3), (3,))]
    assert torch.autograd.gradcheck(function, inputs)


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


RECORDERS = {
    "make_fx": lambda function, x: make_fx(function)(x),
    "export": lambda function, x: torch.export.export(Calling(function), (x,)).module(),
}


@pytest.mark.parametrize("record", RECORDERS.values(), ids=RECORDERS)
def test_recorded_program_gives_its_gradients_or_refuses(record):
    x = randn(2, 3, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(record(lambda x: SWIGLU(x, x) + x, x.detach()), x)
    with pytest.raises(kiln.ValueError, match="requires gradients"):
        record(lambda x: STATS(x)[0] + x, x.detach())(x)


def test_op_of_a_kernel_with_a_backward_kernel_passes_opcheck():
    x = randn(4, requires_grad=True)
    graph = make_fx(lambda x: SWIGLU(x, x))(x).graph
    (node,) = graph.find_nodes(op="call_function", target=torch.ops.kiln.differentiable_call.default)
    torch.library.opcheck(node.target, (node.args[0], [x, randn(4, requires_grad=True)], []))


def test_backward_kernel_has_the_rows_of_its_kernel():
    squares = kiln.rowwise("f", "T x -> row T s", "s = sum(x * x);")
    backward = kiln.rowwise("b", "T x, row T grad_s -> T grad_x", "grad_x = 2 * x * grad_s;")
    x = randn(3, 3, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(squares.with_backward(backward).along([0]), x)
    with pytest.raises(kiln.ValueError, match="grad_s must be one too"):
        squares.with_backward(kiln.elementwise("b", "T x, T grad_s -> T grad_x", "grad_x = 2 * x * grad_s;"))(x)


def test_gradient_of_a_table_starts_as_zeros():
    backward = kiln.elementwise("b", "int64_t i, T grad_y -> T grad_table[]", "atomic_add(grad_table(i), grad_y);")
    look_up = kiln.elementwise("f", "T table[], int64_t i -> T y", "y = table(i);").with_backward(backward)
    table = randn(4, requires_grad=True)
    look_up(table, i=torch.tensor([1, 3, 1], device=DEVICE)).sum().backward()
    assert table.grad.tolist() == [0, 2, 0, 1]


def test_no_gradient_is_dropped():
    x = randn(2, 2, requires_grad=True)
    with pytest.raises(Exception, match="requires gradients"):
        torch.compile(lambda x: STATS(x), fullgraph=True, backend="eager")(x)
    with pytest.raises(kiln.ValueError, match="outputs must be left out"):
        SWIGLU(x, x, torch.empty_like(x))
    half_done = SWIGLU.with_backward(kiln.elementwise("b", "T grad_y -> T grad_gate", "grad_gate = grad_y;"))
    with pytest.raises(kiln.ValueError, match="writes no grad_up"):
        half_done(x, x)
    with pytest.raises(kiln.ValueError, match="requires gradients"):
        torch.autograd.grad(SWIGLU(x, x).sum(), x, create_graph=True)


TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


@pytest.mark.parametrize(("launcher", "options"), [([], []), ([], ["--compile"]), (TORCHRUN, [])])
def test_training_example_follows_pytorch(launcher, options):
    if launcher and DEVICE != "cpu" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs, or KILN_TEST_DEVICE=cpu")
    script = Path(__file__).parents[2] / "examples/python/train.py"
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"} if DEVICE == "cpu" else {})
    output = subprocess.check_output([sys.executable, *launcher, script, *options], env=environment, text=True)
    assert output.count(f"on {DEVICE}") == (2 if launcher else 1)

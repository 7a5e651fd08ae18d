"""The benchmark's rows, as a user of each peer would write them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., object]


@dataclass(frozen=True)
class Op:
    eager: Function
    cupy: Function | None = None
    # For torch.compile, which can't trace out= into a strided tensor. None: the eager form.
    traced: Function | None = None


@dataclass(frozen=True)
class Workload:
    op: Op
    operands: Callable[[], list[Tensor]]


@functools.cache
def cupy() -> Any:
    """Imported on first use, so that the other peers run without it."""
    import cupy

    return cupy


def cupy_kernel(name: str, inputs: str, outputs: str, body: str) -> Function:
    kernel = functools.cache(lambda: cupy().ElementwiseKernel(inputs, outputs, body, name))
    return lambda *arrays: kernel()(*arrays)


def adam_step(grad: Tensor, param: Tensor, mean: Tensor, variance: Tensor) -> None:
    mean.mul_(0.9).add_(grad, alpha=0.1)
    variance.mul_(0.999).addcmul_(grad, grad, value=0.001)
    param.addcdiv_(mean, variance.sqrt().add_(1e-8), value=-1e-3)


def index_fill(dim: int) -> Op:
    def fill_with_cupy(array: Any, index: Any) -> None:
        array[(slice(None),) * dim + (index,)] = 1.5

    return Op(eager=lambda x, index: x.index_fill_(dim, index, 1.5), cupy=fill_with_cupy)


ADD = Op(
    eager=lambda a, b, out: torch.add(a, b, out=out),
    traced=lambda a, b, out: out.copy_(a + b),
    cupy=lambda a, b, out: cupy().add(a, b, out=out),
)
WHERE = Op(
    eager=lambda mask, a, b, out: torch.where(mask, a, b, out=out),
    traced=lambda mask, a, b, out: out.copy_(torch.where(mask, a, b)),
    cupy=cupy_kernel("peer_where", "bool mask, T a, T b", "T result", "result = mask ? a : b"),
)
LERP = Op(
    eager=lambda start, end, weight, out: torch.lerp(start, end, weight, out=out),
    traced=lambda start, end, weight, out: out.copy_(torch.lerp(start, end, weight)),
    cupy=cupy_kernel(
        "peer_lerp",
        "T start, T stop, T weight",
        "T result",
        "const float low = start, high = stop, w = weight, span = high - low;"
        "result = w < 0.5f ? low + w * span : high - span * (1 - w)",
    ),
)
SWIGLU = Op(
    eager=lambda gate, up, out: torch.mul(torch.nn.functional.silu(gate), up, out=out),
    traced=lambda gate, up, out: out.copy_(torch.nn.functional.silu(gate) * up),
    cupy=cupy_kernel(
        "peer_swiglu", "T gate, T up", "T result", "const float g = gate, u = up; result = g / (1 + expf(-g)) * u"
    ),
)
ADAM = Op(
    eager=adam_step,
    cupy=cupy_kernel(
        "peer_adam",
        "T grad",
        "T param, T mean, T variance",
        "mean = 0.9f * mean + 0.1f * grad;"
        "variance = 0.999f * variance + 0.001f * grad * grad;"
        "param -= 1e-3f * mean / (sqrtf(variance) + 1e-8f)",
    ),
)
COPY = Op(eager=lambda x, out: out.copy_(x), cupy=lambda x, out: cupy().copyto(out, x))
NORMALIZE = Op(
    eager=lambda image, scale, shift, out: out.copy_(torch.addcmul(shift, image, scale)),
    traced=lambda image, scale, shift, out: out.copy_(image * scale + shift),
    cupy=cupy_kernel(
        "peer_normalize",
        "uint8 pixel, float32 scale, float32 shift",
        "float16 result",
        "result = pixel * scale + shift",
    ),
)
SELECT_ROWS = Op(
    eager=lambda x, index, out: torch.index_select(x, 0, index, out=out),
    traced=lambda x, index, out: out.copy_(x.index_select(0, index)),
    cupy=lambda x, index, out: cupy().take(x, index, axis=0, out=out),
)
GATHER_COLUMNS = Op(
    eager=lambda x, index, out: torch.gather(x, 1, index, out=out),
    traced=lambda x, index, out: out.copy_(x.gather(1, index)),
    cupy=lambda x, index, _: cupy().take_along_axis(x, index, 1),  # It has no out=.
)
ADD_ROWS = Op(
    eager=lambda x, index, source: x.index_add_(0, index, source),
    cupy=lambda x, index, source: cupy().add.at(x, index, source),
)
RMS_NORM = Op(eager=lambda x, weight: torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6))
CUMSUM = Op(
    eager=lambda x, out: torch.cumsum(x, 1, out=out),
    traced=lambda x, out: out.copy_(x.cumsum(1)),
    cupy=lambda x, out: cupy().cumsum(x, 1, out=out),
)
ARGMAX = Op(eager=lambda x: x.argmax(1), cupy=lambda x: x.argmax(1))
VARIANCE = Op(eager=lambda x: x.var((0, 2, 3)), cupy=lambda x: x.var((0, 2, 3), ddof=1))
SOFTMAX = Op(eager=lambda x: x.softmax(1))


def total(dim: int) -> Op:
    return Op(eager=lambda x: x.sum(dim), cupy=lambda x: x.sum(dim))


def add_norm_quant(x: Tensor, weight: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    sums = residual.add_(x).float()
    normed = sums * torch.rsqrt(sums.square().mean(1, keepdim=True) + 1e-6) * weight
    scale = normed.abs().amax(1, keepdim=True).clamp_min(1e-12) / 448
    return (normed / scale).to(torch.float8_e4m3fn), scale


def bf16(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def f32(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda")


def f16(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def u8(*shape: int) -> Tensor:
    return torch.randint(256, shape, device="cuda", dtype=torch.uint8)


def bools(*shape: int) -> Tensor:
    return u8(*shape) < 128


def indices(size: int, *shape: int) -> Tensor:
    return torch.randint(size, shape, device="cuda")


def distinct_indices(size: int, count: int) -> Tensor:
    return torch.randperm(size, device="cuda")[:count].clone()


# An output that is given is the last operand, and starts random like the rest.
WORKLOADS = {
    "add_f32": Workload(ADD, lambda: [f32(2**26) for _ in range(3)]),
    "where_bool": Workload(WHERE, lambda: [bools(2**28) for _ in range(4)]),
    "lerp_f16": Workload(LERP, lambda: [f16(2**27) for _ in range(4)]),
    "add_f16_f32": Workload(ADD, lambda: [f16(2**26), f32(2**26), f32(2**26)]),
    "add_f16_offset1": Workload(ADD, lambda: [f16(2**27 + 1)[1:], f16(2**27), f16(2**27)]),
    "bias_f16": Workload(ADD, lambda: [f16(16384, 8192), f16(8192), f16(16384, 8192)]),
    "bias_f16_odd": Workload(ADD, lambda: [f16(32768, 4099), f16(4099), f16(32768, 4099)]),
    "where_mask_f16": Workload(
        WHERE, lambda: [bools(8, 1, 1024, 1024), f16(8, 16, 1024, 1024), f16(1), f16(8, 16, 1024, 1024)]
    ),
    "swiglu_f16_halves": Workload(SWIGLU, lambda: [*f16(8192, 16384).chunk(2, dim=1), f16(8192, 8192)]),
    "adam_f32": Workload(ADAM, lambda: [f32(2**25), f32(2**25), f32(2**25), f32(2**25).abs()]),
    "lerp_f32_out_T": Workload(LERP, lambda: [*(f32(8192, 8192) for _ in range(3)), f32(8192, 8192).T]),
    "lerp_f32_out_step2": Workload(LERP, lambda: [*(f32(2**25) for _ in range(3)), f32(2**26)[::2]]),
    "add_f16_T": Workload(ADD, lambda: [f16(8192, 16384), f16(16384, 8192).T, f16(8192, 16384)]),
    "copy_u8_T": Workload(COPY, lambda: [u8(16384, 16384).T, u8(16384, 16384)]),
    "nchw_to_nhwc_f16": Workload(COPY, lambda: [f16(128, 96, 112, 112).permute(0, 2, 3, 1), f16(128, 112, 112, 96)]),
    "image_u8_to_f16": Workload(
        NORMALIZE, lambda: [u8(64, 720, 1280, 3).permute(0, 3, 1, 2), f32(3, 1, 1), f32(3, 1, 1), f16(64, 3, 720, 1280)]
    ),
    "permute5d_f32": Workload(COPY, lambda: [f32(24, 40, 36, 44, 48).permute(3, 0, 4, 2, 1), f32(44, 24, 48, 36, 40)]),
    "index_fill_rows_f16": Workload(index_fill(0), lambda: [f16(131072, 2048), distinct_indices(131072, 65536)]),
    "index_fill_cols_f32": Workload(index_fill(1), lambda: [f32(16384, 8192), distinct_indices(8192, 4096)]),
    "index_select_rows_f16": Workload(
        SELECT_ROWS, lambda: [f16(262144, 1024), distinct_indices(262144, 131072), f16(131072, 1024)]
    ),
    "gather_cols_f32": Workload(GATHER_COLUMNS, lambda: [f32(8192, 4096), indices(4096, 8192, 4096), f32(8192, 4096)]),
    "index_add_rows_f32": Workload(ADD_ROWS, lambda: [f32(131072, 256), indices(131072, 262144), f32(262144, 256)]),
    "sum_all_f32": Workload(total(0), lambda: [f32(2**27)]),
    "sum_rows_f16": Workload(total(1), lambda: [f16(65536, 4096)]),
    "sum_cols_f16": Workload(total(0), lambda: [f16(65536, 4096)]),
    "sum_short_rows_f32": Workload(total(1), lambda: [f32(2**24, 6)]),
    "argmax_rows_f16": Workload(ARGMAX, lambda: [f16(2048, 128256)]),
    "var_channels_f16": Workload(VARIANCE, lambda: [f16(128, 96, 112, 112)]),
    "cumsum_rows_f32": Workload(CUMSUM, lambda: [f32(8192, 8192), f32(8192, 8192)]),
    "rms_norm_bf16": Workload(RMS_NORM, lambda: [bf16(32768, 4096), bf16(4096)]),
    "softmax_f16": Workload(SOFTMAX, lambda: [f16(65536, 2048)]),
    "softmax_long_f32": Workload(SOFTMAX, lambda: [f32(512, 151936)]),
    "add_norm_quant": Workload(Op(eager=add_norm_quant), lambda: [bf16(16384, 4096), bf16(4096), bf16(16384, 4096)]),
}

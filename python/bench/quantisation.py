"""Times block-scaled formats beside PyTorch eager and Inductor. Needs a GPU and PyTorch.

Each is checked, and then replayed in a CUDA graph. Large calls are given over the floor, the others in microseconds.
"""

from collections.abc import Callable

import torch
from timing import CALLS, SHORT_CALLS, compare, microseconds_for_each_byte
from torch import Tensor
from torch.nn import functional

import kiln

TO_FP8 = "scale = maximum(amax<128>(abs(v)), 1e-10f) / 448; q = v * (1 / scale);"
FP8_OUTPUTS = "float q, row<128> float scale"
SWIGLU = kiln.rowwise("swiglu", f"float gate, float up -> {FP8_OUTPUTS}", f"float v = silu(gate) * up; {TO_FP8}")
NORM = kiln.rowwise(
    "norm", f"float x, float w -> {FP8_OUTPUTS}", f"float v = x * rsqrt(mean(x * x) + 1e-6f) * w; {TO_FP8}"
)
NVFP4 = kiln.rowwise(
    "nvfp4",
    "float x, row float gain -> float q, row<16> float scale",
    """scale = cast<f8e4m3>(amax<16>(abs(x)) * (gain / 6));
    const float scaled = x * (gain / scale);
    q = scale > 0 ? scaled : 0;""",
)
MATVEC = kiln.rowwise("matvec", "float w, row<32> float scale, float x -> row float y", "y = sum(w * scale * x);")


def bf16(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def in_fp8_groups(values: Tensor) -> tuple[Tensor, Tensor]:
    groups = values.reshape(len(values), -1, 128)
    scales = groups.abs().amax(2, keepdim=True).clamp_min(1e-10) / 448
    return (groups / scales).to(torch.float8_e4m3fn).flatten(1), scales.squeeze(2)


def swiglu(gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    return in_fp8_groups(functional.silu(gate.float()) * up)


def norm(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    return in_fp8_groups(functional.rms_norm(x.float(), w.shape, w.float(), 1e-6))


def time_fp8(
    kernel: kiln.Kernel, peer: Callable[..., tuple[Tensor, Tensor]], inputs: tuple[Tensor, Tensor], byte_time: float
) -> None:
    wanted_q, wanted_scales = peer(*inputs)
    q, scales = torch.empty_like(wanted_q), torch.empty_like(wanted_scales)
    kernel(*inputs, q, scales)
    assert torch.allclose(scales, wanted_scales, rtol=1e-4)
    assert torch.allclose(q.float(), wanted_q.float(), rtol=1 / 8, atol=2**-9)
    compiled = torch.compile(peer, dynamic=False)
    compare(
        f"{peer.__name__}_group_fp8, T={len(q)}",
        lambda: kernel(*inputs, q, scales),
        {"eager": lambda: peer(*inputs), "Inductor": lambda: compiled(*inputs)},
        byte_time * sum(tensor.nbytes for tensor in (*inputs, q, scales)),
        CALLS if byte_time else SHORT_CALLS,
    )


def unpacked(pairs: Tensor, values: list[float]) -> Tensor:
    codes = torch.stack([pairs % 16, pairs // 16], -1).flatten(-2)
    return torch.tensor(values, dtype=torch.float32, device=pairs.device)[codes.int()]


def time_nvfp4(rows: int, columns: int, byte_time: float) -> None:
    x = bf16(rows // 128, 4, 32, columns)
    gain = 448 * 6 / x.abs().amax().float()
    q = x.new_empty((*x.shape[:3], columns // 2), dtype=torch.float4_e2m1fn_x2)
    scales = x.new_empty((rows // 128, columns // 64, 32, 4, 4), dtype=torch.float8_e4m3fn).permute(0, 3, 2, 1, 4)
    NVFP4(x, gain, q, scales)
    sizes = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    steps = scales.float().flatten(3).repeat_interleave(16, 3) / gain
    restored = unpacked(q.view(torch.uint8), sizes + [-size for size in sizes]) * steps
    assert ((restored - x).abs() <= 1.001 * steps).all()
    compare("nvfp4", lambda: NVFP4(x, gain, q, scales), {}, byte_time * (x.nbytes + q.nbytes + scales.nbytes))


def time_matvec(rows: int, columns: int, byte_time: float) -> None:
    # Several matrices take turns, or one would stay in L2.
    pairs = torch.randint(256, (4, rows, columns // 2), device="cuda", dtype=torch.uint8)
    scales, x, y = bf16(4, rows, columns // 32), bf16(columns), torch.empty(rows, device="cuda")
    matrices = [(kiln.from_dlpack(w).view("i4"), s) for w, s in zip(pairs, scales, strict=True)]
    MATVEC(*matrices[0], x, y)
    weights = unpacked(pairs[0], [*range(8), *range(-8, 0)]) * scales[0].repeat_interleave(32, 1)
    assert torch.allclose(y, (weights * x).sum(1), atol=0.01)

    def multiply_all() -> None:
        for matrix in matrices:
            MATVEC(*matrix, x, y)

    compare("matvec_i4", multiply_all, {}, byte_time * (pairs.nbytes + scales.nbytes))


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    byte_time = microseconds_for_each_byte()
    for tokens, norm_tokens, unit in ((32, 32, 0.0), (8192, 16384, byte_time)):
        gate, up = bf16(tokens, 2 * 14336).chunk(2, 1)
        time_fp8(SWIGLU, swiglu, (gate, up), unit)
        time_fp8(NORM, norm, (bf16(norm_tokens, 7168), bf16(7168)), unit)
    time_nvfp4(16384, 7168, byte_time)
    time_matvec(28672, 4096, byte_time)


if __name__ == "__main__":
    main()

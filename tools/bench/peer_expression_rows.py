"""The benchmark's rows of expressions, as a PyTorch user would write them."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from peer_workloads import Function, Op, Workload, bf16, indices

ROWS, WIDTH = 24576, 4096
WORDS, TOKENS = 151936, 65536


def layer_norm_spelled(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * weight + bias


def add_then_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return total, functional.rms_norm(total, [WIDTH], weight, 1e-6)


def rms_norm_backward(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    scale = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    normed, weighted = x * scale, grad * weight
    return (weighted - normed * (weighted * normed).mean(-1, keepdim=True)) * scale, (grad * normed).sum(0)


def swiglu_backward(grad: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    opened = gate.sigmoid()
    return grad * up * opened * (1 + gate * (1 - opened)), grad * gate * opened


def group_norm_silu(images: Tensor, weight: Tensor) -> Tensor:
    group = (2, 3, 4)
    scale = (images.var(group, correction=0, keepdim=True) + 1e-5).rsqrt()
    return functional.silu((images - images.mean(group, keepdim=True)) * scale * weight)


def row(expression: Function, operands: Callable[[], list[Tensor]]) -> Workload:
    return Workload(Op(eager=expression), operands)


def activations(matrices: int, vectors: int = 0) -> Callable[[], list[Tensor]]:
    return lambda: [bf16(ROWS, WIDTH) for _ in range(matrices)] + [bf16(WIDTH) for _ in range(vectors)]


EXPRESSION_WORKLOADS = {
    "layer_norm_spelled": row(layer_norm_spelled, activations(1, 2)),
    "l2_normalize": row(lambda x: x * x.square().sum(-1, keepdim=True).rsqrt(), activations(1)),
    "gated_rms_norm": row(
        lambda x, gate, weight: functional.rms_norm(x, [WIDTH], weight, 1e-6) * functional.silu(gate), activations(2, 1)
    ),
    "add_rms_norm_2_out": row(add_then_norm, activations(2, 1)),
    "softmax_backward": row(lambda grad, y: y * (grad - (grad * y).sum(-1, keepdim=True)), activations(2)),
    "rms_norm_backward": row(rms_norm_backward, activations(2, 1)),
    "swiglu_backward": row(swiglu_backward, activations(3)),
    "embed_add_norm": row(
        lambda table, ids, added, weight: functional.layer_norm(table[ids] + added, [2048], weight),
        lambda: [bf16(WORDS, 2048), indices(WORDS, TOKENS), bf16(TOKENS, 2048), bf16(2048)],
    ),
    "embed_scale": row(lambda table, ids: table[ids] * 45.25, lambda: [bf16(WORDS, 2048), indices(WORDS, TOKENS)]),
    "cross_entropy": row(
        lambda logits, labels: -logits.log_softmax(-1).gather(1, labels),
        lambda: [bf16(2048, 128256), indices(128256, 2048).unsqueeze(1)],
    ),
    "min_max_mean": row(lambda x: (x.amin(-1), x.amax(-1), x.mean(-1)), activations(1)),
    "group_norm_silu": row(group_norm_silu, lambda: [bf16(32, 32, 10, 128, 128), bf16(32, 10, 1, 1)]),
    "cat_odd": row(lambda left, right: torch.cat([left * 2, right], 1), lambda: [bf16(16384, 4096), bf16(16384, 4099)]),
}

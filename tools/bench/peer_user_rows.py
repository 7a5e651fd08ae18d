"""The benchmark's rows of users' own kernels, as a PyTorch user would write them."""

import torch
from torch import Tensor
from torch.nn import functional

from peer_expression_rows import EXPRESSION_WORKLOADS
from peer_workloads import WORKLOADS, Op, Workload, bf16, distinct_indices, f32, indices

TOKENS = 16384


def combine_experts(outputs: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    return (outputs[places] * weights.unsqueeze(2)).sum(1).to(outputs.dtype)


def rotate(angles: Tensor, positions: Tensor, heads: Tensor) -> Tensor:
    cos, sin = angles[positions].unsqueeze(1).unbind(2)
    low, high = heads.chunk(2, dim=2)
    return torch.cat([low * cos - high * sin, low * sin + high * cos], dim=2).to(heads.dtype)


def write_pages(keys: Tensor, slots: Tensor, cache: Tensor) -> None:
    cache[slots // 16, :, slots % 16] = (keys * 8).to(cache.dtype)


def blur(reach: int) -> Workload:
    side = 2 * reach + 1
    taps = {(a, b): 1 / (1 + (a - reach) ** 2 + (b - reach) ** 2) for a in range(side) for b in range(side)}

    def padded(image: Tensor) -> Tensor:
        return functional.pad(image[None, None], [reach] * 4, mode="replicate")

    # Inductor fuses this form, and would hand a convolution to cuDNN.
    def add_shifts(image: Tensor, _weights: Tensor) -> Tensor:
        (height, width), whole = image.shape, padded(image)[0, 0]
        return torch.stack([whole[a : a + height, b : b + width] * tap for (a, b), tap in taps.items()]).sum(0)

    return Workload(
        Op(eager=lambda image, weights: functional.conv2d(padded(image), weights)[0, 0], traced=add_shifts),
        lambda: [f32(TOKENS, 4096), torch.tensor(list(taps.values()), device="cuda").view(1, 1, side, side)],
    )


def laplacian(field: Tensor) -> Tensor:
    result = -6 * field
    for dim in range(3):
        result = result + field.roll(1, dim) + field.roll(-1, dim)
    return result


def causal_softmax(scores: Tensor) -> Tensor:
    places = torch.arange(scores.size(2), device=scores.device)
    return scores.masked_fill(places > places.unsqueeze(1), -torch.inf).softmax(2)


def four_statistics(images: Tensor) -> tuple[Tensor, ...]:
    dims = (0, 2, 3)
    return *torch.var_mean(images, dims, correction=0), images.amin(dims), images.amax(dims)


def cross_entropy_and_grad(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logs = logits.float().log_softmax(1)
    is_label = torch.arange(logits.size(1), device=logits.device) == labels.unsqueeze(1)
    return (logs.exp() - is_label.float()).to(logits.dtype), functional.nll_loss(logs, labels, reduction="none")


def empty_pages() -> Tensor:
    return torch.zeros(TOKENS, 8, 16, 128, device="cuda", dtype=torch.float8_e4m3fn)


USER_WORKLOADS = {
    "table_embed": Workload(
        Op(eager=lambda table, ids: table[ids] * 45.25),
        lambda: [bf16(8 * TOKENS, 4096), distinct_indices(8 * TOKENS, TOKENS)],
    ),
    "expert_combine": Workload(
        Op(eager=combine_experts),
        lambda: [bf16(8 * TOKENS, 4096), distinct_indices(8 * TOKENS, 8 * TOKENS).int().view(-1, 8), f32(TOKENS, 8)],
    ),
    "rotary": Workload(
        Op(eager=rotate), lambda: [f32(8192, 2, 64), indices(8192, TOKENS), bf16(TOKENS, 48, 128)[:, :32]]
    ),
    "paged_write_fp8": Workload(
        Op(eager=write_pages),
        lambda: [bf16(8 * TOKENS, 8, 128), distinct_indices(16 * TOKENS, 8 * TOKENS), empty_pages()],
    ),
    "blur_3x3": blur(1),
    "blur_5x5": blur(2),
    "periodic_laplacian": Workload(Op(eager=laplacian), lambda: [f32(256, 512, 512)]),
    "causal_softmax": Workload(Op(eager=causal_softmax), lambda: [bf16(64, 2048, 2048)]),
    "four_statistics": Workload(Op(eager=four_statistics), lambda: [f32(256, 224, 224, 3).permute(0, 3, 1, 2)]),
    "cross_entropy_and_grad": Workload(
        Op(eager=cross_entropy_and_grad), lambda: [bf16(2048, 128256), indices(128256, 2048)]
    ),
}
ALL_WORKLOADS = WORKLOADS | USER_WORKLOADS | EXPRESSION_WORKLOADS

"""Trains a small language model with kiln's RMSNorm, cross-entropy and AdamW, beside the same model in PyTorch alone.

    python train.py [--compile]
    torchrun --nproc-per-node 2 train.py

It runs on a GPU if there is one, and fails unless the two losses stay together.
"""

import argparse
import os
from collections.abc import Callable

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

import kiln

WORDS, WIDTH, BATCH, STEPS = 50, 32, 64, 30
RATE, DECAY, EPSILON = 1e-2, 0.01, 1e-6

rms_norm = kiln.rowwise(
    "rms_norm", "T x, T w, float eps -> T y", "y = x * rsqrt(mean(x * x) + eps) * w;"
).with_backward(
    kiln.rowwise(
        "rms_norm_backward",
        "T x, T w, float eps, T grad_y -> T grad_x, T grad_w",
        """T scale = rsqrt(mean(x * x) + eps), normed = x * scale, grad = grad_y * w;
        grad_x = scale * (grad - normed * mean(grad * normed));
        grad_w = grad_y * normed;""",
    )
)

cross_entropy = kiln.rowwise(
    "cross_entropy",
    "T z, row int64_t label -> row T loss, row T total",
    "total = logsumexp(z); loss = total - sum(coord(1) == label ? z : 0);",
).with_backward(
    kiln.rowwise(
        "cross_entropy_backward",
        "T z, row int64_t label, row T total, row T grad_loss -> T grad_z",
        "grad_z = grad_loss * (exp(z - total) - (coord(1) == label));",
    )
)

adamw = kiln.elementwise(
    "adamw",
    "float g, float rate, float decay, float step -> inout float p, inout float m, inout float v",
    """m = 0.9f * m + 0.1f * g;
    v = 0.999f * v + 0.001f * g * g;
    p -= rate * (decay * p + m / (1 - pow(0.9f, step)) / (sqrt(v / (1 - pow(0.999f, step))) + 1e-8f));""",
)


class Model(nn.Module):
    def __init__(self, uses_kiln: bool) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.uses_kiln = uses_kiln
        self.embed, self.mix, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WORDS)
        self.gain = nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        x = self.embed(tokens)
        x = x + functional.silu(self.mix(x))
        if not self.uses_kiln:
            return functional.cross_entropy(self.head(functional.rms_norm(x, [WIDTH], self.gain, EPSILON)), labels)
        losses: Tensor = cross_entropy(self.head(rms_norm(x, self.gain, EPSILON)), labels)[0]
        return losses.mean()


def optimiser_of(model: Model) -> Callable[[int], object]:
    params = list(model.parameters())
    if not model.uses_kiln:
        theirs = torch.optim.AdamW(params, RATE, weight_decay=DECAY)
        return lambda _: theirs.step()
    ms, vs = ([torch.zeros_like(p) for p in params] for _ in range(2))
    return torch.no_grad()(lambda step: adamw.each([p.grad for p in params], RATE, DECAY, step, params, ms, vs))


def train(model: Model, device: torch.device, compiles: bool) -> Tensor:
    """Each word is followed by one other. Gives the loss at each step."""
    optimise = optimiser_of(model.to(device))
    run: Callable[[Tensor, Tensor], Tensor] = torch.compile(model, fullgraph=True) if compiles else model
    if distributed.is_initialized():
        run = nn.parallel.DistributedDataParallel(run)
    data = torch.Generator().manual_seed(int(os.environ.get("RANK", "0")))
    losses = []
    for step in range(1, STEPS + 1):
        tokens = torch.randint(WORDS, [BATCH], generator=data).to(device)
        model.zero_grad()
        losses.append(run(tokens, (7 * tokens + 3) % WORDS))
        torch.autograd.backward(losses[-1])
        optimise(step)
    return torch.stack(losses).detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="run kiln's model under torch.compile")
    compiles = parser.parse_args().compile
    ranks, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", "1")), torch.cuda.device_count()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0"))) if gpus >= ranks else torch.device("cpu")
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    own, theirs = train(Model(True), device, compiles), train(Model(False), device, False)
    print(f"on {device}, the loss went from {own[0]:.4f} to {own[-1]:.4f}, and in PyTorch alone to {theirs[-1]:.4f}")
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if not (torch.allclose(own, theirs, rtol=1e-3) and own[-1] < own[0] / 2):
        raise SystemExit("the losses differ, or did not fall")


if __name__ == "__main__":
    main()

"""Times top-k, sorting, sampling and random numbers beside their peers. Needs a GPU and PyTorch, and uses FlashInfer.

Each is replayed in a CUDA graph. Large calls are given over the floor, and the others in microseconds.
"""

from typing import Any

import torch
from timing import Call, compare, flashinfer, microseconds_for_each_byte
from torch import Tensor

import kiln

WORDS = 151936

ROUTE = kiln.rowwise(
    "route",
    "float z -> float weight[], int64_t expert[]",
    """int r = top_rank<8>(z);
    float e = exp(z - amax(z)), total = sum(r < 0 ? 0 : e);
    if (r >= 0) weight(coord(0), r) = e / total, expert(coord(0), r) = coord(1);""",
)


def report(name: str, own: Call, eager: Call, fastest: Call | None = None, floor: float | None = None) -> None:
    compare(name, own, {"eager": eager} | ({"FlashInfer": fastest} if flashinfer and fastest else {}), floor)


def time_topk(name: str, z: Tensor, k: int) -> None:
    _, indices = kiln.eval(kiln.topk(z, k))
    assert torch.equal(indices, z.sort(descending=True, stable=True).indices[:, :k]), name
    report(
        f"topk {k}, {name}",
        lambda: kiln.eval(kiln.topk(z, k)),
        lambda: z.topk(k),
        lambda: flashinfer.top_k(z, k, sorted=True),
    )


def time_sample(name: str, z: Tensor, k: int, p: float) -> None:
    def kept() -> tuple[Tensor, Tensor]:
        values, tokens = z.topk(k) if k else z.sort(descending=True)
        shares = values.softmax(-1)
        return shares * (shares.cumsum(-1) - shares < p), tokens

    def raced(shares: Tensor) -> Tensor:
        return (shares / torch.empty_like(shares).exponential_()).argmax(-1, keepdim=True)

    def eager() -> Tensor:
        if p == 1:
            return raced(z.softmax(-1))
        shares, tokens = kept()
        return tokens.gather(1, raced(shares))

    def fastest() -> object:
        ops, seed = flashinfer.sampling, {"seed": 1, "offset": 0}
        if k:
            return ops.top_k_top_p_sampling_from_logits(z, k, p, **seed)
        return (
            ops.top_p_sampling_from_probs(ops.softmax(z), p, **seed) if p < 1 else ops.sampling_from_logits(z, **seed)
        )

    def own() -> Any:
        return kiln.eval(kiln.sample(z, 1, top_k=k, top_p=p))

    shares, tokens = kept()
    least = z.gather(1, tokens).masked_fill(shares == 0, torch.inf).amin(-1)
    assert p == 1 or (z.gather(1, own()[:, None])[:, 0] >= least - 1e-3).all(), name
    report(f"sample k={k} p={p}, {name}", own, eager, fastest)


def time_routing(tokens: int) -> None:
    z = torch.randn(tokens, 256, device="cuda")

    def eager() -> tuple[Tensor, Tensor]:
        weight, expert = z.softmax(-1).topk(8)
        return weight / weight.sum(-1, keepdim=True), expert

    weight, expert = (torch.empty_like(out) for out in eager())
    ROUTE(z, weight, expert)
    assert torch.allclose(weight, eager()[0])
    report(f"routing, T={tokens}", lambda: ROUTE(z, weight, expert), eager)


def time_large_calls() -> None:
    y = torch.empty(1 << 27, device="cuda")
    floor = microseconds_for_each_byte() * y.nbytes
    x = torch.randn(1 << 27, device="cuda", dtype=torch.bfloat16)
    report("dropout_bf16", lambda: kiln.eval(kiln.dropout(x, 0.1, 1)), lambda: torch.dropout(x, 0.1, True), floor=floor)
    report("rand_f32", lambda: kiln.assign(y, kiln.rand(y.shape, 1)), y.uniform_, floor=floor)
    report("randn_f32", lambda: kiln.assign(y, kiln.randn(y.shape, 1)), y.normal_, floor=floor)
    z = torch.randn(32768, 1024, device="cuda")
    assert torch.equal(kiln.eval(kiln.argsort(z)), z.argsort(stable=True))
    report("sort_rows_1024", lambda: kiln.eval(kiln.sort(z)), lambda: z.sort(stable=True), floor=floor)


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    time_large_calls()
    for tokens in (32, 16384):
        time_routing(tokens)
    for rows, kind, spread in (
        (1, "peaked", 3),
        (32, "peaked", 3),
        (256, "peaked", 3),
        (32, "flat", 0.1),
        (32, "equal", 0),
    ):
        z = torch.randn(rows, WORDS, device="cuda") * spread
        for k in (50, 1024):
            time_topk(f"T={rows}, {kind}", z, k)
        for k, p in ((0, 1.0), (50, 0.9), (0, 0.9)):
            time_sample(f"T={rows}, {kind}", z, k, p)


if __name__ == "__main__":
    main()

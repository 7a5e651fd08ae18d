"""Times an inference engine's calls for a few tokens, beside their peers. Needs a GPU and PyTorch, and uses FlashInfer.

Each is checked, and then replayed in a CUDA graph. Times are in microseconds.
"""

from collections.abc import Callable
from functools import partial

import torch
from timing import SHORT_CALLS, Call, compare, flashinfer
from torch import Tensor
from torch.nn import functional

import kiln

HIDDEN, INNER, WORDS = 7168, 14336, 151936

ADD_NORM = kiln.rowwise(
    "add_norm",
    "T x, T w -> inout T r, T y",
    "r = cast<dtype_of(r)>(r + x); y = r * rsqrt(mean(r * r) + 1e-6f) * w;",
)
SWIGLU = kiln.elementwise("swiglu", "T gate, T up -> T y", "y = silu(gate) * up;")
TO_FP8 = kiln.rowwise(
    "to_fp8", "T x -> float q, row float scale", "scale = maximum(amax(abs(x)), 1e-12f) / 448; q = x * (1 / scale);"
)


def bf16(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def report(
    name: str, own: Call, out: Tensor, eager: Callable[[], tuple[Tensor, ...]], theirs: Call | None = None
) -> None:
    """`out` must get the first of eager's results."""
    wanted = eager()[0].float()
    own()
    assert torch.allclose(
        out.float(), wanted, rtol=1 / 8 if out.itemsize == 1 else 0.03, atol=0.01 * wanted.std(correction=0).item()
    ), name
    peers: dict[str, Call] = {"eager": eager, "Inductor": torch.compile(eager, dynamic=False)}
    compare(name, own, peers | ({"FlashInfer": theirs} if flashinfer and theirs else {}), calls=SHORT_CALLS)


def time_layer(tokens: int) -> None:
    x, r, w, y = bf16(tokens, HIDDEN), bf16(tokens, HIDDEN), bf16(HIDDEN), bf16(tokens, HIDDEN)
    norm = partial(functional.rms_norm, normalized_shape=[HIDDEN], weight=w, eps=1e-6)
    report(
        f"rms_norm, T={tokens}",
        lambda: kiln.assign(y, kiln.rms_norm(x, w, 1e-6)),
        y,
        lambda: (norm(x),),
        lambda: flashinfer.norm.rmsnorm(x, w, out=y, enable_pdl=True),
    )
    report(
        f"add_rms_norm, T={tokens}",
        lambda: ADD_NORM(x, w, r, y),
        y,
        lambda: (norm(total := r + x), total),
        lambda: flashinfer.norm.fused_add_rmsnorm(y, r, w, enable_pdl=True),
    )
    both, product = bf16(tokens, 2 * INNER), bf16(tokens, INNER)
    gate, up = both.chunk(2, 1)
    report(
        f"swiglu, T={tokens}",
        lambda: SWIGLU(gate, up, product),
        product,
        lambda: (functional.silu(both[:, :INNER]) * both[:, INNER:],),
        lambda: flashinfer.activation.silu_and_mul(both, out=product, enable_pdl=True),
    )

    def to_fp8() -> tuple[Tensor, Tensor]:
        scales = x.float().abs().amax(1, keepdim=True).clamp_min(1e-12) / 448
        return (x / scales).to(torch.float8_e4m3fn), scales

    q, scales = to_fp8()
    report(f"token_fp8, T={tokens}", lambda: TO_FP8(x, q, scales), q.zero_(), to_fp8)
    cache, their_cache, new = bf16(65536, 1024).zero_(), bf16(65536, 1024).zero_(), bf16(tokens, 1024)
    slots = torch.randperm(65536, device="cuda")[:tokens]
    report(
        f"kv_write, T={tokens}",
        lambda: kiln.index_copy_(cache, 0, slots, new),
        cache,
        lambda: (their_cache.index_copy_(0, slots, new),),
    )


def time_logits(tokens: int) -> None:
    z = torch.randn(tokens, WORDS, device="cuda")
    shares, best = torch.empty_like(z), z.new_empty(tokens, dtype=torch.int64)
    report(
        f"softmax_vocab, T={tokens}",
        lambda: kiln.assign(shares, kiln.softmax(z, 1)),
        shares,
        lambda: (z.softmax(1),),
        lambda: flashinfer.sampling.softmax(z, enable_pdl=True),
    )
    report(f"argmax_vocab, T={tokens}", lambda: kiln.assign(best, kiln.argmax(z, [1])), best, lambda: (z.argmax(1),))


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    for tokens in (1, 32, 512):
        time_layer(tokens)
        time_logits(tokens)


if __name__ == "__main__":
    main()

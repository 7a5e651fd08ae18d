"""Times lists, lengths and deterministic calls beside PyTorch. Needs a GPU and PyTorch.

Each is checked, and then replayed in a CUDA graph. Times are over the floor, unless they are said to be microseconds.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from timing import Call, compare, microseconds, microseconds_for_each_byte
from torch import Tensor
from torch.nn import functional

import kiln

LAYER = [(768,)] * 6 + [(768, 2304), (2304,), (768, 768), (768, 3072), (3072,), (3072, 768)]
GPT2_SHAPES: list[tuple[int, ...]] = [(50257, 768), (1024, 768), *LAYER * 12, (768,), (768,)]

ADAMW = kiln.elementwise(
    "adamw",
    "float g, float rate, float unbias1, float unbias2 -> inout float p, inout float m, inout float v",
    """m = 0.9f * m + 0.1f * g;
    v = 0.999f * v + 0.001f * g * g;
    p -= rate * (m * unbias1 / (sqrt(v * unbias2) + 1e-8f) + 0.01f * p);""",
)
SQUARES = kiln.rowwise("squares", "float g -> row float total", "total = sum(g * g);")
BAG = kiln.rowwise(
    "bag",
    "T table[], int64_t ids[], row int64_t start, length<1> size -> row T y",
    "y = sum(table(ids(start + coord(1)), coord(2)));",
)
SCORES = kiln.rowwise("scores", "T q, T k, length<1> n -> row float s", "s = sum(q * k);")
SOFTMAX = kiln.rowwise("softmax", "T x, length<1> n -> T y", "T e = exp(x - amax(x)); y = e * (1 / sum(e));")
MIX = kiln.rowwise("mix", "float p, T v, length<1> n -> row float y", "y = sum(p * v);").along(1)


def randn(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def host_microseconds(call: Call) -> float:
    times = []
    for _ in range(21):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times)


def time_adamw(byte_time: float) -> None:
    params = [randn(*shape) for shape in GPT2_SHAPES]
    grads, ms, vs = ([make(p) for p in params] for make in (torch.randn_like, torch.zeros_like, torch.zeros_like))
    theirs = [p.clone() for p in params]
    for p, grad in zip(theirs, grads, strict=True):
        p.grad = grad
    fused = torch.optim.AdamW(theirs, fused=True, capturable=True)
    step = partial(ADAMW.each, grads, 1e-3, 10.0, 1000.0, params, ms, vs)
    step()
    fused.step()
    assert all(torch.allclose(p, other, atol=1e-6) for p, other in zip(params, theirs, strict=True))
    compare("adamw_148_tensors", step, {"fused": fused.step}, byte_time * 7 * sum(p.nbytes for p in params))
    print(f"  on the host, in µs: kiln {host_microseconds(step):.0f}, fused {host_microseconds(fused.step):.0f}")


def time_grad_norm(byte_time: float) -> None:
    grads, totals = [randn(*shape).flatten() for shape in GPT2_SHAPES], randn(len(GPT2_SHAPES))

    def own() -> Tensor:
        SQUARES.each(grads, totals.unbind())
        norm: Tensor = kiln.eval(kiln.sqrt(kiln.sum(totals)))
        return norm

    def foreach() -> Tensor:
        return torch.nn.utils.get_total_norm(grads, foreach=True)

    assert torch.allclose(own(), foreach(), rtol=1e-4)
    compare("grad_norm", own, {"foreach": foreach}, byte_time * sum(grad.nbytes for grad in grads))


def time_embedding_bag(byte_time: float) -> None:
    table, ids = randn(1 << 20, 128), torch.randint(1 << 20, (1 << 20,), device="cuda")
    starts = torch.randint(1 << 20, (32768,), device="cuda").sort().values
    starts[0] = 0
    sizes, sums = starts.diff(append=starts.new_tensor([1 << 20])), randn(32768, 128)
    own = partial(BAG.over((32768, 1024, 128)).along(1), table, ids, starts[:, None], sizes[:, None, None], sums)
    eager = partial(functional.embedding_bag, ids, table, starts, mode="sum")
    own()
    assert torch.allclose(sums, eager(), atol=1e-3)
    compare("embedding_bag", own, {"eager": eager}, byte_time * (table.nbytes + ids.nbytes + sums.nbytes))


def time_index_add(byte_time: float) -> None:
    target, source = randn(131072, 256), randn(262144, 256)
    index = torch.randint(131072, (262144,), device="cuda")
    wanted = target.index_add(0, index, source)
    own = partial(kiln.index_add_, target, 0, index, source, deterministic=True)
    own()
    assert torch.allclose(target, wanted, atol=1e-4)
    torch.use_deterministic_algorithms(True)
    compare("index_add_deterministic", own, {"eager": lambda: target.index_add_(0, index, source)}, byte_time * 501e6)
    torch.use_deterministic_algorithms(False)


def time_lengths(room: int, length: int) -> None:
    """Attention for one token, within a length, and on slices that are that long."""
    q, (k, v) = randn(32, 1, 128, dtype=torch.bfloat16), randn(2, 32, room, 128, dtype=torch.bfloat16)
    p, y, n = randn(32, room), randn(32, 128), torch.tensor(length, device="cuda")
    some_k, some_v, some_p = k[:, :length], v[:, :length], p[:, :length]
    pairs: dict[str, tuple[Call, Call]] = {
        "scores": (lambda: SCORES(q, k, n, p), lambda: kiln.assign(some_p, kiln.sum(kiln.mul(q, some_k), [2]))),
        "softmax": (lambda: SOFTMAX(p, n, p), lambda: kiln.assign(some_p, kiln.softmax(some_p, 1))),
        "mix": (
            lambda: MIX(p[..., None], v, n, y),
            lambda: kiln.assign(y, kiln.sum(kiln.mul(some_p[..., None], some_v), [1])),
        ),
    }
    for name, (limited, sliced) in pairs.items():
        before = p.clone()
        limited()
        got_p, got_y = p.clone(), y.clone()
        p.copy_(before)
        sliced()
        assert torch.allclose(got_p, p, atol=1e-3)
        assert torch.allclose(got_y, y, atol=1e-3)
        compare(f"{name}, {length} of {room}, in µs", limited, {"sliced": sliced})


def time_fixed_order(name: str, op: Callable[[Tensor], kiln.Expr], rows: int, length: int) -> None:
    value = op(randn(rows, length))
    out = kiln.eval(value)
    assert (out - kiln.eval(value, deterministic=True)).abs().max() <= 1e-3 * out.abs().max()
    free, fixed = (microseconds(partial(kiln.assign, out, value, deterministic=flag)) for flag in (False, True))
    print(f"{f'{name} of [{rows}, {length}], in µs':40}default {free:8.2f}   deterministic {fixed:8.2f}", flush=True)


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    byte_time = microseconds_for_each_byte()
    for workload in (time_adamw, time_grad_norm, time_embedding_bag, time_index_add):
        workload(byte_time)
    for room, length in ((4096, 4096), (32768, 256), (32768, 4096)):
        time_lengths(room, length)
    for rows, length in ((1, 151936), (32, 151936), (512, 151936), (1024, 50257), (1, 1 << 27)):
        time_fixed_order("sum", lambda x: kiln.sum(x, [1]), rows, length)
        time_fixed_order("softmax", lambda x: kiln.softmax(x, 1), rows, length)
        time_fixed_order("cumsum", lambda x: kiln.cumsum(x, 1), rows, length)


if __name__ == "__main__":
    main()

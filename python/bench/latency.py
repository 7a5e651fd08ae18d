"""Prints the host time of warm calls from Python, beside PyTorch's. Needs a GPU, PyTorch and CuPy."""

import statistics
import time
from collections.abc import Callable

import cupy
import torch

import kiln

# Few enough that the driver's queue never fills, which would time the GPU instead.
CALLS = 200
ROUNDS = 101


def microseconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    a, b, out = (torch.ones(32, 32, device="cuda") for _ in range(3))
    transposed = out.T
    ka, kb, kout = (kiln.from_dlpack(x) for x in (a, b, out))
    ca, cb, cout = (cupy.ones((32, 32), "f") for _ in range(3))
    add = kiln.elementwise("add", "T a, T b -> T y", "y = a + b;")
    calls: dict[str, Callable[[], object]] = {
        "torch.add(a, b, out=out)": lambda: torch.add(a, b, out=out),
        "kiln.assign(out, kiln.add(a, b))": lambda: kiln.assign(out, kiln.add(a, b)),
        "kernel(a, b, out)": lambda: add(a, b, out),
        "kernel(a, b, out) on kiln.Tensors": lambda: add(ka, kb, kout),
        "torch.lerp(a, b, 0.25, out=transposed)": lambda: torch.lerp(a, b, 0.25, out=transposed),
        "kiln.assign(transposed, kiln.lerp(a, b, 0.25))": lambda: kiln.assign(transposed, kiln.lerp(a, b, 0.25)),
        "torch.add(a, b)": lambda: torch.add(a, b),
        "kernel(a, b)": lambda: add(a, b),
        "kiln.eval(kiln.add(a, b))": lambda: kiln.eval(kiln.add(a, b)),
        "cupy.add(a, b, out=out)": lambda: cupy.add(ca, cb, out=cout),
        "kernel(a, b, out) on CuPy arrays": lambda: add(ca, cb, cout),
        "kiln.from_dlpack(a)": lambda: kiln.from_dlpack(a),
    }
    for call in calls.values():
        call()
    # In turns, so that a change in the machine's speed reaches all alike.
    rounds = [[microseconds(call) for call in calls.values()] for _ in range(ROUNDS)]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}: median microseconds")
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"{statistics.median(times):7.2f}  {name}")


if __name__ == "__main__":
    main()

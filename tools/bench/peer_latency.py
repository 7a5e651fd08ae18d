"""Times the first call of a kernel in PyTorch's jiterator: newly compiled, then from its disk cache."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import torch

from peer_timing import attempt

KERNELS_PER_DTYPE = 5


def first_call_ms(name: str, operand: torch.Tensor) -> float:
    from torch.cuda.jiterator import _create_jit_fn

    kernel = _create_jit_fn(f"template <typename T> T {name}(T a, T b) {{ return a * T(3) + b; }}")
    torch.cuda.synchronize()
    start = time.perf_counter()
    kernel(operand, operand)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


def median_first_calls_ms(prefix: str) -> dict[str, float]:
    medians = {}
    for label, dtype in {"f32": torch.float32, "f16": torch.float16}.items():
        operand = torch.randn(4096, device="cuda", dtype=dtype)
        first_call_ms(f"{prefix}_{label}_warm_up", operand)  # Loads NVRTC.
        times = [first_call_ms(f"{prefix}_{label}_{i}", operand) for i in range(KERNELS_PER_DTYPE)]
        medians[label] = statistics.median(times)
    return medians


def in_new_process(prefix: str, cache: str) -> dict[str, float]:
    environment = {**os.environ, "USE_PYTORCH_KERNEL_CACHE": "1", "PYTORCH_KERNEL_CACHE_PATH": cache}
    output = subprocess.check_output([sys.executable, __file__, prefix], env=environment, text=True, timeout=60)
    if not any(Path(cache).iterdir()):
        print("jiterator wrote no disk cache, so its second process compiles too", file=sys.stderr)
    return dict(json.loads(output.splitlines()[-1]))


def time_latency() -> dict[str, dict[str, float] | None]:
    # A new name, so that no cache of the driver's or NVRTC's knows the kernels either.
    prefix = f"peer_{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as cache:
        compiled = attempt("jiterator first call", in_new_process, prefix, cache)
        from_disk = None if compiled is None else attempt("jiterator disk hit", in_new_process, prefix, cache)
    return {"jiterator_first_call_ms": compiled, "jiterator_disk_hit_ms": from_disk}


if __name__ == "__main__":
    print(json.dumps(median_first_calls_ms(sys.argv[1])))

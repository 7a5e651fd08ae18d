"""Times PyTorch eager, CuPy and Inductor on the benchmark's rows."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch
from torch import Tensor

from peer_timing import Call, attempt, time_us
from peer_user_rows import ALL_WORKLOADS
from peer_workloads import Op, cupy

# Each holds a CUDA context and up to 2 GB of operands.
MAX_WORKERS = 11
GPU_BYTES_PER_WORKER = 4 << 30


def eager_call(op: Op, operands: list[Tensor]) -> Call:
    return lambda: op.eager(*operands)


def cupy_call(op: Op, operands: list[Tensor]) -> Call:
    if (function := op.cupy) is None:
        raise NotImplementedError("CuPy has no such op")
    arrays = [cupy().from_dlpack(operand) for operand in operands]
    return lambda: function(*arrays)


def inductor_call(op: Op, operands: list[Tensor]) -> Call:
    # Read when Inductor is imported. A pool of its own in each worker would only fight for the cores.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    from torch._inductor import config

    # Tuning done while the workers share the GPU is noise, so the timing pass must not inherit it.
    config.autotune_local_cache = False
    torch.compiler.reset()
    compiled = torch.compile(op.traced or op.eager, dynamic=False)
    return lambda: compiled(*operands)


PEERS = {"eager_us": eager_call, "cupy_us": cupy_call, "inductor_us": inductor_call}


def for_each_peer(name: str, use: Callable[[Call], float | None]) -> dict[str, float | None]:
    workload = ALL_WORKLOADS[name]
    operands = attempt(f"{name} operands", workload.operands)
    if operands is None:
        return dict.fromkeys(PEERS)
    return {
        key: attempt(f"{name} {key}", lambda make_call: use(make_call(workload.op, operands)), make_call)
        for key, make_call in PEERS.items()
    }


def run_once(call: Call) -> None:
    call()
    torch.cuda.synchronize()


def compile_row(name: str) -> None:
    for_each_peer(name, run_once)
    torch.cuda.empty_cache()


def compile_ahead(names: list[str]) -> None:
    """Fills the disk caches of Inductor and CuPy from many processes: one by one, compiling would take minutes."""
    free_bytes, _ = torch.cuda.mem_get_info()
    workers = min(MAX_WORKERS, len(os.sched_getaffinity(0)) - 1, free_bytes // GPU_BYTES_PER_WORKER - 1)
    if workers < 1 or len(names) < 2:
        return
    with ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn")) as pool:
        pending = pool.map(compile_row, names[1:])
        compile_row(names[0])  # Meanwhile this process pays for its own imports.
        list(pending)


def time_row(name: str) -> dict[str, float | None]:
    return for_each_peer(name, time_us)

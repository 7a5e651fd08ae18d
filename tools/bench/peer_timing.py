"""How every peer is timed, and how one that fails is reported."""

import statistics
import sys
from collections.abc import Callable
from typing import TypeVar

import torch

WARM_UP_CALLS = 3
BATCHES = 7
CALLS_PER_BATCH = 20

Call = Callable[[], object]
Result = TypeVar("Result")


def attempt(label: str, measure: Callable[..., Result], *arguments: object) -> Result | None:
    """Returns None for a measurement that fails, so that the others still run."""
    try:
        return measure(*arguments)
    except Exception as error:
        print(f"{label}: {type(error).__name__}: {str(error)[:400]}", file=sys.stderr, flush=True)
        return None


def time_us(call: Call) -> float:
    """The time of one call: the median over batches of back-to-back calls between two events."""
    for _ in range(WARM_UP_CALLS):
        call()
    batches_ms: list[float] = []
    for _ in range(BATCHES):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        call()  # Keeps the GPU busy while the first timed call is launched.
        start.record()
        for _ in range(CALLS_PER_BATCH):
            call()
        stop.record()
        stop.synchronize()
        batches_ms.append(start.elapsed_time(stop))
    return statistics.median(batches_ms) * 1000 / CALLS_PER_BATCH


def graph_time_us(call: Call) -> float:
    """The time of one call in a replayed CUDA graph of a batch of them, which leaves out the host's work."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        call()  # Loads the kernel, and raises any error, before the capture.
        torch.cuda.synchronize()
        graph.capture_begin()
        try:
            for _ in range(CALLS_PER_BATCH):
                call()
        finally:
            graph.capture_end()
    return time_us(graph.replay) / CALLS_PER_BATCH

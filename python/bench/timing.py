"""Times calls that are replayed in a CUDA graph."""

import importlib.util
import statistics
from collections.abc import Callable
from typing import Any

import torch

Call = Callable[[], object]
# The start of a replay costs as much as a short call, so those go many to a graph.
CALLS, SHORT_CALLS = 10, 200
flashinfer: Any = importlib.import_module("flashinfer") if importlib.util.find_spec("flashinfer") else None


def microseconds(call: Call, calls: int = CALLS) -> float:
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    times = []
    for _ in range(5):
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / calls)
    return statistics.median(times)


def microseconds_for_each_byte() -> float:
    """The floor, from an elementwise op on 512 MiB."""
    x = torch.empty(1 << 27, device="cuda")
    y = torch.empty_like(x)
    return microseconds(lambda: torch.neg(x, out=y)) / (2 * x.nbytes)


def compare(name: str, own: Call, peers: dict[str, Call], floor: float | None = None, calls: int = CALLS) -> None:
    times = {who: microseconds(call, calls) for who, call in ({"kiln": own} | peers).items()}
    line = "".join(f"{who} {time / (floor or 1):8.2f}   " for who, time in times.items())
    own_time = times.pop("kiln")
    share = f"{own_time / min(times.values()):.2f} of the best peer's" if peers else ""
    print(f"{name:40}{line}{share}", flush=True)

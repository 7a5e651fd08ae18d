#!/usr/bin/env python3
"""Times kiln's peers on the rows of kiln-bench, for report.py. Needs a GPU and PyTorch, and uses CuPy and nvcc.

A peer that is missing or fails is reported on stderr, and its time is null.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from peer_calls import time_call
from peer_latency import time_latency
from peer_rows import PEERS, compile_ahead, time_row
from peer_timing import attempt
from peer_user_rows import ALL_WORKLOADS

SECTIONS = ["rows", "cub", "latency", "midsize"]


def build_cub(directory: Path) -> Path:
    major, minor = torch.cuda.get_device_capability()
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    source, program = Path(__file__).with_name("cub_peer.cu"), directory / "cub_peer"
    subprocess.run(
        [nvcc, "-std=c++17", "-O3", f"-arch=sm_{major}{minor}", source, "-o", program], check=True, timeout=180
    )
    return program


def time_cub(program: Path, names: list[str]) -> dict[str, float]:
    # Not checked: the rows before a failure still count, and the program prints the cause.
    run = subprocess.run([program, *names], stdout=subprocess.PIPE, text=True, timeout=60, check=False)
    return {name: float(micros) for name, micros in map(str.split, run.stdout.splitlines())}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON file to write")
    parser.add_argument(
        "--rows", nargs="+", choices=ALL_WORKLOADS, default=list(ALL_WORKLOADS), metavar="NAME", help="only these rows"
    )
    parser.add_argument(
        "--sections",
        type=lambda text: text.split(","),
        default=SECTIONS,
        help=f"some of {','.join(SECTIONS)}; midsize times the calls of --calls",
    )
    parser.add_argument(
        "--calls", type=Path, metavar="FILE", help='JSON Lines of {"name", "graph", "call": a manifest line}'
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(sorted(unknown))}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    names, sections = arguments.rows, arguments.sections
    lines = arguments.calls.read_text(encoding="utf-8-sig").splitlines() if arguments.calls else []
    requests = [json.loads(line) for line in lines if line.strip()]
    if not torch.cuda.is_available():
        sys.exit("peers.py: PyTorch finds no GPU")

    started = time.monotonic()
    rows: dict[str, dict[str, float | None]] = {name: dict.fromkeys([*PEERS, "cub_us"]) for name in names}
    results: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "rows": rows, "latency": {}, "calls": {}}
    arguments.out.parent.mkdir(parents=True, exist_ok=True)

    def save(step: str) -> None:
        """Called after every step, so that a run that is cut short keeps what it has."""
        arguments.out.write_text(json.dumps(results, indent=1) + "\n")
        print(f"{time.monotonic() - started:5.1f} s  {step}", file=sys.stderr, flush=True)

    # All compiling comes first and at once. Nothing is timed until the machine is quiet again.
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as background:
        cub = background.submit(attempt, "building CUB", build_cub, Path(scratch)) if "cub" in sections else None
        if "rows" in sections:
            attempt("compiling ahead", compile_ahead, names)
        program = cub.result() if cub else None
        save("compiled")
        if program:
            for name, micros in (attempt("CUB", time_cub, program, names) or {}).items():
                rows[name]["cub_us"] = micros
            save("CUB")

    if "rows" in sections:
        for name in names:
            rows[name].update(time_row(name))
            save(name)
    if "latency" in sections:
        results["latency"] = time_latency()
        save("latency")
    if "midsize" in sections and requests:
        results["calls"] = {request["name"]: attempt(request["name"], time_call, request) for request in requests}
        save("calls")


if __name__ == "__main__":
    main()

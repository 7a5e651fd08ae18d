"""Checks examples/llm against transformers, and times both. Needs PyTorch and transformers.

    python language_model.py LLM FOLDER            # the model in that folder
    python language_model.py LLM FOLDER --random   # first writes random weights there, at the shapes of Llama 3 8B

On a GPU it times a token after 1,024 of context, beside a static cache under torch.compile(mode="reduce-overhead").
"""

import argparse
import copy
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from timing import microseconds_for_each_byte
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PROMPT = [504, 3575, 282, 4649, 314]
CONTEXT, TIMED, COMPARED = 1024, 64, 8


def random_model(folder: Path) -> Any:
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_key_value_heads": 8}
    config = transformers.LlamaConfig(vocab_size=128256, max_position_embeddings=8192, eos_token_id=None, **sizes)
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    return model.eval()


class Llm:
    """It starts with an empty cache of kernels."""

    def __init__(self, program: Path, folder: Path, scratch: str) -> None:
        self.command, self.logits = [program, folder], Path(scratch) / "logits"
        self.environment = os.environ | {"KILN_CACHE_DIR": f"{scratch}/cache"}

    def run(self, prompt: list[int], tokens: int, bits: int = 16) -> tuple[list[int], Tensor, str]:
        options = ["--tokens", tokens, "--bits", bits, "--logits", self.logits]
        done = subprocess.run(
            [str(word) for word in (*self.command, *options, *prompt)],
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        print(f"{bits} bits, {len(prompt)} tokens given: {done.stderr.strip()}", flush=True)
        done.check_returncode()
        logits = torch.tensor([float(line) for line in self.logits.read_text().split()])
        return [int(word) for word in done.stdout.split()], logits, done.stderr


def check(model: Any, prompt: list[int], tokens: list[int], logits: Tensor) -> None:
    """Against the model in f32. What the same model loses in bf16 gives the scale."""
    sequence = torch.tensor([prompt + tokens[:-1]], device=DEVICE)
    in_bf16 = model(sequence).logits[0, len(prompt) - 1].float().cpu()
    exact = copy.deepcopy(model).float()(sequence).logits[0, len(prompt) - 1 :].cpu()
    own_error, their_error = ((given - exact[0]).square().mean().sqrt() / exact[0].std() for given in (logits, in_bf16))
    same = int((exact.argmax(1) == torch.tensor(tokens)).sum())
    print(f"  error of the logits, over their spread: {own_error:.4f}, and of transformers in bf16 {their_error:.4f}")
    print(f"  {same} of {len(tokens)} tokens are its greedy ones", flush=True)
    shortfalls = exact.amax(1) - exact[range(len(tokens)), tokens]
    assert own_error <= 1.5 * their_error
    assert shortfalls.max() <= 5 * their_error * exact.std()


def compiled_step(model: Any, prompt: list[int]) -> Callable[[], None]:
    cache = transformers.StaticCache(config=model.config, max_cache_len=CONTEXT + 2 * TIMED)
    places = torch.arange(len(prompt), device=DEVICE)
    token = (
        model(torch.tensor([prompt], device=DEVICE), past_key_values=cache, cache_position=places)
        .logits[:, -1:]
        .argmax(2)
    )
    place = places[-1:] + 1

    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def next_token(token: Tensor, place: Tensor) -> Tensor:
        logits: Tensor = model(token, past_key_values=cache, cache_position=place, position_ids=place[None]).logits
        return logits.argmax(2)

    def step() -> None:
        token.copy_(next_token(token, place))
        place.add_(1)

    return step


def seconds_of(step: Callable[[], None], count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def time_tokens(model: Any, llm: Llm, prompt: list[int], step: Callable[[], None]) -> dict[str, Any]:
    """Gives a row for the chart."""
    config = model.config
    matrices = [module.weight for module in model.modules() if isinstance(module, torch.nn.Linear)]
    cached = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim * CONTEXT
    size = 2 * (sum(matrix.numel() for matrix in matrices) + cached)
    floor = microseconds_for_each_byte() * size / 1e3
    times = {"transformers": seconds_of(step, TIMED) * 1e3}
    for bits in (16, 4):
        tokens, logits, report = llm.run(prompt, TIMED + 1, bits)
        times[f"kiln, {bits} bits"] = float(re.findall(r"([\d.]+) ms", report)[0])
        if bits == 16:
            check(model, prompt, tokens, logits)
    for name, milliseconds in times.items():
        print(f"{name:16}{milliseconds:7.2f} ms a token, {milliseconds / floor:.2f} of the floor of bf16")
    ratios = {"kiln": times["kiln, 16 bits"] / floor, "Inductor": times["transformers"] / floor}
    return {"name": "bf16_token", "section": "model", "megabytes": size / 1e6, "target": 1.2, "ratios": ratios}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--out", type=Path, help="a JSON file for tools/bench/report.py --model")
    arguments = parser.parse_args()
    if arguments.random:
        model = random_model(arguments.folder)
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(arguments.folder, dtype=torch.bfloat16).to(DEVICE)
    with tempfile.TemporaryDirectory() as scratch:
        llm = Llm(arguments.program, arguments.folder, scratch)
        if DEVICE == "cpu":
            return check(model, PROMPT, *llm.run(PROMPT, COMPARED)[:2])
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=f"{scratch}/inductor", TRITON_CACHE_DIR=f"{scratch}/triton")
        prompt = torch.randint(model.config.vocab_size, [CONTEXT]).tolist()
        step = compiled_step(model, prompt)
        print(
            f"{torch.cuda.get_device_name()}; with empty caches, transformers compiles for {seconds_of(step, 1):.1f} s"
        )
        seconds_of(step, 4)
        row = time_tokens(model, llm, prompt, step)
    if arguments.out:
        arguments.out.write_text(json.dumps({"gpu": torch.cuda.get_device_name(), "row": row}))


if __name__ == "__main__":
    main()

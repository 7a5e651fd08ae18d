"""Imports the libraries that are named, in that order, and then runs a new kernel with each. All three hold an LLVM."""

import importlib
import sys

for name in sys.argv[1:]:
    importlib.import_module(name)

import jax  # noqa: E402
import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402

import kiln  # noqa: E402


@triton.jit
def add_one(x):
    tl.store(x, tl.load(x) + 1)


x = torch.zeros(1, device="cuda")
steps = {
    "kiln": lambda: kiln.assign(x, kiln.add(x, 1)),
    "triton": lambda: add_one[(1,)](x),
    "jax": lambda: x.add_(jax.jit(jax.numpy.cos)(0.0).item()),
}
for name in sys.argv[1:]:
    steps[name]()
assert x.item() == 3

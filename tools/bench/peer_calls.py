"""Times calls that are written as manifest lines, in PyTorch eager."""

import functools
from typing import Any

import torch
from torch import Tensor

from peer_timing import Call, graph_time_us, time_us

# The other names that a manifest may use are PyTorch's own.
DTYPES = {
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
POINTWISE = {"add", "mul", "lerp", "where"}
READING = {"index_select", "gather"}
IN_PLACE = {"index_fill_", "index_copy_", "index_add_", "scatter_", "scatter_add_"}


def make_index(length: int, limit: int) -> Tensor:
    """The same values as trial.cpp makes."""
    low_word = 0xFFFFFFFF
    x = torch.arange(1, length + 1, device="cuda") * 0x9E3779B1 & low_word
    for _ in range(2):
        x = (x ^ x >> 16) * 0x45D9F3B & low_word
    return (x ^ x >> 16) % limit


def make_tensor(operand: str, index_limit: int | None = None) -> Tensor:
    """Random values in the layout DTYPE[:SHAPE[:STRIDES[:OFFSET]]]; given a limit, indices below it."""
    name, shape_text, strides_text, offset_text = [*operand.lower().split(":"), "", "", ""][:4]
    dtype = getattr(torch, DTYPES.get(name, name))
    shape = [int(size) for size in shape_text.split("x") if size]
    strides = [int(stride) for stride in strides_text.split(",") if stride] or torch.empty(
        shape, device="meta"
    ).stride()
    offset = int(offset_text or 0)
    length = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))

    if dtype.is_floating_point or dtype.is_complex:
        values = torch.randn(length, device="cuda")
    elif index_limit:
        values = make_index(length, index_limit)
    else:
        values = torch.randint(2 if dtype == torch.bool else 100, (length,), device="cuda")
    return values.to(dtype).as_strided(shape, strides, offset)


def make_operand(operand: object) -> Any:
    if isinstance(operand, str):
        return make_tensor(operand) if operand[0].isalpha() else float(operand)
    if isinstance(operand, int | float):
        return operand
    raise ValueError(f"unsupported operand {operand}")


def make_arguments(line: dict[str, Any]) -> list[Any]:
    """The arguments in PyTorch's order, without out."""
    op, operands = line["op"], line["args"]
    if op in READING | IN_PLACE:
        tensor, dim = make_tensor(operands[0]), line.get("dim", 0)
        return [tensor, dim, make_tensor(operands[1], tensor.size(dim)), *map(make_operand, operands[2:])]

    arguments = [make_operand(operand) for operand in operands]
    if op in {"add", "mul"} and not torch.is_tensor(arguments[0]):
        arguments.reverse()
    if op == "where":  # With out=, it takes no numbers.
        dtype = torch.result_type(*arguments[1:])
        return [
            value if torch.is_tensor(value) else torch.tensor(value, dtype=dtype, device="cuda") for value in arguments
        ]
    return arguments


def make_call(line: dict[str, Any]) -> Call:
    op = line["op"]
    if op not in POINTWISE | READING | IN_PLACE | {"assign"}:
        raise ValueError(f"unsupported op {op}")
    arguments = make_arguments(line)
    if op in IN_PLACE:
        return functools.partial(getattr(arguments[0], op), *arguments[1:])

    if "out" in line:
        out = make_tensor(line["out"])
    else:
        result = arguments[0] if op == "assign" else getattr(torch, op)(*arguments)
        out = torch.empty_like(result, memory_format=torch.contiguous_format)
    if op == "assign":
        return functools.partial(out.copy_ if torch.is_tensor(arguments[0]) else out.fill_, arguments[0])
    return functools.partial(getattr(torch, op), *arguments, out=out)


def time_call(request: dict[str, Any]) -> float:
    call = make_call(request["call"])
    return graph_time_us(call) if request.get("graph") else time_us(call)

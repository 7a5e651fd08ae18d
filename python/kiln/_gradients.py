"""How a backward kernel gets its arguments, and gives its gradients. `ctx` is the context of a node of autograd."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from . import _errors
from ._kernel import Recipe, defined


def requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def check_backward(recipe: Recipe, values: list[Any]) -> None:
    name, backward = recipe[0][1], recipe[3]
    if backward is None:
        raise _errors.ValueError(
            f"{name}: an operand requires gradients, which this call would drop; call it under torch.no_grad(), pass "
            "tensor.detach(), or give it a backward pass, by Kernel.with_backward() or in a torch.autograd.Function"
        )
    theirs = defined(backward[0]).parameters()
    written = {its.name for its in theirs if its.is_written}
    # With rows of its own, the backward kernel may rightly see a row's value as broadcast.
    of_elements = {its.name for its in theirs if its.is_elementwise and backward[2] is None}
    for parameter, value in zip(defined(recipe[0]).parameters(), values, strict=True):
        its = parameter.name
        if parameter.is_written and value is not None:
            raise _errors.ValueError(f"{name}: with gradients, its outputs must be left out, but {its} is given")
        if requires_grad(value) and f"grad_{its}" not in written:
            raise _errors.ValueError(f"{name}: {its} requires gradients, but its backward kernel writes no grad_{its}")
        if parameter.is_row and (plain := sorted(of_elements & {its, f"grad_{its}"})):
            raise _errors.ValueError(f"{name}: {its} is a `row`, so its backward kernel's {plain[0]} must be one too")


def _backward_of(recipe: Recipe) -> Recipe:
    assert recipe[3] is not None
    text, over, along, backward = recipe[3]
    is_rowwise = text[0]
    return text, over, recipe[2] if is_rowwise and along is None else along, backward


def save(ctx: Any, recipe: Recipe, values: Sequence[Any], results: Sequence[Tensor], deterministic: bool) -> None:
    parameters = defined(recipe[0]).parameters()
    ctx.recipe, ctx.deterministic = _backward_of(recipe), deterministic
    ctx.names = [parameter.name for parameter in parameters]
    ctx.outputs = [parameter.name for parameter in parameters if parameter.is_written]
    known = dict(zip(ctx.names, values, strict=True)) | dict(zip(ctx.outputs, results, strict=True))
    wanted = {parameter.name for parameter in defined(ctx.recipe[0]).parameters()}
    ctx.needed = [name for name, value in zip(ctx.names, values, strict=True) if requires_grad(value)]
    ctx.layouts = {name: (value.shape, value.dtype) for name, value in known.items() if isinstance(value, Tensor)}
    ctx.numbers = {name: value for name, value in known.items() if name in wanted - ctx.layouts.keys()}
    ctx.saved_names = [name for name in ctx.layouts if name in wanted]
    ctx.save_for_backward(*(known[name] for name in ctx.saved_names))
    ctx.mark_non_differentiable(*(known[name] for name in ctx.outputs if f"grad_{name}" not in wanted))


def of_inputs(ctx: Any, gradients: Sequence[Tensor], call: Callable[..., tuple[Tensor, ...]]) -> dict[str, Tensor]:
    """By name, for the inputs that require them."""
    known = ctx.numbers | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
    known |= {f"grad_{name}": gradient for name, gradient in zip(ctx.outputs, gradients, strict=True)}
    parameters = defined(ctx.recipe[0]).parameters()
    sums = {}
    for parameter in parameters:
        if parameter.is_written and not parameter.can_be_allocated:
            shape, dtype = ctx.layouts[parameter.name.removeprefix("grad_")]
            sums[parameter.name] = gradients[0].new_zeros(shape, dtype=dtype)
    values = tuple((known | sums).get(parameter.name) for parameter in parameters)
    results = call(ctx.recipe, values, {"deterministic": ctx.deterministic})
    found = sums | dict(zip([its.name for its in parameters if its.can_be_allocated], results, strict=True))

    def gradient_of(name: str) -> Tensor:
        gradient, shape = found[f"grad_{name}"], ctx.layouts[name][0]
        # Autograd itself adds up what was broadcast.
        return gradient.reshape(shape) if gradient.numel() == shape.numel() else gradient

    return {name: gradient_of(name) for name in ctx.needed}

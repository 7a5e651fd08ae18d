"""The argument types that the stubs name."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias

from ._kiln import DType, Expr


class Array(Protocol):
    """An array of any library that speaks DLPack, a kiln.Tensor included."""

    def __dlpack__(self) -> Any: ...


class Scalar(Protocol):
    """One of NumPy's numbers."""

    def item(self) -> Any: ...


Operand: TypeAlias = Expr | Array | Scalar | complex
Operands: TypeAlias = Sequence[Operand]
ListOrOne: TypeAlias = Operand | Sequence[Operand | None] | None
Assignments: TypeAlias = Sequence[tuple[Array, Operand]]
Dims: TypeAlias = Sequence[SupportsIndex] | SupportsIndex
Bounds: TypeAlias = Literal["check", "clamp", "wrap", "skip", "unchecked"]
# These take other libraries' objects too, which have no type in common.
DTypeLike: TypeAlias = DType | str | Any
DeviceLike: TypeAlias = str | Any
StreamLike: TypeAlias = int | Any

"""What DLPack leaves unsaid about each array library. The module asks once for each type of array."""

import sys
from collections.abc import Callable
from operator import methodcaller
from typing import NamedTuple


class Library(NamedTuple):
    # From a GPU's index to the stream that the library queues its work on, if it has one that can be known.
    current_stream: Callable[[int], object] | None = None
    # Whether an array may be written when its capsule is too old to say.
    mutable: bool = False
    # DLPack's C interface, which costs a tenth of __dlpack__().
    exchange_api: object = None
    # Whether a view may stand for the negative or conjugate of what is in memory.
    lazy_signs: bool = False
    export: Callable[[object], object] = methodcaller("__dlpack__", max_version=(1, 1))
    export_unversioned: Callable[[object], object] = methodcaller("__dlpack__")


def library_of(array_type: type) -> Library:
    packages = {base.__module__.partition(".")[0] for base in array_type.__mro__}
    if "torch" in packages:
        exchange_api = getattr(array_type, "__dlpack_c_exchange_api__", None)
        return Library(sys.modules["torch"].cuda.current_stream, True, exchange_api, lazy_signs=True)
    if "cupy" in packages:
        # Streams are ordered when a call runs, so -1 asks for none of that here.
        return Library(
            sys.modules["cupy"].cuda.get_current_stream,
            mutable=True,
            export=methodcaller("__dlpack__", stream=-1, max_version=(1, 1)),
            export_unversioned=methodcaller("__dlpack__", stream=-1),
        )
    return Library(mutable="numpy" in packages)

"""A JIT generator of CUDA tensor kernels, for the arrays of PyTorch, CuPy, JAX and NumPy."""

import atexit as _atexit
import sys as _sys

from ._errors import CacheMiss as CacheMiss
from ._errors import CompileError as CompileError
from ._errors import DeviceError as DeviceError
from ._errors import Error as Error
from ._errors import IndexError as IndexError
from ._errors import ShapeError as ShapeError
from ._errors import TypeError as TypeError
from ._errors import ValueError as ValueError
from ._kiln import *  # noqa: F403
from ._kiln import __version__ as __version__
from ._kiln import synchronize as synchronize


@_atexit.register
def _report_faults() -> None:
    """The contexts that kiln made are never destroyed, so this prints what their destructors would."""
    while True:
        try:
            return synchronize()
        except IndexError as error:
            print(f"kiln: the program ended with an IndexError unreported: {error}", file=_sys.stderr)
        except DeviceError:
            return  # As in a forked child.

"""The kernel-cache command: runs the program inside the package, with the NVRTC that the module would use."""

import contextlib
import os
import sys
from pathlib import Path

from . import Error, settings


def main() -> None:
    # The program reports a bad setting itself.
    with contextlib.suppress(Error):
        if nvrtc := settings().nvrtc:
            os.environ["KILN_NVRTC"] = str(nvrtc)
    program = str(Path(__file__).with_name("kernel-cache"))
    os.execv(program, [program, *sys.argv[1:]])

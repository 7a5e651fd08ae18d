"""Finds the NVRTC that pip installed, where the dynamic loader would not look."""

import sys
from pathlib import Path


def find_nvrtc(driver_major: int) -> str | None:
    """The newest one whose kernels a driver of that CUDA version can run. 0 stands for no driver."""
    found = [
        (int(library.suffix[1:]), library)
        for entry in sys.path
        # CUDA 12 has a folder for each package, and later versions one for each version.
        for folder in ("cuda_nvrtc", "cu[0-9][0-9]")
        for library in Path(entry).glob(f"nvidia/{folder}/lib/libnvrtc.so.[0-9][0-9]")
    ]
    usable = [(major, library) for major, library in found if major >= 12 and not 0 < driver_major < major]
    return str(max(usable, key=lambda entry: entry[0])[1].absolute()) if usable else None

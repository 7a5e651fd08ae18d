import os
import tempfile

import pytest

import kiln

# Keeps away from the user's cache and settings. kiln reads them at its first call.
for name in ("BUNDLES", "CACHE_MAX", "COMPILE", "DEBUG", "DEVICE", "DUMP", "LOG", "NVRTC", "RECORD"):
    os.environ.pop(f"KILN_{name}", None)
cache = tempfile.TemporaryDirectory(prefix="kiln-python-")
os.environ["KILN_CACHE_DIR"] = cache.name


@pytest.fixture(autouse=True)
def no_fault_is_left_behind():
    yield
    kiln.synchronize()


@pytest.fixture
def changed_settings():
    """Settings that the test may pass to configure(). The old ones are put back."""
    before = kiln.settings()
    yield kiln.settings()
    kiln.configure(before)

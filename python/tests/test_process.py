"""The module as a guest in a process: threads, exit, symbols, and what pip put beside it."""

import importlib.metadata
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kiln
from kiln._nvrtc import find_nvrtc


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("precompiling", [False, True])
def test_other_threads_run_while_a_kernel_compiles(changed_settings, tmp_path, precompiling):
    # A compiler that goes on only once this thread has answered it, which takes the GIL.
    asked, answered, compiler = tmp_path / "asked", tmp_path / "answered", tmp_path / "c++"
    compiler.write_text(
        f"#!/bin/sh\ntouch '{asked}'\n"
        f"for i in $(seq 3000); do [ -e '{answered}' ] && exec c++ \"$@\"; sleep 0.01; done\nexit 1\n"
    )
    compiler.chmod(0o755)
    changed_settings.host_compiler = compiler
    kiln.configure(changed_settings)
    y = np.zeros(1)
    kernel = kiln.elementwise(f"slow_{precompiling}", "-> T y", "y = 5;")
    with ThreadPoolExecutor() as pool:
        call = (
            pool.submit(kiln.precompile, "cpu", lambda dry: kernel(dry, y)) if precompiling else pool.submit(kernel, y)
        )
        while not asked.exists() and not call.done():
            os.sched_yield()
        answered.touch()
        call.result()
    assert asked.exists()
    assert y[0] == (0 if precompiling else 5)


def test_threads_share_the_module():
    def count(start):
        x = np.full(64, start)
        for _ in range(200):
            kiln.assign(x, kiln.eval(kiln.add(x, 1)))
        return set(x.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [{200}, {201}, {202}, {203}]


def test_exit_is_clean_and_prints_an_unreported_fault():
    script = """
import kiln, numpy as np
kept = np.from_dlpack(kiln.from_dlpack(np.zeros(2))), kiln.eval(kiln.take(np.zeros(2), np.array([9]))), kiln.Context()
"""
    (line,) = run(sys.executable, "-c", script).stderr.splitlines()
    assert "index 9 is out of range" in line


def test_import_brings_no_library_and_no_compiler():
    script = """
import sys, kiln
assert not {"numpy", "torch", "cupy", "jax"} & set(sys.modules)
assert not any(name in open("/proc/self/maps").read() for name in ("libnvrtc", "libcuda", "libLLVM"))
"""
    run(sys.executable, "-c", script)


def test_module_exports_only_its_entry_point():
    # A visible LLVM symbol could be bound to the LLVM in Triton or JAX.
    symbols = run("nm", "--dynamic", "--just-symbols", "--defined-only", kiln._kiln.__file__).stdout.split()
    assert symbols == ["PyInit__kiln"]
    assert "llvm" not in run("nm", "--dynamic", kiln._kiln.__file__).stdout.lower()


def test_pips_nvrtc_compiles_for_the_module_and_the_tool():
    script = """
import kiln
kiln.precompile("sm_90", lambda dry: dry.eval(dry.empty([8], "f16") * 3))
print(kiln.settings().nvrtc, *{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line})
"""
    named, loaded = run(sys.executable, "-c", script).stdout.split()
    assert Path(named).samefile(loaded)
    assert Path(named).is_relative_to(sys.prefix)
    tool = Path(sys.executable).with_name("kernel-cache")
    assert named in subprocess.run([tool, "doctor"], capture_output=True, text=True).stdout
    assert ".entry" in run(tool, "dump", "neg", "f32:8", "--arch", "sm_90", "--emit", "ptx").stdout


@pytest.mark.parametrize(("driver", "expected"), [(0, ".13"), (11, None), (12, ".12"), (13, ".13"), (14, ".13")])
def test_nvrtc_is_the_newest_that_the_driver_runs(monkeypatch, tmp_path, driver, expected):
    for name in ("cuda_nvrtc/lib/libnvrtc.so.12", "cu13/lib/libnvrtc.so.13"):
        (tmp_path / "nvidia" / name).parent.mkdir(parents=True)
        (tmp_path / "nvidia" / name).touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    found = find_nvrtc(driver)
    assert (found and Path(found).suffix) == expected


def test_wheel_has_its_version_and_the_notices_of_what_it_links():
    assert importlib.metadata.version("kiln") == kiln.__version__
    notices = {file.stem: file.read_text() for file in importlib.metadata.files("kiln") if "licenses" in file.parts}
    assert set(notices) == {"LLVM", "fmt", "nlohmann-json", "CLI11", "Boost.Context", "nanobind", "robin-map"}
    assert all("warrant" in text.lower() for text in notices.values())

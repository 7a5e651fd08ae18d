#!/usr/bin/env python3
"""Checks that includes point only down the layers. Prints each one that doesn't, and then exits with 1."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = {"include", "templates", "core", "codegen", "cache", "runtime"}

# What each folder may include, besides itself. tools/ and tests/ may include anything.
BELOW: dict[str, set[str]] = {
    "include": set(),
    "templates": set(),
    "core": {"include", "templates"},
    "codegen": {"include", "core", "templates"},
    "cache": {"include"},
    "runtime": LIBRARY,
    "examples": {"include"},
}

# The steps of the compiler, in codegen/. Each may include those that it names.
STEPS: dict[str, set[str]] = {
    "graph": set(),
    "manifest": {"graph"},
    "ir": {"graph"},
    "lower": {"graph", "ir"},
    "schedule": {"graph", "ir"},
    "passes": {"graph", "ir", "schedule"},
    "emit": {"graph", "ir", "schedule"},
    "plan": {"graph", "ir", "lower", "schedule", "passes", "emit", "manifest"},
}

CUDA = r"(cuda|nvrtc).*"
IO = (
    r"cstdio|stdio\.h|iostream|fstream|filesystem|unistd\.h|fcntl\.h|dirent\.h|dlfcn\.h|spawn\.h|sys/.*"
    r"|fmt/os\.h|llvm/Support/(FileSystem|MemoryBuffer|Process|Program)\.h"
)

# Headers from outside the project that a folder must not include, and why.
REFUSED: dict[str, tuple[str, str]] = {
    "include": (r".*[./].*", "public headers use only the standard library"),
    "templates": (r".*", "device code is freestanding"),
    "core": (CUDA, "it knows nothing of CUDA"),
    "codegen": (f"{CUDA}|{IO}", "it is pure: no CUDA and no I/O"),
    "cache": (CUDA, "it knows nothing of CUDA"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def layer_of(header: str, quoted: bool, source: Path, root: Path) -> str | None:
    """The top folder that holds a header, or None for one from outside the project."""
    if quoted and (source.parent / header).is_file():
        header = os.path.relpath(source.parent / header, root)
    top = Path(os.path.normpath(header)).parts[0]
    if top == "kiln":
        return "include"
    return top if top in {*BELOW, "tools", "tests"} else None


def violations(source: Path, root: Path) -> Iterator[str]:
    relative = source.relative_to(root)
    layer = relative.parts[0]
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if not (match := INCLUDE.match(line)):
            continue
        header = match[2]
        target = layer_of(header, match[1] == '"', source, root)
        if target is None:
            if layer in REFUSED and re.fullmatch(REFUSED[layer][0], header):
                yield f"{relative}:{number}: {layer}/ may not include {header}: {REFUSED[layer][1]}"
        elif target != layer and target not in BELOW[layer]:
            yield f"{relative}:{number}: {layer}/ may not include {header}: {target}/ is not below it"
        elif target == layer == "codegen":
            step, other = relative.parts[1], Path(header).parts[1]
            if other != step and other not in STEPS[step]:
                yield f"{relative}:{number}: codegen/{step}/ may not include {header}"


def main() -> int:
    root = Path(__file__).resolve().parent.parent
    sources = sorted(
        path for layer in BELOW for path in (root / layer).rglob("*") if path.suffix in {".h", ".cpp", ".cu"}
    )
    found = [violation for source in sources for violation in violations(source, root)]
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
